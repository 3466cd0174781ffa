#include "nic/headers.hpp"

#include <endian.h>
#include <linux/if_ether.h>
#include <netinet/in.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>

namespace softnic {
namespace {

constexpr size_t ipv4_header_size = 20;
constexpr size_t ipv6_header_size = 40;
constexpr uint16_t fragment_offset_mask = 0x1fff;

/// Zero past the end.
template <class T>
T field(Bytes bytes, size_t offset) {
  T value{};
  if (offset + sizeof value <= bytes.size()) std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

void read_ports(Headers& headers, Bytes packet, size_t offset) {
  if (headers.protocol != IPPROTO_TCP && headers.protocol != IPPROTO_UDP) return;
  headers.has_ports = 1;
  headers.src_port = field<uint16_t>(packet, offset);
  headers.dst_port = field<uint16_t>(packet, offset + 2);
}

void read_ipv4(Headers& headers, Bytes packet) {
  const size_t length = (field<uint8_t>(packet, 0) & 0xf) * size_t{4};
  headers.ipv4 = 1;
  headers.tos = field<uint8_t>(packet, 1);
  headers.protocol = field<uint8_t>(packet, 9);
  headers.src_ip = field<uint32_t>(packet, 12);
  headers.dst_ip = field<uint32_t>(packet, 16);
  const bool is_later_fragment = be16toh(field<uint16_t>(packet, 6)) & fragment_offset_mask;
  if (length >= ipv4_header_size && !is_later_fragment) read_ports(headers, packet, length);
}

}  // namespace

Headers Headers::of(Bytes frame) {
  using Mac = std::array<uint8_t, 6>;
  Headers headers{.dst_mac = field<Mac>(frame, 0), .src_mac = field<Mac>(frame, 6)};
  size_t offset = 2 * sizeof(Mac);
  const auto type = [&] { return be16toh(field<uint16_t>(frame, offset)); };
  headers.tagged = type() == ETH_P_8021Q;
  if (headers.tagged) headers.vlan_tag = field<uint16_t>(frame, offset + 2);
  while (type() == ETH_P_8021Q || type() == ETH_P_8021AD) offset += vlan_tag_size;
  headers.ether_type = htobe16(type());

  const Bytes packet = frame.subspan(std::min(offset + 2, frame.size()));
  if (type() == ETH_P_IP) read_ipv4(headers, packet);
  if (type() == ETH_P_IPV6) {
    headers.protocol = field<uint8_t>(packet, 6);
    read_ports(headers, packet, ipv6_header_size);
  }
  return headers;
}

Headers Headers::masked(const Headers& mask) const {
  static_assert(std::has_unique_object_representations_v<Headers>);
  using Octets = std::array<uint8_t, sizeof(Headers)>;
  auto octets = std::bit_cast<Octets>(*this);
  std::ranges::transform(octets, std::bit_cast<Octets>(mask), octets.begin(), std::bit_and<uint8_t>{});
  return std::bit_cast<Headers>(octets);
}

}  // namespace softnic
