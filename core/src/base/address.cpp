#include "base/address.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <climits>
#include <cstring>
#include <memory>
#include <span>

#include "base/failure.hpp"

namespace heddle::detail {
namespace {

template <class T>
T as(const void* address) noexcept {
  T typed;
  std::memcpy(&typed, address, sizeof typed);
  return typed;
}

bool is_ip(const sockaddr* address) noexcept {
  return address && (address->sa_family == AF_INET || address->sa_family == AF_INET6);
}

std::vector<Address> look_up(const std::string& host, int flags, int& error) {
  const addrinfo hints{.ai_flags = flags, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  error = ::getaddrinfo(host.empty() ? nullptr : host.c_str(), "0", &hints, &first);
  if (error != 0) return {};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, ::freeaddrinfo);
  std::vector<Address> found;
  for (const addrinfo* each = first; each; each = each->ai_next) {
    if (is_ip(each->ai_addr)) found.emplace_back(each->ai_addr);
  }
  return found;
}

std::vector<Address> addresses_of_interface(std::string_view name) {
  std::vector<Address> found;
  for (const OwnAddress& each : own_addresses()) {
    if (each.interface == name) found.push_back(each.address);
  }
  if (found.empty() && name.size() < IF_NAMESIZE && ::if_nametoindex(std::string(name).c_str()) != 0)
    raise(Code::invalid_argument, "the interface {} has no IP address", name);
  return found;
}

std::span<const std::uint8_t> host_bytes(const Address& address) noexcept {
  const auto* const start = reinterpret_cast<const std::uint8_t*>(address.get());
  if (address.family() == AF_INET6) return {start + offsetof(sockaddr_in6, sin6_addr), sizeof(in6_addr)};
  return {start + offsetof(sockaddr_in, sin_addr), sizeof(in_addr)};
}

}  // namespace

Address::Address(const sockaddr* address) noexcept {
  storage_.ss_family = address->sa_family;
  std::memcpy(&storage_, address, size());
  if (family() != AF_INET6) return;
  const auto six = as<sockaddr_in6>(address);
  if (!IN6_IS_ADDR_V4MAPPED(&six.sin6_addr)) return;
  const sockaddr_in four{AF_INET, six.sin6_port, as<in_addr>(six.sin6_addr.s6_addr + 12)};
  storage_ = {};
  std::memcpy(&storage_, &four, sizeof four);
}

std::pair<std::string, std::uint16_t> Address::split(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const std::string_view digits = colon == std::string_view::npos ? "" : text.substr(colon + 1);
  const bool bracketed = host.size() > 2 && host.front() == '[' && host.back() == ']';
  if (bracketed) host = host.substr(1, host.size() - 2);
  std::uint16_t port = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), port);
  if (error != std::errc{} || end != digits.data() + digits.size() ||
      host.find_first_of(std::string_view(":[] \0", 5).substr(bracketed ? 1 : 0)) != std::string_view::npos) {
    raise(Code::invalid_argument, "\"{}\" is not an address: write HOST:PORT or [IPV6]:PORT, with a port up to 65535",
          printable(text));
  }
  return {std::string(host), port};
}

std::vector<Address> Address::parse_host(std::string_view host) {
  int error = 0;
  std::vector<Address> found = look_up(std::string(host), AI_NUMERICHOST | AI_PASSIVE, error);
  // An IPv6 wildcard serves IPv4 too, so it goes first.
  if (host.empty()) std::ranges::sort(found, std::greater{}, &Address::family);
  return found;
}

Address Address::parse(std::string_view text) {
  const auto [host, port] = split(text);
  std::vector<Address> found = host.empty() ? std::vector<Address>() : parse_host(host);
  if (found.empty()) raise(Code::invalid_argument, "\"{}\" is no numeric address", printable(text));
  found.front().set_port(port);
  return found.front();
}

std::vector<Address> Address::resolve(std::string_view text) {
  const auto [host, port] = split(text);
  return resolve_host(host, port);
}

std::vector<Address> Address::resolve_host(std::string_view host, std::uint16_t port) {
  int error = 0;
  std::vector<Address> found = parse_host(host);
  if (found.empty()) found = addresses_of_interface(host);
  if (found.empty()) found = look_up(std::string(host), 0, error);
  if (found.empty() && error == EAI_AGAIN) {
    raise(Code::unavailable, "\"{}\" is no interface here, and the name server gives no answer for now",
          printable(host));
  }
  if (found.empty()) {
    raise(Code::invalid_argument, "\"{}\" is no interface here, and no known host: {}", printable(host),
          ::gai_strerror(error));
  }
  for (Address& address : found) address.set_port(port);
  return found;
}

Address Address::local_of(int socket) {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  if (::getsockname(socket, reinterpret_cast<sockaddr*>(&storage), &size) != 0) {
    throw Error(system_failure(errno, "cannot read a socket's address"));
  }
  return Address(reinterpret_cast<sockaddr*>(&storage));
}

socklen_t Address::size() const noexcept { return family() == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in); }

// Both families keep the port in the same place.
static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));

std::uint16_t Address::port() const noexcept { return ntohs(as<sockaddr_in>(&storage_).sin_port); }

void Address::set_port(std::uint16_t port) noexcept {
  const in_port_t swapped = htons(port);
  std::memcpy(reinterpret_cast<char*>(&storage_) + offsetof(sockaddr_in, sin_port), &swapped, sizeof swapped);
}

bool Address::is_wildcard() const noexcept {
  Address wildcard;
  wildcard.storage_.ss_family = storage_.ss_family;
  return same_host(wildcard);
}

bool Address::same_host(const Address& other) const noexcept {
  Address same_port = other;
  same_port.set_port(port());
  return std::memcmp(get(), same_port.get(), size()) == 0;
}

bool Address::is_own() const {
  if (family() == AF_INET && ntohl(as<sockaddr_in>(&storage_).sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET)
    return true;
  return std::ranges::any_of(own_addresses(), [&](const OwnAddress& each) { return same_host(each.address); });
}

bool Address::shares_subnet(const Address& other, const Address& mask) const noexcept {
  if (other.family() != family() || mask.family() != family()) return false;
  for (std::size_t place = 0; place < host_bytes(mask).size(); ++place) {
    if (((host_bytes(*this)[place] ^ host_bytes(other)[place]) & host_bytes(mask)[place]) != 0) return false;
  }
  return true;
}

bool Address::is_link_local() const noexcept {
  return family() == AF_INET6 && as<sockaddr_in6>(&storage_).sin6_scope_id != 0;
}

std::string Address::text() const { return fmt::format("{}:{}", host_text(), port()); }

std::string Address::host_text() const {
  char host[NI_MAXHOST] = "?";
  ::getnameinfo(get(), size(), host, sizeof host, nullptr, 0, NI_NUMERICHOST);
  return family() == AF_INET6 ? fmt::format("[{}]", host) : host;
}

std::vector<OwnAddress> own_addresses() {
  ifaddrs* first = nullptr;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(::getifaddrs(&first) == 0 ? first : nullptr, ::freeifaddrs);
  std::vector<OwnAddress> found;
  for (const ifaddrs* each = owner.get(); each; each = each->ifa_next) {
    if (!is_ip(each->ifa_addr)) continue;
    found.push_back({each->ifa_name, Address(each->ifa_addr),
                     is_ip(each->ifa_netmask) ? Address(each->ifa_netmask) : Address(), each->ifa_flags});
  }
  return found;
}

std::string host_name() {
  char name[HOST_NAME_MAX + 1] = "";
  return ::gethostname(name, sizeof name - 1) == 0 ? name : "localhost";
}

}  // namespace heddle::detail
