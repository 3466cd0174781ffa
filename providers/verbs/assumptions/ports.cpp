// How a device stands to the others of its host.
#include <fmt/core.h>

#include <algorithm>

#include "assumptions/checks.hpp"
#include "assumptions/rig.hpp"

namespace heddle::verbs::assumptions {
namespace {

struct EceAnswer {
  Ece offered;
  std::uint32_t accepted = 0;
};

/// The queue pair is connected to itself, and sends nothing.
EceAnswer offer_own_options(const Setup& setup) {
  Rig rig(setup);
  rig.options().ece = true;
  ibv_qp& pair = rig.make_pair();
  const Address own = rig.address(pair);
  if (own.ece.options == 0) return {};
  // The answer comes with the step to RTR, and the next step may replace it.
  start_receiving(pair, rig.device(), setup.route, rig.options(), own, own);
  ibv_ece accepted{};
  if (const int error = ibv_query_ece(&pair, &accepted)) rig.device().refuse("query ECE options", error);
  return {own.ece, accepted.options};
}

bool manages_connections(const DeviceInfo& device) {
  return std::ranges::any_of(device.ports, [](const PortInfo& port) { return port.has_connection_manager; });
}

bool is_infiniband(const DeviceInfo& device) {
  return !device.ports.empty() && std::ranges::none_of(device.ports, &PortInfo::ethernet);
}

}  // namespace

Outcome check_ece_agreement(const Subject& subject) {
  const EceAnswer own = offer_own_options(subject.setup);
  if (own.offered.options == 0) return {Outcome::not_checked, "the device offers no ECE options"};
  Outcome outcome{Outcome::holds, ""};
  for (const Route& route : rank_routes(subject.host.devices, {})) {
    if (!route.usable || route.device == subject.setup.route.device) continue;
    Setup other = subject.setup;
    other.route = route;
    other.device = subject.host.opened.at(route.device);
    // Another card's faults are reported under its own name.
    EceAnswer theirs;
    heddle_error ignored;
    guarded(&ignored, [&] { theirs = offer_own_options(other); });
    if (theirs.offered != own.offered) continue;
    if (theirs.accepted != own.accepted) outcome.kind = Outcome::broken;
    add_item(outcome.seen, fmt::format("{} {:#x}", route.place(), theirs.accepted));
  }
  const std::string here = fmt::format("of the options {:#x} it accepted {:#x}", own.offered.options, own.accepted);
  if (outcome.seen.empty()) return {Outcome::not_checked, "no other card of this host offers the same; " + here};
  return {outcome.kind, fmt::format("{}, and {}", here, outcome.seen)};
}

Outcome check_smi_name(const Subject& subject) {
  const std::vector<DeviceInfo>& devices = subject.host.devices;
  // Without the kernel's ib_cm module, no port has one.
  const bool has_managers = std::ranges::any_of(
      devices, [](const DeviceInfo& device) { return is_infiniband(device) && manages_connections(device); });
  std::string recognised;
  for (const DeviceInfo& device : devices) {
    if (is_smi(device)) {
      add_item(recognised, device.name);
    } else if (device.name.starts_with("smi")) {
      return {Outcome::differs, device.name + " has the name of an SMI device, but a port that carries data"};
    } else if (has_managers && is_infiniband(device) && !manages_connections(device)) {
      return {Outcome::differs, device.name + " has no connection manager, like an SMI device, but another name"};
    }
  }
  if (recognised.empty()) return {Outcome::not_checked, "this host lists no SMI device"};
  return {Outcome::holds, "these have such a name, and no connection manager: " + recognised};
}

// The mlx5 driver names a card so once its ports are bonded.
Outcome check_bond_size(const Subject& subject) {
  std::string bonds;
  for (const DeviceInfo& device : subject.host.devices) {
    if (device.name.find("_bond_") == std::string::npos || device.ports.empty()) continue;
    const PortInfo& port = device.ports.front();
    if (port.state != IBV_PORT_ACTIVE) continue;
    if (port.bonded_ports < 2) {
      return {Outcome::differs,
              device.name +
                  " is a bond, but sysfs shows one link, which is right only if one is up or its mode is not 802.3ad"};
    }
    add_item(bonds, fmt::format("{} links behind {}", port.bonded_ports, device.name));
  }
  if (bonds.empty()) return {Outcome::not_checked, "no active device of this host is named as a bond"};
  return {Outcome::holds, "sysfs shows " + bonds};
}

}  // namespace heddle::verbs::assumptions
