#pragma once

#include <string>

#include "base/address.hpp"
#include "base/socket.hpp"

namespace heddle::detail {

/// An entry of tcp.interfaces, as this host has it now.
struct Interface {
  /// `name` is an interface or one of its addresses. Of an interface's, one of this family is preferred. Throws `Error`
  /// unless it is there, and up.
  static Interface find(const std::string& name, int family);
  /// Whether that entry stands for the address. False if it is not there.
  static bool has(const std::string& name, const Address& address);

  [[nodiscard]] bool shares_subnet(const Address& other) const noexcept;
  /// A socket that uses no other, whatever the routing table says. Throws `Error`.
  [[nodiscard]] Socket open_socket() const;

  std::string device;  ///< Empty if an address was named.
  Address address;
  Address mask;
};

}  // namespace heddle::detail
