// What the two ends of a bond tell each other. All fields are little-endian.
//
// A note travels on one lane, outside the stream of messages: it has no number, and spends no credit. Its header is a
// message's, with `Kind::note` and then its `NoteKind` in the first word. The second is how many messages have arrived.
#pragma once

#include "wire/messages.hpp"

namespace heddle::detail::wire {

enum class NoteKind : std::uint8_t {
  //               body
  ping = 0,      // none
  pong = 1,      // none
  got = 2,       // the bytes (8 bytes) of the long messages that this lane has brought since its last `got`
  alias = 3,     // Alias
  withdraw = 4,  // an export's number (4 bytes): forget its alias
  main = 5,      // none: this is now our main lane, and every export that is not its own has had an alias
  shared = 6,    // Shared, and then a control frame if it has one
};

constexpr std::uint64_t note_word(NoteKind kind) noexcept {
  return static_cast<std::uint64_t>(Kind::note) | static_cast<std::uint64_t>(kind) << 8;
}
constexpr NoteKind note_kind_of(std::uint64_t word) noexcept { return static_cast<NoteKind>(word >> 8); }

/// A message of this size counts toward the load of its lane.
inline constexpr std::size_t long_message = 16384;
/// Where messages take several lanes, a sender waits while the peer has not confirmed this many bytes of them.
inline constexpr std::size_t message_window = std::size_t{8} << 20;
/// A bond's notes need messages of this size.
inline constexpr std::size_t longest_note = 4096;

/// On a bond, a key is the number of an export, and then the key that its owner's main lane gave it at the time.
constexpr std::uint64_t bonded_key(std::uint32_t number, std::uint32_t own_key) noexcept {
  return std::uint64_t{number} << 32 | own_key;
}
constexpr std::uint32_t export_of(std::uint64_t key) noexcept { return static_cast<std::uint32_t>(key >> 32); }

/// In an export's number: the lane whose key it has may not carry its atomics.
inline constexpr std::uint32_t atomics_elsewhere = 1U << 31;

/// How an export is reached on the lane that carries this.
struct Alias {
  enum Use : std::uint64_t { none = 0, transfers = 1, atomics_too = 2 };

  std::uint32_t number;
  std::uint32_t key;
  std::uint64_t shift;  ///< To add to an address.
  Use use;
};
static_assert(sizeof(Alias) == 24);

/// A note that takes every path, so that it arrives while any works.
struct Shared {
  enum Kind : std::uint32_t {
    opened = 0,   ///< The dialler has proved the lane.
    stopped = 1,  ///< Our end of the lane can no longer read or write anything.
    frame = 2,
    receipt = 3,
    stopped_barren = 4,  ///< Like `stopped`, and it carried none of the bulk data that we gave it.
  };

  std::uint64_t number;
  std::uint64_t received;  ///< Of the peer's shared notes.
  std::uint64_t position;  ///< How many messages must have arrived before its frame is read.
  Kind kind;
  std::uint32_t lane;
};
static_assert(sizeof(Shared) == 32);

}  // namespace heddle::detail::wire
