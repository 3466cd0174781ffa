#include "launcher/tree.hpp"

#include <fmt/core.h>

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

void add_port(const fs::path& port, const DeviceAttributes& device) {
  put(port / "link_layer", "InfiniBand");
  put(port / "rate", device.port.rate);
  put(port / "lid", fmt::format("{:#x}", device.port.lid));
  put(port / "gids/0", in_groups(device.port.subnet_prefix) + ":" + in_groups(device.guid));
  put(port / "gid_attrs/types/0", "IB/RoCE v1");
  put(port / "pkeys/0", "0xffff");
}

}  // namespace

Tree::Tree() {
  const fs::path parent = temporary_directory();
  std::string name = parent / "heddle-softnic-XXXXXX";
  if (!mkdtemp(name.data())) {
    throw std::system_error(errno, std::generic_category(), "cannot make a directory in " + parent.string());
  }
  root_ = name;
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
  const fs::path pci = sysfs() / "devices/pci0000:00" / device.pci_address;
  put(pci / "modalias",
      fmt::format("pci:v{0:08X}d{1:08X}sv{0:08X}sd00000001bc02sc07i00", device.pci_vendor, device.pci_device));
  put(pci / "vendor", fmt::format("{:#06x}", device.pci_vendor));
  put(pci / "device", fmt::format("{:#06x}", device.pci_device));
  put(pci / "numa_node", "-1");

  const fs::path adapter = pci / "infiniband" / device.name;
  put(adapter / "node_type", "1: CA");
  put(adapter / "node_guid", in_groups(device.guid));
  put(adapter / "board_id", device.board_id);
  put(adapter / "fw_ver",
      fmt::format("{}.{}.{:04}", device.firmware.major, device.firmware.minor, device.firmware.patch));
  add_port(adapter / "ports" / std::to_string(device.port.number), device);
  fs::create_directory_symlink("../..", adapter / "device");
  fs::create_directories(sysfs() / "class/infiniband");
  fs::create_directory_symlink(adapter, sysfs() / "class/infiniband" / device.name);
}

void Tree::show_port_state(const Device& device) const {
  const DeviceAttributes& attributes = device.attributes;
  const fs::path port =
      sysfs() / "class/infiniband" / attributes.name / "ports" / std::to_string(attributes.port.number);
  put(port / "state", device.port_is_down() ? "1: DOWN" : "4: ACTIVE");
  put(port / "phys_state", device.port_is_down() ? "2: Polling" : "5: LinkUp");
}

}  // namespace softnic
