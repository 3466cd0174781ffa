#include "packets/link.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <sstream>

#include "failure.hpp"
#include "survey.hpp"

namespace heddle::verbs::packets {
namespace {

/// A card in switchdev mode lists several for one port. Unless one is `wanted`, this takes the one with the
/// largest MTU, which bounds what can arrive.
Interface find_interface(const Device& device, std::uint8_t port, const std::string& wanted) {
  namespace fs = std::filesystem;
  Interface best;
  std::error_code ignored;
  for (const auto& entry :
       fs::directory_iterator(fs::path(device.context()->device->ibdev_path) / "device/net", ignored)) {
    Interface found{.name = entry.path().filename()};
    const auto read = [&](const char* file) { return device.attribute("device/net/" + found.name + "/" + file); };
    if (read("dev_port") != std::to_string(port - 1) || !(std::istringstream(read("mtu")) >> found.mtu)) continue;
    std::istringstream address(read("address"));
    for (std::uint8_t& octet : found.address) {
      unsigned value = 0;
      (address >> std::hex >> value).ignore();
      octet = static_cast<std::uint8_t>(value);
    }
    if (found.name == wanted) return found;
    if (best.name.empty() || found.mtu > best.mtu) best = found;
  }
  return best;
}

std::string why_unfit(const Device& device, const PortInfo& port) {
  if (!port.problem.empty()) return port.problem;
  if (!port.ethernet) return "it is an InfiniBand port, and raw packets need Ethernet";
  if (!(device.limits().device_cap_flags & IBV_DEVICE_MANAGED_FLOW_STEERING)) return "the device has no flow steering";
  return port.state == IBV_PORT_ACTIVE ? "" : "the link is down";
}

}  // namespace

Link Link::choose(const std::string& name, std::optional<std::uint32_t> port) {
  Survey survey = Survey::take();
  std::ranges::sort(survey.devices, {}, &DeviceInfo::name);
  std::string reasons;
  std::string names;
  const auto add = [](std::string& list, const char* separator, const std::string& item) {
    list += (list.empty() ? "" : separator) + item;
  };
  for (const DeviceInfo& info : survey.devices) {
    const bool is_named = name.empty() || name == info.name;
    add(names, ", ", info.name);
    if (is_named && info.ports.empty()) add(reasons, "; ", info.name + ": " + info.problem);
    for (const PortInfo& each : info.ports) {
      const std::shared_ptr<Device>& device = survey.opened.at(info.name);
      Link link{device, each.number, find_interface(*device, each.number, name)};
      if (!link.interface.name.empty()) names += " (" + link.interface.name + ")";
      if (!is_named && name != link.interface.name) continue;
      const std::string reason =
          port && *port != each.number ? fmt::format("verbs.port is {}", *port) : why_unfit(*device, each);
      if (reason.empty()) return link;
      add(reasons, "; ", link.place() + ": " + reason);
    }
  }
  if (!reasons.empty()) throw Failure(HEDDLE_CAUSE_NO_DEVICE, reasons);
  throw Failure(HEDDLE_CAUSE_SETTING,
                fmt::format("there is no RDMA device or interface of one named \"{}\"; this host has {}", name, names));
}

std::string Link::place() const { return fmt::format("{} port {}", device->name(), port); }

std::optional<std::uint32_t> Link::out_of_buffer() const noexcept try {
  std::uint64_t count = 0;
  std::istringstream text(device->attribute(fmt::format("ports/{}/hw_counters/out_of_buffer", port)));
  return text >> count ? std::optional(static_cast<std::uint32_t>(count)) : std::nullopt;
} catch (const std::exception&) {
  return std::nullopt;
}

void Link::refuse(const std::string& step, int error_number, std::uint64_t pinned_bytes) const {
  if (error_number != EPERM) device->refuse(step, error_number, pinned_bytes);
  throw Failure(HEDDLE_CAUSE_ACCESS,
                fmt::format("cannot {} on {}: this process lacks CAP_NET_RAW. Run it as root, or grant that with "
                            "setcap cap_net_raw=ep, or AmbientCapabilities= for a service",
                            step, place()));
}

}  // namespace heddle::verbs::packets
