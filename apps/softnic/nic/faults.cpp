#include "nic/faults.hpp"

#include <fmt/core.h>

#include <algorithm>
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

/// Makes a change to the device's faults, and raises the events that follow from it.
void change_faults(Nic& nic, pid_t process, Device& device, const auto& change) {
  const bool was_down = device.port_is_down();
  const bool was_dead = device.is_dead();
  change();
  if (was_dead) return;
  if (device.port_is_down() != was_down) {
    nic.on_port_state(device);
    post_device_event(nic, device, was_down ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR,
                      device.attributes.port.number);
  }
  if (!device.is_dead()) return;
  nic.report.note(process, fmt::format("injected fault: {} has failed", device.attributes.name));
  post_device_event(nic, device, IBV_EVENT_DEVICE_FATAL, 0);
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
  change_faults(nic, context.process, device, [&] { ++device.wqes_done; });
  for (const Fault& fault : device.faults) {
    if (fault.kind == Fault::Kind::renumber && fault.after_wqes == device.wqes_done)
      renumber(nic, device, fault.renumbered);
  }
}

void start_fault(Nic& nic, pid_t process, Device& device, Fault::Kind kind) {
  const auto is_the_same = [&](const Fault& fault) {
    return fault.kind == kind && device.has_begun(fault) && !fault.spares_loopback && fault.longer_than == 0;
  };
  if (std::ranges::any_of(device.faults, is_the_same)) return;
  change_faults(nic, process, device, [&] { device.faults.emplace_back().kind = kind; });
}

void end_faults(Nic& nic, pid_t process, Device& device) {
  const auto ends = [&](const Fault& fault) {
    using enum Fault::Kind;
    const Fault::Kind kind = fault.kind;
    return device.has_begun(fault) &&
           (kind == port_down || kind == lose_packets || kind == lose_acks || kind == delay_packets);
  };
  change_faults(nic, process, device, [&] { std::erase_if(device.faults, ends); });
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
