#include "launcher/host.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fstream>

#include "launcher/section.hpp"

namespace softnic {
namespace {

constexpr size_t max_file_size = 1 << 16;
// toml++ recurses once for each part of a dotted key, and sets no limit on them.
constexpr std::ptrdiff_t max_dots = 8192;
constexpr size_t max_faults = 64;

toml::table parse_file(const std::string& file) {
  std::string text(max_file_size + 1, '\0');
  std::ifstream stream{file};
  stream.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (stream) throw BadHost(fmt::format("{}: a host description may have at most {} bytes", file, max_file_size));
  if (!stream.eof()) throw BadHost(fmt::format("cannot read {}: {}", file, std::strerror(errno)));
  text.resize(static_cast<size_t>(stream.gcount()));
  if (std::ranges::count(text, '.') > max_dots) {
    throw BadHost(fmt::format("{}: a host description may have at most {} dots", file, max_dots));
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw BadHost(fmt::format("{}:{}: not valid TOML: {}", file, error.source().begin.line, error.description()));
  }
}

void read_gid(Section& section, std::vector<DeviceAttributes::Gid>& table) {
  size_t index = table.size();
  section.read_number("index", index, 0, static_cast<int64_t>(table.size()) - 1);
  if (index == table.size()) section.refuse("index", "is missing");
  DeviceAttributes::Gid& gid = table[index];
  if (gid != DeviceAttributes::Gid{}) section.refuse("index", fmt::format("{} is taken by an earlier GID", index));
  const std::string address = section.text("address").value_or("");
  const std::string mapped = address.find(':') == std::string::npos ? "::ffff:" + address : address;
  if (inet_pton(AF_INET6, mapped.c_str(), gid.address.data()) != 1) {
    section.refuse("address", fmt::format("takes an IPv4 or IPv6 address, not '{}'", address));
  }
  int version = 2;
  section.read_number("version", version, 1, 2);
  gid.version_2 = version == 2;
  gid.readable = section.flag("readable", true);
  section.refuse_other_keys();
}

void read_gids(Section& section, DeviceAttributes::Port& port) {
  std::vector<Section> gids = section.sections("gid", DeviceAttributes::Port::roce_slots);
  if (gids.empty()) return;
  if (!port.ethernet) section.refuse("gid", "needs link_layer = 'ethernet'");
  std::ranges::fill(port.gids, DeviceAttributes::Gid{});
  for (Section& gid : gids) read_gid(gid, port.gids);
}

void read_link(Section& section, DeviceAttributes::Port& port) {
  port.state = section.choose<ibv_port_state>(
      "state", {{"active", IBV_PORT_ACTIVE}, {"init", IBV_PORT_INIT}, {"down", IBV_PORT_DOWN}}, port.state);
  section.read_number("speed_code", port.speed_code, 0, 256);
  section.read_number("bytes_per_second", port.bytes_per_second, 1000, 1'000'000'000'000);
  port.ethernet = section.choose<bool>("link_layer", {{"infiniband", false}, {"ethernet", true}}, false);
  if (port.ethernet) {
    port.gids.resize(port.gid_slots());
    section.read_number("ethernet_mtu", port.ethernet_mtu, 68, 9978);
    section.read_number("bonded_ports", port.bonded_ports, 1, 8);
    section.read_number("traffic_class", port.traffic_class, 0, UINT8_MAX);
  } else {
    uint16_t subnet = 0;
    section.read_number("subnet", subnet, 0, UINT16_MAX);
    port.subnet_prefix += subnet;
  }
  section.read_number("fabric", port.fabric, 0, max_devices - 1);
  read_gids(section, port);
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
  read_link(section, port);
  section.refuse_other_keys();
}

void read_refusal(Section& section, Fault& fault) {
  using enum Resource;
  fault.resource = section.choose<Resource>(
      "resource", {{"pd", pd}, {"cq", cq}, {"srq", srq}, {"qp", qp}, {"mr", mr}, {"mw", mw}, {"flow", flow}});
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

void read_renumbering(Section& section, Fault& fault, const DeviceAttributes::Port& port) {
  if (fault.after_wqes == 0) section.refuse("after_wqes", "must be at least 1 for a port to be renumbered");
  fault.renumbered = port;
  // The first LIDs are taken by the devices, and the last are for multicast.
  if (!port.ethernet) section.read_number("lid", fault.renumbered.lid, max_devices + 1, 0xbfff);
  section.read_number("pkey", fault.renumbered.pkey, 0, UINT16_MAX);
  read_gids(section, fault.renumbered);
}

Fault read_fault(Section& section, const DeviceAttributes::Port& port) {
  using enum Fault::Kind;
  Fault fault;
  fault.kind = section.choose<Fault::Kind>("kind", {{"refuse", refuse},
                                                    {"lose_packets", lose_packets},
                                                    {"lose_acks", lose_acks},
                                                    {"delay_packets", delay_packets},
                                                    {"port_down", port_down},
                                                    {"fatal", fatal},
                                                    {"renumber", renumber},
                                                    {"hold_receive", hold_receive}});
  section.read_number("after_wqes", fault.after_wqes, 0, UINT32_MAX);
  if (fault.kind == refuse) read_refusal(section, fault);
  if (fault.kind == renumber) read_renumbering(section, fault, port);
  if (fault.kind == lose_packets) {
    fault.spares_loopback = section.flag("spare_loopback", false);
    section.read_number("longer_than", fault.longer_than, 1, 4095);
  }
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

// The path becomes that of a directory.
std::string read_pci_path(Section& section, const std::string& otherwise, const std::vector<Device>& earlier) {
  constexpr std::string_view form = "xxxx:xx:xx.x/";
  constexpr size_t max_parts = 8;
  std::string path = section.text("pci").value_or(otherwise);
  bool fits = (path.size() + 1) % form.size() == 0 && path.size() < max_parts * form.size();
  for (size_t at = 0; at < path.size(); ++at) {
    const char wanted = form[at % form.size()];
    fits &= wanted == 'x' ? std::isxdigit(static_cast<unsigned char>(path[at])) != 0 : path[at] == wanted;
  }
  if (!fits) {
    section.refuse(
        "pci", fmt::format("takes 1 to {} addresses, such as 0000:00:01.0/0000:3b:00.1, not '{}'", max_parts, path));
  }
  for (const Device& other : earlier) {
    if (other.attributes.pci_path == path)
      section.refuse("pci", fmt::format("'{}' is taken by an earlier device", path));
  }
  return path;
}

// The defaults are all that the NIC can do, so a description can only lower them.
void read_limits(Section& section, DeviceAttributes& device) {
  if (!section.flag("srq", true)) device.max_srqs = 0;
  if (!section.flag("atomics", true)) device.atomics = IBV_ATOMIC_NONE;
  if (!section.flag("windows", true)) device.max_mws = 0;
  device.write_combining = section.flag("write_combining", true);
  device.thread_domains = section.flag("thread_domains", true) && device.write_combining;
  device.steering = section.flag("steering", true);
  device.survives_overrun = section.flag("survives_overrun", true);
  device.net_raw = section.flag("net_raw", true);
  section.read_number("max_inline", device.max_inline, 0, device.max_inline);
  section.read_number("max_sge", device.max_segments, 1, device.max_segments);
  section.read_number("max_reads", device.max_reads, 0, device.max_reads);
  try {
    device.paging = Paging::parse(section.text("odp").value_or("none"));
  } catch (const std::invalid_argument& error) {
    section.refuse("odp", error.what());
  }
  try {
    device.gpu_access = parse_gpu_access(section.text("gpu_access").value_or("dmabuf"));
  } catch (const std::invalid_argument& error) {
    section.refuse("gpu_access", error.what());
  }
}

// What only sysfs and queries show.
void read_surroundings(Section& section, DeviceAttributes& device) {
  if (const auto text = section.text("firmware")) {
    auto& [first, second, third] = device.firmware;
    const bool is_plain = text->find_first_not_of("0123456789.") == std::string::npos;
    if (char more = 0;
        !is_plain || std::sscanf(text->c_str(), "%4hu.%4hu.%4hu%c", &first, &second, &third, &more) != 3) {
      section.refuse("firmware", fmt::format("takes three numbers, such as 16.35.1012, not '{}'", *text));
    }
  }
  device.iwarp = section.flag("iwarp", false);
  device.iommu = section.choose<std::string>(
      "iommu", {{"none", ""}, {"identity", "identity"}, {"DMA", "DMA"}, {"DMA-FQ", "DMA-FQ"}}, "");
  section.read_number("numa_node", device.numa_node, 0, numa_nodes - 1);
}

Device read_device(Section& section, const std::vector<Device>& earlier) {
  Device device;
  DeviceAttributes& attributes = device.attributes;
  attributes.name = read_name(section, earlier);
  attributes.guid += earlier.size();
  attributes.port.lid = static_cast<uint16_t>(earlier.size() + 1);
  read_limits(section, attributes);
  read_surroundings(section, attributes);
  attributes.pci_path = read_pci_path(section, fmt::format("0000:00:{:02x}.0", earlier.size() + 1), earlier);
  section.read_number("ece", attributes.ece, 0, UINT32_MAX);
  attributes.announces_retries = section.flag("announces_retries", false);
  for (Section& port : section.sections("port", 1)) read_port(port, attributes.port);
  for (Section& fault : section.sections("fault", max_faults))
    device.faults.push_back(read_fault(fault, attributes.port));
  section.refuse_other_keys();
  return device;
}

GpuAttributes read_gpu(Section& section, const Host& earlier) {
  GpuAttributes gpu{earlier.gpus.size()};
  gpu.pci_path = read_pci_path(section, gpu.pci_path, earlier.devices);
  // A program finds a GPU in sysfs by its address alone, in small letters.
  if (std::ranges::any_of(gpu.pci_path, [](unsigned char letter) { return std::isupper(letter); }))
    section.refuse("pci", fmt::format("takes small letters, as sysfs has, not '{}'", gpu.pci_path));
  for (const GpuAttributes& other : earlier.gpus) {
    if (other.pci_address() == gpu.pci_address())
      section.refuse("pci", fmt::format("'{}' is taken by an earlier GPU", gpu.pci_address()));
  }
  section.read_number("numa_node", gpu.numa_node, 0, numa_nodes - 1);
  gpu.exports_dmabufs = section.flag("dmabuf", true);
  section.refuse_other_keys();
  return gpu;
}

}  // namespace

Host read_host(const std::string& file) {
  const toml::table table = parse_file(file);
  Section top{table, file};
  Host host;
  for (Section& section : top.sections("device", max_devices))
    host.devices.push_back(read_device(section, host.devices));
  for (Section& section : top.sections("gpu", max_gpus)) host.gpus.push_back(read_gpu(section, host));
  top.refuse_other_keys();
  if (host.devices.empty()) top.refuse("device", "is missing; a host needs at least one [[device]]");
  return host;
}

}  // namespace softnic
