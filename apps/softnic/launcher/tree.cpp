#include "launcher/tree.hpp"

#include <endian.h>
#include <fmt/core.h>

#include <bit>
#include <cstdlib>
#include <fstream>

namespace softnic {
namespace {

namespace fs = std::filesystem;

fs::path temporary_directory() {
  constexpr size_t longest = 72;  // Leaves room for the rest of a socket's address.
  const char* chosen = std::getenv("TMPDIR");
  const std::string path = chosen ? chosen : "";
  return path.starts_with('/') && path.size() <= longest && can_be_preloaded(path) ? path : "/tmp";
}

void put(const fs::path& file, std::string_view text) {
  fs::create_directories(file.parent_path());
  std::ofstream stream{file};
  if (!(stream << text << '\n').flush()) throw std::runtime_error(fmt::format("cannot write {}", file.string()));
}

std::string in_groups(uint64_t value) {
  return fmt::format("{:04x}:{:04x}:{:04x}:{:04x}", value >> 48, value >> 32 & 0xffff, value >> 16 & 0xffff,
                     value & 0xffff);
}

void add_rate(const fs::path& file, uint16_t speed_code) {
  // By the code's bit, at four lanes.
  constexpr std::array<std::pair<int, const char*>, 9> speeds{{{10, "SDR"},
                                                               {20, "DDR"},
                                                               {40, "QDR"},
                                                               {40, "FDR10"},
                                                               {56, "FDR"},
                                                               {100, "EDR"},
                                                               {200, "HDR"},
                                                               {400, "NDR"},
                                                               {800, "XDR"}}};
  // For a code that is no speed, newer kernels give the lowest rate. Older ones fail the read with EINVAL, as this
  // does.
  if (speed_code == 0) speed_code = 1;
  if (!std::has_single_bit(speed_code)) return fs::create_symlink("/sys/class/net/lo/speed", file);
  const auto& [rate, name] = speeds.at(std::countr_zero(speed_code));
  put(file, fmt::format("{} Gb/sec (4X {})", rate, name));
}

void add_gid(const fs::path& port, size_t index, uint64_t prefix, uint64_t rest, bool version_2) {
  put(port / "gids" / std::to_string(index), in_groups(prefix) + ":" + in_groups(rest));
  put(port / "gid_attrs/types" / std::to_string(index), version_2 ? "RoCE v2" : "IB/RoCE v1");
}

void add_addresses(const fs::path& port, const DeviceAttributes& device) {
  put(port / "lid", fmt::format("{:#x}", device.port.shown_lid()));
  put(port / "pkeys/0", fmt::format("{:#06x}", device.port.pkey));
  if (!device.port.ethernet) add_gid(port, 0, device.port.subnet_prefix, device.guid, false);
  for (size_t index = 0; index < device.port.gids.size(); ++index) {
    const DeviceAttributes::Gid& gid = device.port.gids[index];
    const auto [prefix, rest] = std::bit_cast<std::array<uint64_t, 2>>(gid.address);
    if (gid.readable) add_gid(port, index, be64toh(prefix), be64toh(rest), gid.version_2);
  }
}

void add_port(const fs::path& port, const DeviceAttributes& device) {
  put(port / "link_layer", device.port.ethernet ? "Ethernet" : "InfiniBand");
  add_rate(port / "rate", device.port.speed_code);
  for (const char* counter : {"hw_counters/out_of_buffer", "counters/port_xmit_data", "counters/port_rcv_data"})
    put(port / counter, "0");
  add_addresses(port, device);
}

// No such interface exists outside this tree.
void add_interface(const fs::path& interface, const DeviceAttributes::Port& port) {
  put(interface / "address", fmt::format("02:00:00:00:00:{:02x}", port.lid));
  put(interface / "dev_port", std::to_string(port.number - 1));
  put(interface / "mtu", std::to_string(port.ethernet_mtu));
  if (port.bonded_ports > 1) put(interface / "master/bonding/ad_num_ports", std::to_string(port.bonded_ports));
}

// Every CPU that a process can have is on node 0.
void add_nodes(const fs::path& nodes) {
  static_assert(numa_nodes == 2);
  put(nodes / "online", "0-1");
  put(nodes / "node0/cpulist", "0-8191");
  put(nodes / "node0/distance", "10 21");
  put(nodes / "node1/cpulist", "8192-8199");
  put(nodes / "node1/distance", "21 10");
}

// A description may put one address under two bridges. The later one is then listed.
void list_on_bus(const fs::path& sysfs, const fs::path& device) {
  const fs::path link = sysfs / "bus/pci/devices" / device.filename();
  fs::create_directories(link.parent_path());
  fs::remove(link);
  fs::create_directory_symlink(device, link);
}

}  // namespace

Tree::Tree() {
  const fs::path parent = temporary_directory();
  std::string name = parent / "heddle-softnic-XXXXXX";
  if (!mkdtemp(name.data())) {
    throw std::system_error(errno, std::generic_category(), "cannot make a directory in " + parent.string());
  }
  root_ = name;
  // A program that obeys SYSFS_PATH should still find the host's huge pages.
  std::error_code ignored;
  fs::create_directories(sysfs() / "kernel", ignored);
  fs::create_directory_symlink("/sys/kernel/mm", sysfs() / "kernel/mm", ignored);
}

Tree::~Tree() {
  std::error_code ignored;
  fs::remove_all(root_, ignored);
}

void Tree::add_device(const DeviceAttributes& device, size_t index) const {
  const fs::path verbs = sysfs() / "class/infiniband_verbs";
  put(verbs / "abi_version", "6");
  const fs::path node = verbs / fmt::format("uverbs{}", index);
  put(node / "ibdev", device.name);
  put(node / "dev", fmt::format("{}:{}", node_major, first_node_minor + index));
  put(node / "abi_version", "1");

  // libibverbs picks libmlx5 by the modalias. UCX offers its mlx5 transports only if it finds the two ids.
  const fs::path pci = sysfs() / "devices/pci0000:00" / device.pci_path;
  put(pci / "modalias",
      fmt::format("pci:v{0:08X}d{1:08X}sv{0:08X}sd00000001bc02sc07i00", device.pci_vendor, device.pci_device));
  put(pci / "vendor", fmt::format("{:#06x}", device.pci_vendor));
  put(pci / "device", fmt::format("{:#06x}", device.pci_device));
  put(pci / "numa_node", std::to_string(device.numa_node));
  if (device.port.ethernet) add_interface(pci / "net" / fmt::format("soft{}", index), device.port);
  if (device.numa_node >= 0) add_nodes(sysfs() / "devices/system/node");
  if (has_peer_memory(device.gpu_access)) put(sysfs() / "module/nvidia_peermem/version", "1.0");
  list_on_bus(sysfs(), pci);
  if (!device.iommu.empty()) {
    const fs::path group = sysfs() / "kernel/iommu_groups" / std::to_string(index);
    put(group / "type", device.iommu);
    fs::create_directory_symlink(group, pci / "iommu_group");
  }

  const fs::path adapter = pci / "infiniband" / device.name;
  put(adapter / "node_type", device.iwarp ? "4: RNIC" : "1: CA");
  put(adapter / "node_guid", in_groups(device.guid));
  put(adapter / "board_id", device.board_id);
  put(adapter / "fw_ver",
      fmt::format("{}.{}.{:04}", device.firmware.major, device.firmware.minor, device.firmware.patch));
  add_port(adapter / "ports" / std::to_string(device.port.number), device);
  if (device.port.traffic_class >= 0) {
    put(adapter / "tc" / std::to_string(device.port.number) / "traffic_class",
        fmt::format("Global tclass={}", device.port.traffic_class));
  }
  fs::create_directory_symlink("../..", adapter / "device");
  fs::create_directories(sysfs() / "class/infiniband");
  fs::create_directory_symlink(adapter, sysfs() / "class/infiniband" / device.name);
}

void Tree::add_gpu(const GpuAttributes& gpu) const {
  const fs::path pci = sysfs() / "devices/pci0000:00" / gpu.pci_path;
  put(pci / "vendor", "0x10de");
  put(pci / "class", "0x030200");
  put(pci / "numa_node", std::to_string(gpu.numa_node));
  if (gpu.numa_node >= 0) add_nodes(sysfs() / "devices/system/node");
  list_on_bus(sysfs(), pci);
}

fs::path Tree::port_of(const Device& device) const {
  const DeviceAttributes& attributes = device.attributes;
  return sysfs() / "class/infiniband" / attributes.name / "ports" / std::to_string(attributes.port.number);
}

void Tree::show_addresses(const Device& device) const {
  fs::remove_all(port_of(device) / "gids");
  add_addresses(port_of(device), device.attributes);
}

/// A reader never finds the file half written.
void Tree::replace(const fs::path& file, std::string_view text) const {
  put(root_ / "next", text);
  fs::rename(root_ / "next", file);
}

void Tree::show_drops(const Device& device) const {
  replace(port_of(device) / "hw_counters/out_of_buffer", std::to_string(device.out_of_buffer));
}

void Tree::show_traffic(const Device& device) const {
  constexpr uint64_t unit = 4;
  replace(port_of(device) / "counters/port_xmit_data", std::to_string(device.bytes_sent / unit));
  replace(port_of(device) / "counters/port_rcv_data", std::to_string(device.bytes_received / unit));
}

void Tree::show_port_state(const Device& device) const {
  const fs::path port = port_of(device);
  const ibv_port_state state = device.port_state();
  const char* when_up = state == IBV_PORT_INIT ? "2: INIT" : "4: ACTIVE";
  replace(port / "state", state == IBV_PORT_DOWN ? "1: DOWN" : when_up);
  replace(port / "phys_state", state == IBV_PORT_DOWN ? "2: Polling" : "5: LinkUp");
}

}  // namespace softnic
