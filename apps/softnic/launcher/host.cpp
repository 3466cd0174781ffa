#include "launcher/host.hpp"

#include <bit>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "launcher/section.hpp"

namespace softnic {
namespace {

constexpr size_t max_file_size = 1 << 16;
constexpr size_t max_faults = 64;

toml::table parse_file(const std::string& file) {
  std::string text(max_file_size + 1, '\0');
  std::ifstream stream{file};
  stream.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (stream) throw BadHost(fmt::format("{}: a host description may have at most {} bytes", file, max_file_size));
  if (!stream.eof()) throw BadHost(fmt::format("cannot read {}: {}", file, std::strerror(errno)));
  text.resize(static_cast<size_t>(stream.gcount()));
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw BadHost(fmt::format("{}:{}: not valid TOML: {}", file, error.source().begin.line, error.description()));
  }
}

void read_port(Section& section, DeviceAttributes::Port& port) {
  constexpr std::string_view sizes = "256, 512, 1024, 2048 or 4096";
  if (const auto mtu = section.get<int64_t>("mtu", sizes)) {
    const auto bytes = static_cast<uint64_t>(*mtu);
    if (bytes < 256 || bytes > 4096 || !std::has_single_bit(bytes)) {
      section.refuse("mtu", fmt::format("takes {}, not {}", sizes, *mtu));
    }
    port.mtu = static_cast<ibv_mtu>(std::countr_zero(bytes / 128));
  }
  // A datagram is bounded by the MTU alone, so no port may claim less than the largest one.
  section.read_number("max_message", port.max_message, 4096, port.max_message);
  section.refuse_other_keys();
}

void read_refusal(Section& section, Fault& fault) {
  using enum Resource;
  fault.resource = section.choose<Resource>("resource", {{"pd", pd}, {"cq", cq}, {"srq", srq}, {"qp", qp}, {"mr", mr}});
  fault.error = section.choose<int>("errno", {{"EACCES", EACCES},
                                              {"EAGAIN", EAGAIN},
                                              {"EBUSY", EBUSY},
                                              {"EFAULT", EFAULT},
                                              {"EINVAL", EINVAL},
                                              {"EIO", EIO},
                                              {"ENOMEM", ENOMEM},
                                              {"ENOSPC", ENOSPC},
                                              {"EOPNOTSUPP", EOPNOTSUPP},
                                              {"EPERM", EPERM}});
  section.read_number("nth", fault.nth, 1, UINT32_MAX);
}

Fault read_fault(Section& section) {
  using enum Fault::Kind;
  Fault fault;
  fault.kind = section.choose<Fault::Kind>(
      "kind", {{"refuse", refuse}, {"lose_packets", lose_packets}, {"port_down", port_down}, {"fatal", fatal}});
  section.read_number("after_wqes", fault.after_wqes, 0, UINT32_MAX);
  if (fault.kind == refuse) read_refusal(section, fault);
  if (fault.kind == lose_packets) fault.spares_loopback = section.flag("spare_loopback", false);
  section.refuse_other_keys();
  return fault;
}

// The name becomes that of a directory.
std::string read_name(Section& section, const std::vector<Device>& earlier) {
  std::string name = section.text("name").value_or(fmt::format("mlx5_{}", earlier.size()));
  const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) || letter == '_' || letter == '-'; };
  if (name.empty() || name.size() >= IBV_SYSFS_NAME_MAX || !std::ranges::all_of(name, is_plain)) {
    section.refuse("name",
                   fmt::format("takes 1 to {} letters, digits, _ and -, not '{}'", IBV_SYSFS_NAME_MAX - 1, name));
  }
  for (const Device& other : earlier) {
    if (other.attributes.name == name) section.refuse("name", fmt::format("'{}' is taken by an earlier device", name));
  }
  return name;
}

// The defaults are all that the NIC can do, so a description can only lower them.
void read_limits(Section& section, DeviceAttributes& device) {
  if (!section.flag("srq", true)) device.max_srqs = 0;
  if (!section.flag("atomics", true)) device.atomics = IBV_ATOMIC_NONE;
  section.read_number("max_inline", device.max_inline, 0, device.max_inline);
  section.read_number("max_sge", device.max_segments, 1, device.max_segments);
  section.read_number("max_reads", device.max_reads, 0, device.max_reads);
  try {
    device.paging = Paging::parse(section.text("odp").value_or("none"));
  } catch (const std::invalid_argument& error) {
    section.refuse("odp", error.what());
  }
}

Device read_device(Section& section, const std::vector<Device>& earlier) {
  Device device;
  DeviceAttributes& attributes = device.attributes;
  attributes.name = read_name(section, earlier);
  attributes.pci_address = fmt::format("0000:00:{:02x}.0", earlier.size() + 1);
  attributes.guid += earlier.size();
  attributes.port.lid = static_cast<uint16_t>(earlier.size() + 1);
  read_limits(section, attributes);
  for (Section& port : section.sections("port", 1)) read_port(port, attributes.port);
  for (Section& fault : section.sections("fault", max_faults)) device.faults.push_back(read_fault(fault));
  section.refuse_other_keys();
  return device;
}

}  // namespace

std::vector<Device> read_host(const std::string& file) {
  const toml::table table = parse_file(file);
  Section host{table, file};
  std::vector<Device> devices;
  for (Section& section : host.sections("device", max_devices)) devices.push_back(read_device(section, devices));
  host.refuse_other_keys();
  if (devices.empty()) host.refuse("device", "is missing; a host needs at least one [[device]]");
  return devices;
}

}  // namespace softnic
