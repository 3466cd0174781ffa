// A provider, "mock:a" and "mock:b", that lives in one thread's memory and moves nothing until it is told to.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <vector>

#include "heddle/provider.h"

#pragma GCC visibility push(default)
namespace heddle::fuzz {

/// Allocated to its exact size, so that ASan sees any access past it.
using Packet = std::vector<std::byte>;

struct Port;

/// One end of a connection.
struct Link {
  enum class Verb : std::uint8_t { send, flush, write, read, fetch_add, compare_swap };
  struct Work {
    Verb verb;
    heddle_work what;
    std::uint64_t operand = 0;
    std::uint64_t expected = 0;
  };

  /// Hands its owner a message.
  void receive(const Packet& message);
  /// Carries out the oldest work, checking keys and ranges as a card would.
  void complete_one();
  void fail(heddle_cause cause);
  void report(heddle_event_kind kind, const void* data = nullptr) const;

  Port* port;
  void* owner;
  Link* peer = nullptr;
  bool is_open = false;
  bool has_failed = false;
  bool is_gone = false;
  std::deque<Packet> outbox;
  std::deque<Work> work;
  heddle_error error{};
};

struct Fabric {
  /// Takes its capabilities from the bits of `traits`. With rails it has them all, and two routes.
  explicit Fabric(std::uint8_t traits, bool with_rails = false);
  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;
  ~Fabric();

  struct Registration : heddle_registration {
    std::byte* data;
    std::size_t length;
    std::uint32_t access;
  };

  std::uint8_t traits;
  bool has_rails;
  unsigned full_posts = 0;  ///< So many more are refused.
  bool refuses_registration = false;
  std::deque<Link> links;  ///< In the order made. A link's address is its index, in one byte.
  std::list<Registration> registrations;
  std::uint64_t last_key = 0;
};

}  // namespace heddle::fuzz
#pragma GCC visibility pop
