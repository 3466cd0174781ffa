// The messages that travel over a provider. All fields are little-endian.
//
// A message is a 16-byte header and a body. The header's first word is the stamp (see Credits), whose low bits are the
// kind. Its second word, and the body, depend on the kind.
#pragma once

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>

#include "heddle/message.hpp"
#include "heddle/provider.h"

namespace heddle::detail::wire {

static_assert(std::endian::native == std::endian::little);

inline constexpr std::size_t header_size = 16;
static_assert(sizeof(heddle_header) == header_size);

enum class Kind : std::uint8_t {
  //                     second word         body
  eager = 0,             // tag                the data
  eager_immediate = 29,  // tag  the immediate (4 bytes), which spends no credit, then the data
  active = 11,           // Active             the header, then the data
  credit = 5,            // 0                  none
  settle = 26,           // 0                  none: return all the credit that you owe
  settled = 27,          // 0                  none

  // Long messages. Each offer gets one answer: `ask`, `release`, `refuse` or `dropped`.
  offer = 1,          // tag                Offer
  active_offer = 12,  // Active             the header, then Offer
  ask = 2,            // sender's request   Ask: the receiver wants the data as messages
  data = 3,           // receiver's request the next bytes
  release = 4,        // sender's request   none: the receiver has pulled what it wanted
  refuse = 13,        // sender's request   none: the receiver does not want it, or has given up
  recall = 16,        // sender's request   none: the sender wants its buffer back
  dropped = 17,       // sender's request   none: it has it
  stop = 18,          // sender's request   none: the receiver has given up after its `ask`
  pulling = 28,       // sender's request   none: the receiver is getting on with it
  cut = 19,           // receiver's request none: the sender has given up after an `ask`

  // Transfers. Each question gets one last answer: `got`, `fetched`, `flushed` or `denied`.
  put = 6,        // region             the offset (8 bytes), then the data
  get = 7,        // region             Get, answered by `data` and then `got`
  got = 20,       // asker's request    the last bytes
  stop_get = 21,  // asker's request    none: it has given up
  atomic = 14,    // region             Atomic
  fetched = 15,   // asker's request    the word's old value (8 bytes)
  denied = 22,    // asker's request    none: the region has gone, or the get was stopped
  flush = 8,      // asker's request    none
  flushed = 9,    // asker's request    none

  // Keys: see Grants.
  revoke = 23,   // region             none
  revoked = 24,  // a count            none
  gone = 25,     // region             none

  note = 63,  // See wire/notes.hpp.
};

/// Whether the peer has asked for this message with no body.
constexpr bool is_answer(Kind kind) noexcept {
  return kind == Kind::release || kind == Kind::refuse || kind == Kind::dropped || kind == Kind::settled;
}

/// Whether no caller loses anything if this message with no body is lost as its connection closes.
constexpr bool is_dispensable(Kind kind) noexcept {
  return kind == Kind::flushed || (kind >= Kind::revoke && kind <= Kind::pulling);
}

/// The most regions that a peer can have keys for at once.
inline constexpr std::uint64_t max_regions = 1 << 18;

/// On each connection a region has a number, from 1 and never reused, and a slot, which is free again once it has gone.
constexpr std::uint64_t region_id(std::uint64_t number, std::uint64_t slot) noexcept {
  return number * max_regions + slot;
}
constexpr std::uint64_t number_of(std::uint64_t region) noexcept { return region / max_regions; }
constexpr std::uint64_t slot_of(std::uint64_t region) noexcept { return region % max_regions; }

/// The second word of an active message.
struct Active {
  static Active from(std::uint64_t word) noexcept {
    return {static_cast<HandlerId>(word), static_cast<std::uint16_t>(word >> 16)};
  }
  [[nodiscard]] std::uint64_t word() const noexcept { return handler | std::uint64_t{header_size} << 16; }

  HandlerId handler;
  std::uint16_t header_size;
};

/// Announces a message that waits for its receive.
struct Offer {
  std::uint64_t request;
  std::uint64_t length;
  std::uint64_t address;
  std::uint64_t key;
  std::uint32_t pullable;  ///< 1 if address and key are valid.
  std::uint32_t immediate;
};
static_assert(sizeof(Offer) == 40);

struct Ask {
  std::uint64_t request;
  std::uint64_t length;
};
static_assert(sizeof(Ask) == 16);

struct Get {
  std::uint64_t request;
  std::uint64_t offset;
  std::uint64_t length;
};
static_assert(sizeof(Get) == 24);

enum class AtomicKind : std::uint64_t { fetch_add = 0, swap = 1, compare_swap = 2 };

struct Atomic {
  std::uint64_t request;
  std::uint64_t address;  ///< As the region's key counts.
  AtomicKind kind;
  std::uint64_t operand;
  std::uint64_t expected;
};
static_assert(sizeof(Atomic) == 40);

static_assert(header_size + max_header + sizeof(Offer) <= HEDDLE_MIN_MESSAGE);

/// How many `get`, `atomic` and `flush` messages may be unanswered. They spend no byte credit, so this bounds them.
inline constexpr unsigned max_questions = 64;

/// What a message that may have to be kept costs in byte credits, beyond its body. It covers the receiver's record.
/// A tagged offer costs none, since offers are counted.
inline constexpr std::size_t message_overhead = 128;
constexpr std::size_t cost_of(std::size_t body_size) noexcept { return body_size + message_overhead; }

/// Reads a `T` that is known to be there, at any alignment.
template <class T>
T read_whole(const std::byte* at) noexcept {
  T value;
  std::memcpy(&value, at, sizeof value);
  // The peer may be changing the bytes, so the compiler must not go back to them in place of the copy.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return value;
}

/// Likewise, from the front. Nothing if there are too few bytes.
template <class T>
std::optional<T> read(Bytes bytes) noexcept {
  return bytes.size() < sizeof(T) ? std::nullopt : std::optional(read_whole<T>(bytes.data()));
}

/// Likewise, for a word that is known to be there.
inline std::uint64_t read_word(const std::byte* at) noexcept {
  using Word [[gnu::aligned(1), gnu::may_alias]] = std::uint64_t;
  return *reinterpret_cast<const volatile Word*>(at);
}

}  // namespace heddle::detail::wire
