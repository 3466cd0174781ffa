#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace heddle::detail {

/// An IPv4 or IPv6 address and port.
class Address {
 public:
  Address() noexcept = default;
  /// An IPv4 address that a dual-stack socket shows in IPv6 form becomes plain IPv4 again.
  explicit Address(const sockaddr* address) noexcept;

  /// The two parts of "HOST:PORT". Throws `Error`.
  static std::pair<std::string, std::uint16_t> split(std::string_view text);
  /// The addresses of a HOST that is numeric, or empty for every interface. None for any other. Never blocks.
  static std::vector<Address> parse_host(std::string_view host);
  /// A "HOST:PORT" whose HOST is numeric. Never blocks. Throws `Error`.
  static Address parse(std::string_view text);
  /// The addresses of "HOST:PORT", never none. May block. Throws `Error`.
  static std::vector<Address> resolve(std::string_view text);
  /// Likewise for a HOST alone: a name, an address or an interface.
  static std::vector<Address> resolve_host(std::string_view host, std::uint16_t port);
  static Address local_of(int socket);

  [[nodiscard]] const sockaddr* get() const noexcept { return reinterpret_cast<const sockaddr*>(&storage_); }
  [[nodiscard]] socklen_t size() const noexcept;
  [[nodiscard]] int family() const noexcept { return storage_.ss_family; }
  [[nodiscard]] std::uint16_t port() const noexcept;
  [[nodiscard]] bool is_wildcard() const noexcept;
  [[nodiscard]] bool same_host(const Address& other) const noexcept;
  [[nodiscard]] bool shares_subnet(const Address& other, const Address& mask) const noexcept;
  [[nodiscard]] bool is_link_local() const noexcept;
  /// Whether it is a loopback address, or an interface's in this thread's network namespace.
  [[nodiscard]] bool is_own() const;
  /// Such as "10.0.0.1:80" or "[::1]:80".
  [[nodiscard]] std::string text() const;
  /// Likewise, without the port.
  [[nodiscard]] std::string host_text() const;
  void set_port(std::uint16_t port) noexcept;

 private:
  sockaddr_storage storage_{};
};

struct OwnAddress {
  std::string interface;
  Address address;
  Address mask;
  unsigned flags;  ///< IFF_*
};

/// Those of this thread's network namespace. None if they cannot be listed.
std::vector<OwnAddress> own_addresses();

std::string host_name();

}  // namespace heddle::detail
