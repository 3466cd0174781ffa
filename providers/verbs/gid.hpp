// A port's global address. On RoCE it is an IPv6 address, or an IPv4 address mapped into one.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

struct sockaddr;

namespace heddle::verbs {

enum class Fabric : std::uint8_t { infiniband = 1, roce_v1 = 2, roce_v2 = 3 };

const char* name_of(Fabric fabric) noexcept;

struct Gid {
  std::array<std::uint8_t, 16> bytes{};

  /// The GID that RoCE gives to a socket's address. Empty if `address` is null or not an IP address.
  static std::optional<Gid> of(const sockaddr* address) noexcept;

  [[nodiscard]] bool is_ipv4() const noexcept;
  [[nodiscard]] bool is_link_local() const noexcept;
  [[nodiscard]] bool is_unicast() const noexcept;
  [[nodiscard]] bool shares_prefix(const Gid& other, std::uint32_t bits) const noexcept;
  [[nodiscard]] std::string text() const;

  bool operator==(const Gid&) const = default;
};

}  // namespace heddle::verbs
