// Which device, port and GID to use. Pure functions over a description of the host.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gid.hpp"
#include "location.hpp"
#include "options.hpp"
#include "partition.hpp"

namespace heddle::verbs {

struct GidEntry {
  std::uint32_t index = 0;
  Fabric fabric = Fabric::infiniband;
  Gid gid;
};

struct PkeyEntry {
  std::uint16_t index = 0;
  std::uint16_t key = default_pkey;
};

struct PortInfo {
  std::uint8_t number = 1;
  std::string problem;  ///< Why it could not be queried.
  ibv_port_state state = IBV_PORT_NOP;
  bool ethernet = false;
  bool needs_gid = false;  ///< An InfiniBand port that, like a virtual function's, cannot be reached by LID alone.
  std::uint16_t lid = 0;
  std::uint8_t speed_code = 0;
  std::uint32_t mtu = 0;
  std::uint32_t max_transfer = 0;
  std::vector<GidEntry> gids;                    ///< The slots that are filled and can be read.
  std::vector<PkeyEntry> pkeys = {PkeyEntry{}};  ///< The slots that are filled.
  double rate = 0;                               ///< In Gb/s, or 0 if it is not known.
  std::optional<std::uint32_t> traffic_class;    ///< The one that the host's administrator has set.
  std::uint32_t bonded_ports = 1;                ///< The links behind it.
  bool has_connection_manager = false;
  std::uint32_t changes = 0;  ///< `Device::port_changes`, just before this was read.
};

struct DeviceInfo {
  std::string name;
  std::string problem;  ///< Why it could not be opened, or what it lacks.
  bool iwarp = false;
  bool emulated = false;
  bool mlx5 = false;  ///< The direct path knows its queues.
  bool shares_receives = true;
  std::string unpaged;  ///< The operations of ours for which it lacks on-demand paging.
  std::vector<PortInfo> ports;
  Location location;
};

/// What the settings ask for.
struct RouteFilter {
  std::string device;
  std::optional<std::uint32_t> port;
  std::optional<std::uint32_t> gid_index;
  std::optional<std::uint32_t> pkey;
  std::optional<Gid> control;  ///< The control socket's local address.
  bool mlx5_only = false;
  bool paged_only = false;
  std::uint32_t turn = 0;  ///< Consecutive ones put different routes first, among equals.

  static RouteFilter of(const Options& options);
  /// Whether it rules anything out.
  [[nodiscard]] bool is_narrow() const noexcept {
    return !device.empty() || port || gid_index || pkey || mlx5_only || paged_only;
  }
};

/// A way out of this host, or a device or port that is none.
struct Route {
  std::string device;
  bool emulated = false;
  PortInfo port;
  GidEntry source;  ///< All zero on an InfiniBand port with no readable GID.
  PkeyEntry partition;
  bool global = false;  ///< Packets carry GIDs.
  bool usable = false;
  std::string reason;  ///< What speaks for it, or why it is not usable.
  Location location;

  /// Such as "mlx5_0 port 1".
  [[nodiscard]] std::string place() const;
  /// HEDDLE_DEVICE_* bits.
  [[nodiscard]] std::uint32_t device_flags() const noexcept;
};

/// Whether it is a multi-plane card's device for managing its planes, which some drivers list.
bool is_smi(const DeviceInfo& device);

/// Names the operations of ours that cannot use memory which is paged on demand. Empty if all can.
std::string unpaged_operations(const ibv_odp_caps& paging);

/// How many queue pairs to one peer it takes to fill the port.
std::uint32_t lanes_for(const PortInfo& port) noexcept;

/// One route for each port and each portless device, best first. Among equals, every card comes once before any comes
/// again.
std::vector<Route> rank_routes(std::span<const DeviceInfo> devices, const RouteFilter& filter);

/// The route through the same port, as that is now. It may not be usable.
Route reroute(const Route& route, const PortInfo& port, const RouteFilter& filter);

/// The best route. Throws `Failure`, with every reason, if none is usable.
Route choose_route(std::span<const DeviceInfo> devices, const RouteFilter& filter);

}  // namespace heddle::verbs
