#include "nic/faults.hpp"

#include <fmt/core.h>

#include <cstring>
#include <utility>

#include "nic/completions.hpp"

namespace softnic {
namespace {

const char* obstacle_in(const Device& device, bool loopback, uint64_t packet) {
  if (device.is_dead()) return "has failed";
  if (device.port_is_down()) return "has its port down";
  for (const Fault& fault : device.faults) {
    const bool spared = loopback && fault.spares_loopback;
    if (fault.kind != Fault::Kind::lose_packets || !device.has_begun(fault) || spared) continue;
    if (fault.longer_than == 0) return "loses every packet";
    if (packet > fault.longer_than) return "loses long packets";
  }
  return nullptr;
}

void renumber(Nic& nic, Device& device, const DeviceAttributes::Port& wanted) {
  DeviceAttributes::Port& port = device.attributes.port;
  const bool lid_changes = std::exchange(port.lid, wanted.lid) != wanted.lid;
  const bool gids_change = std::exchange(port.gids, wanted.gids) != wanted.gids;
  const bool pkey_changes = std::exchange(port.pkey, wanted.pkey) != wanted.pkey;
  nic.on_renumbered(device);
  if (lid_changes) post_device_event(nic, device, IBV_EVENT_LID_CHANGE, port.number);
  if (gids_change) post_device_event(nic, device, IBV_EVENT_GID_CHANGE, port.number);
  if (pkey_changes) post_device_event(nic, device, IBV_EVENT_PKEY_CHANGE, port.number);
}

}  // namespace

int planned_refusal(Nic& nic, const Context& context, Resource resource) {
  Device& device = *context.device;
  int error = 0;
  for (Fault& fault : device.faults) {
    if (fault.kind != Fault::Kind::refuse || fault.resource != resource || !device.has_begun(fault)) continue;
    ++fault.creations;
    if (error == 0 && (fault.nth == 0 || fault.nth == fault.creations)) error = fault.error;
  }
  if (error != 0) {
    nic.report.note(context.process, fmt::format("injected fault: {} refuses a resource: {}", device.attributes.name,
                                                 std::strerror(error)));
  }
  return error;
}

void count_wqe(Nic& nic, const Context& context) {
  Device& device = *context.device;
  const bool was_down = device.port_is_down();
  ++device.wqes_done;
  if (!was_down && device.port_is_down()) {
    nic.on_port_down(device);
    post_device_event(nic, device, IBV_EVENT_PORT_ERR, device.attributes.port.number);
  }
  for (const Fault& fault : device.faults) {
    if (fault.kind == Fault::Kind::renumber && fault.after_wqes == device.wqes_done)
      renumber(nic, device, fault.renumbered);
  }
  // A dead device finishes no WQE, so this happens once.
  if (device.is_dead()) {
    nic.report.note(context.process, fmt::format("injected fault: {} has failed", device.attributes.name));
    post_device_event(nic, device, IBV_EVENT_DEVICE_FATAL, 0);
  }
}

std::string find_obstacle(const Device& from, const Device& to, uint64_t packet) {
  const auto fabric_of = [](const Device& device) {
    return std::pair(device.attributes.port.ethernet, device.attributes.port.fabric);
  };
  if (fabric_of(from) != fabric_of(to)) return "the two ports are on different fabrics";
  for (const Device* end : {&from, &to}) {
    if (const char* obstacle = obstacle_in(*end, &from == &to, packet)) {
      return fmt::format("injected fault: {} {}", end->attributes.name, obstacle);
    }
  }
  return {};
}

}  // namespace softnic
