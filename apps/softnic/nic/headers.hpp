// What the steering engine reads of an Ethernet frame.
#pragma once

#include <array>
#include <cstdint>

#include "nic/context.hpp"

namespace softnic {

constexpr size_t ethernet_header_size = 14;
constexpr size_t vlan_tag_size = 4;
/// Without the check sequence. The port pads shorter frames.
constexpr size_t shortest_frame = 60;

/// In network byte order, and zero where a frame has no such header. Also a rule's value, and its mask.
struct Headers {
  std::array<uint8_t, 6> dst_mac{};
  std::array<uint8_t, 6> src_mac{};
  uint16_t ether_type = 0;  ///< The one after the last tag.
  uint16_t vlan_tag = 0;    ///< The first.
  uint32_t src_ip = 0;
  uint32_t dst_ip = 0;
  uint16_t src_port = 0;
  uint16_t dst_port = 0;
  uint32_t has_ports = 0;
  uint8_t tagged = 0;
  uint8_t ipv4 = 0;
  uint8_t protocol = 0;  ///< Of IPv6 too.
  uint8_t tos = 0;

  static Headers of(Bytes frame);
  Headers masked(const Headers& mask) const;
  bool is_multicast() const { return dst_mac[0] & 1; }
  bool operator==(const Headers&) const = default;
};

}  // namespace softnic
