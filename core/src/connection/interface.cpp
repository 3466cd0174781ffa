#include "connection/interface.hpp"

#include <net/if.h>

#include <algorithm>
#include <cerrno>

#include "base/failure.hpp"

namespace heddle::detail {
namespace {

/// IFF_LOWER_UP. IFF_RUNNING follows it by up to a second.
constexpr unsigned has_carrier = 1 << 16;

std::vector<OwnAddress> addresses_for(const std::string& name) {
  const std::vector<Address> given = Address::parse_host(name);
  std::vector<OwnAddress> found = own_addresses();
  std::erase_if(found, [&](OwnAddress& each) {
    if (given.empty()) return each.interface != name || each.address.is_link_local();
    // The loopback interface has its whole subnet.
    if ((each.flags & IFF_LOOPBACK) != 0 && each.address.shares_subnet(given[0], each.mask)) each.address = given[0];
    return !each.address.same_host(given[0]);
  });
  return found;
}

}  // namespace

Interface Interface::find(const std::string& name, int family) {
  const std::vector<OwnAddress> found = addresses_for(name);
  if (found.empty()) {
    raise(Code::invalid_setting, "tcp.interfaces names {}, but this host has no such interface with an IP address",
          printable(name));
  }
  const OwnAddress& best =
      *std::ranges::max_element(found, {}, [&](auto& each) { return each.address.family() == family; });
  if ((best.flags & has_carrier) == 0) raise(Code::unavailable, "{} is down", printable(name));
  return {best.interface == name ? name : "", best.address, best.mask};
}

bool Interface::has(const std::string& name, const Address& address) {
  return std::ranges::any_of(addresses_for(name),
                             [&](const OwnAddress& each) { return each.address.same_host(address); });
}

bool Interface::shares_subnet(const Address& other) const noexcept { return address.shares_subnet(other, mask); }

Socket Interface::open_socket() const {
  Socket socket = Socket::open(address.family());
  // An alias, such as eth0:1, is no device.
  const std::string whole = device.substr(0, device.find(':'));
  if (!whole.empty() && ::setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, whole.data(), whole.size()) != 0) {
    const int error = errno;
    throw Error(
        system_failure(error, "cannot bind a socket to " + whole + ". Name its address in tcp.interfaces instead"));
  }
  if (::bind(socket.get(), address.get(), address.size()) != 0) {
    const int error = errno;
    throw Error(system_failure(error, "cannot bind a socket to " + address.text()));
  }
  return socket;
}

}  // namespace heddle::detail
