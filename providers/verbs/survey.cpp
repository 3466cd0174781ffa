#include "survey.hpp"

#include <endian.h>
#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include "failure.hpp"
#include "mlx5/path.hpp"

namespace heddle::verbs {
namespace {

/// The address vector names a source GID in eight bits.
constexpr int max_gids = 256;

Fabric fabric_of(const ibv_gid_entry& entry, bool ethernet) {
  if (!ethernet) return Fabric::infiniband;
  return entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? Fabric::roce_v2 : Fabric::roce_v1;
}

std::vector<GidEntry> read_gids(const Device& device, const PortInfo& port, int slots) {
  std::vector<GidEntry> gids;
  for (int index = 0; index < std::min(slots, max_gids); ++index) {
    // Tables have holes, and in a container the slots of other namespaces cannot be read.
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(device.context(), port.number, index, &entry, 0) != 0) continue;
    GidEntry found{.index = static_cast<std::uint32_t>(index), .fabric = fabric_of(entry, port.ethernet)};
    std::ranges::copy(entry.gid.raw, found.gid.bytes.begin());
    if (found.gid.is_unicast()) gids.push_back(found);
  }
  return gids;
}

std::vector<PkeyEntry> read_pkeys(const Device& device, const PortInfo& port, std::uint16_t slots) {
  std::vector<PkeyEntry> pkeys;
  bool readable = false;
  for (std::uint16_t index = 0; index < slots; ++index) {
    __be16 key = 0;
    if (ibv_query_pkey(device.context(), port.number, index, &key) != 0) continue;
    readable = true;
    if (partition_of(be16toh(key)) != 0) pkeys.push_back({index, be16toh(key)});
  }
  // The table is read from sysfs, which a container may hide. Most fabrics have the default key in the first slot.
  return readable ? pkeys : std::vector{PkeyEntry{}};
}

/// Only NVIDIA's own driver has this file.
std::optional<std::uint32_t> read_traffic_class(const Device& device, std::uint8_t port) {
  const std::string line = device.attribute(fmt::format("tc/{}/traffic_class", port));
  unsigned value = 0;
  if (std::sscanf(line.c_str(), "Global tclass=%4u", &value) != 1 || value > UINT8_MAX) return std::nullopt;
  return value;
}

/// The port's attributes have no room for the newest speeds, and the file has them all.
double read_rate(const Device& device, std::uint8_t port) {
  const std::string line = device.attribute(fmt::format("ports/{}/rate", port));
  double rate = 0;
  std::from_chars(line.data(), line.data() + line.size(), rate);
  return rate;
}

/// The links that are up in the 802.3ad bond, if any, to which the device's network interface belongs.
std::uint32_t read_bonded_ports(const Device& device) {
  namespace fs = std::filesystem;
  std::uint32_t most = 1;
  std::error_code error;
  fs::directory_iterator interface(fs::path(device.context()->device->ibdev_path) / "device/net", error);
  for (; !error && interface != fs::directory_iterator(); interface.increment(error)) {
    if (std::uint32_t ports = 0; std::ifstream(interface->path() / "master/bonding/ad_num_ports") >> ports)
      most = std::max(most, ports);
  }
  return most;
}

std::string what_it_lacks(const ibv_device_attr& limits) {
  const bool reads = limits.max_qp_rd_atom > 0 && limits.max_qp_init_rd_atom > 0;
  return reads ? "" : "it has no reliable connections with RDMA reads (try the provider ofi)";
}

void add(Survey& survey, ibv_device* listed, std::uint32_t numa_node, const std::string& gpu) {
  DeviceInfo& info = survey.devices.emplace_back();
  info.name = ibv_get_device_name(listed);
  info.iwarp = listed->transport_type == IBV_TRANSPORT_IWARP;
  info.location = Location::of(listed->ibdev_path, numa_node, gpu);
  try {
    const std::shared_ptr<Device> device = Device::share(listed);
    info.emulated = device->is_emulated();
    survey.opened[info.name] = device;
    info.mlx5 = mlx5::supports(*device);
    info.shares_receives = device->shares_receives();
    info.unpaged = unpaged_operations(device->paging());
    info.problem = what_it_lacks(device->limits());
    for (int number = 1; number <= device->limits().phys_port_cnt; ++number) {
      info.ports.push_back(describe_port(*device, static_cast<std::uint8_t>(number)));
    }
  } catch (const Failure& failure) {
    info.problem = failure.what();
  }
}

}  // namespace

PortInfo describe_port(const Device& device, std::uint8_t number) {
  const std::uint32_t changes = device.port_changes();
  ibv_port_attr attributes{};
  if (const int error = ibv_query_port(device.context(), number, &attributes)) {
    return {.number = number, .problem = "the port cannot be queried: " + errno_text(error)};
  }
  PortInfo port{.number = number,
                .state = attributes.state,
                .ethernet = attributes.link_layer == IBV_LINK_LAYER_ETHERNET,
                .needs_gid = (attributes.flags & IBV_QPF_GRH_REQUIRED) != 0,
                .lid = attributes.lid,
                .speed_code = attributes.active_speed,
                .mtu = 128U << std::clamp(attributes.active_mtu, IBV_MTU_256, IBV_MTU_4096),
                .max_transfer = attributes.max_msg_sz,
                .has_connection_manager = (attributes.port_cap_flags & IBV_PORT_CM_SUP) != 0,
                .changes = changes};
  if (port.state != IBV_PORT_ACTIVE) return port;
  port.gids = read_gids(device, port, attributes.gid_tbl_len);
  port.pkeys = read_pkeys(device, port, attributes.pkey_tbl_len);
  port.rate = read_rate(device, number);
  if (!port.ethernet) return port;
  port.traffic_class = read_traffic_class(device, number);
  port.bonded_ports = read_bonded_ports(device);
  return port;
}

DeviceList::DeviceList() : list_(ibv_get_device_list(&count_), ibv_free_device_list) {
  // ENOSYS means that the kernel has no RDMA support loaded.
  if (const int error = errno; !list_ && error != ENOSYS) {
    throw Failure(HEDDLE_CAUSE_OTHER, "cannot list RDMA devices: " + errno_text(error));
  }
  if (!list_ || count_ == 0) throw Failure(HEDDLE_CAUSE_NO_DEVICE, "this host has no RDMA device");
}

Survey Survey::take(std::uint32_t numa_node, const std::string& only, const std::string& gpu) {
  const DeviceList list;
  Survey survey;
  for (ibv_device* device : list.devices()) {
    if (only.empty() || only == ibv_get_device_name(device)) add(survey, device, numa_node, gpu);
  }
  if (survey.devices.empty()) throw Failure(HEDDLE_CAUSE_NO_DEVICE, only + " has been removed");
  return survey;
}

const DeviceInfo& Survey::named(const std::string& name) const {
  const auto found = std::ranges::find(devices, name, &DeviceInfo::name);
  if (found == devices.end()) throw Failure(HEDDLE_CAUSE_NO_DEVICE, "there is no RDMA device named " + name);
  return *found;
}

}  // namespace heddle::verbs
