// Asks libfabric what it has, and chooses among it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "address.hpp"

namespace heddle::ofi {

struct Settings {
  static Settings read(const heddle_host& host);

  std::optional<fi_ep_type> endpoint_type;
  std::string device;
  std::optional<size_t> message_size;
  std::optional<size_t> receive_slots;
};

// One way in which libfabric can serve us.
struct Offer {
  std::string variant;
  std::string device;
  std::string problem;  // empty if it can be used
  uint32_t flags;       // HEDDLE_DEVICE_*
  Info info;
  std::optional<IpAddress> address;  // where endpoints have IP addresses
};

// Connected endpoints over the kernel's sockets, where a message that finds no buffer can wait.
inline bool is_stream(const Offer& offer) noexcept {
  return offer.info->ep_attr->type == FI_EP_MSG && (offer.variant == "tcp" || offer.variant == "net");
}

inline const char* name_of(fi_ep_type type) noexcept { return type == FI_EP_MSG ? "msg" : "rdm"; }

inline std::string library_version() { return fmt::format("{}.{}", FI_MAJOR(fi_version()), FI_MINOR(fi_version())); }

// One offer for each variant and device, best first. Throws if there is none.
std::vector<Offer> list_offers(const Settings& settings);

// The offer to open, with its source address set. `local` is our end of the control socket.
Offer choose_offer(std::string_view variant, const Settings& settings, const std::optional<IpAddress>& local);

}  // namespace heddle::ofi
