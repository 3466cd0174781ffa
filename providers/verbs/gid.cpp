#include "gid.hpp"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace heddle::verbs {
namespace {
constexpr std::array<std::uint8_t, 12> ipv4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
}

const char* name_of(Fabric fabric) noexcept {
  switch (fabric) {
    case Fabric::infiniband: return "InfiniBand";
    case Fabric::roce_v1: return "RoCE v1";
    case Fabric::roce_v2: return "RoCE v2";
  }
  return "an unknown fabric";
}

std::optional<Gid> Gid::of(const sockaddr* address) noexcept {
  if (!address) return std::nullopt;
  Gid gid;
  if (address->sa_family == AF_INET6) {
    std::memcpy(gid.bytes.data(), &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr, sizeof(in6_addr));
    return gid;
  }
  if (address->sa_family != AF_INET) return std::nullopt;
  std::ranges::copy(ipv4_prefix, gid.bytes.begin());
  std::memcpy(&gid.bytes[12], &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, sizeof(in_addr));
  return gid;
}

bool Gid::is_ipv4() const noexcept { return std::equal(ipv4_prefix.begin(), ipv4_prefix.end(), bytes.begin()); }

bool Gid::is_link_local() const noexcept {
  return is_ipv4() ? bytes[12] == 169 && bytes[13] == 254 : bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80;
}

bool Gid::is_unicast() const noexcept {
  return is_ipv4() ? bytes[12] != 0 && bytes[12] < 224 : *this != Gid{} && bytes[0] != 0xff;
}

bool Gid::shares_prefix(const Gid& other, std::uint32_t bits) const noexcept {
  const auto [ours, theirs] = std::ranges::mismatch(bytes, other.bytes);
  if (ours == bytes.end()) return true;
  return 8 * (ours - bytes.begin()) + std::countl_zero(static_cast<std::uint8_t>(*ours ^ *theirs)) >= bits;
}

std::string Gid::text() const {
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  inet_ntop(is_ipv4() ? AF_INET : AF_INET6, &bytes[is_ipv4() ? 12 : 0], buffer.data(), buffer.size());
  return buffer.data();
}

}  // namespace heddle::verbs
