#include "launcher/control.hpp"

#include <fmt/format.h>

#include <stdexcept>

#include "nic/faults.hpp"
#include "nic/in_flight.hpp"

namespace softnic {
namespace {

Device& device_named(Nic& nic, std::string_view name) {
  std::vector<std::string_view> names;
  for (Device& device : nic.devices) {
    if (device.attributes.name == name) return device;
    names.emplace_back(device.attributes.name);
  }
  throw std::invalid_argument(
      fmt::format("there is no device '{:.64}'; this host has {}", name, fmt::join(names, ", ")));
}

Fault::Kind fault_named(std::string_view name) {
  using enum Fault::Kind;
  if (name == "port_down") return port_down;
  if (name == "lose_packets") return lose_packets;
  if (name == "lose_acks") return lose_acks;
  if (name == "delay_packets") return delay_packets;
  if (name == "fatal") return fatal;
  throw std::invalid_argument(
      fmt::format("'{:.64}' is none of port_down, lose_packets, lose_acks, delay_packets, fatal and restore", name));
}

}  // namespace

std::string run_control_request(Nic& nic, pid_t process, MessageKind kind, std::string_view request) {
  if (kind == MessageKind::count_bytes) {
    const Device& device = device_named(nic, request);
    return std::to_string(device.bytes_sent + device.bytes_received);
  }
  const size_t space = request.find(' ');
  Device& device = device_named(nic, request.substr(0, space));
  const std::string_view fault = space == std::string_view::npos ? "" : request.substr(space + 1);
  if (fault != "restore") {
    start_fault(nic, process, device, fault_named(fault));
    return {};
  }
  if (device.is_dead()) throw std::invalid_argument(device.attributes.name + " has failed, and cannot be restored");
  end_faults(nic, process, device);
  release_delayed(nic);
  return {};
}

}  // namespace softnic
