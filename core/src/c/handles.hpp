// What the C handles are.
#pragma once

#include <bit>
#include <forward_list>
#include <string>
#include <vector>

#include "c/boundary.hpp"

struct heddle_settings : heddle::Settings {};
struct heddle_memory : heddle::Memory {};
struct heddle_mailbox : heddle::Mailbox {};
struct heddle_region : heddle::Region {};

struct heddle_context : heddle::Context {
  heddle_settings own_settings;
};

struct heddle_worker : heddle::Worker {
  using Worker::Worker;
};

struct heddle_listener : heddle::Listener {
  std::string own_address;
};

/// A connection has at most one, to which its C++ user pointer leads. So finding a message's sender allocates nothing.
struct heddle_endpoint : heddle::Endpoint {
  std::size_t references = 0;
  void* own_user = nullptr;

  /// The details as one call found them. They change with the rails in use, and each call's must stay valid.
  struct Details {
    std::vector<heddle::Detail> owned;
    std::vector<heddle_detail> views;
  };
  std::forward_list<Details> details;
};

namespace heddle::c {

/// Throws if the endpoint is empty, naming `id`, or if memory runs out.
heddle_endpoint* reference_to(const Endpoint& endpoint, EndpointId id);
inline heddle_endpoint* reference_or_null(const Endpoint& endpoint) {
  return endpoint ? reference_to(endpoint, 0) : nullptr;
}

// A `heddle_message` is the core's record itself, so that a handler may keep one at no cost. The pointer to it is a
// message's only member, and so has its address.
static_assert(std::is_standard_layout_v<Message> && sizeof(Message) == sizeof(detail::MessageHead*));

inline heddle_message* give_away(Message& message) noexcept {
  return reinterpret_cast<heddle_message*>(std::exchange(reinterpret_cast<detail::MessageHead*&>(message), nullptr));
}

/// They point into `details`.
std::vector<heddle_detail> views_of(const std::vector<Detail>& details);

inline Key need_key(const heddle_key* key, const char* name = "key") { return std::bit_cast<Key>(need(key, name)); }

}  // namespace heddle::c
