// What two peers share: their addresses, and the memory of their connection. Either may write anything there at any
// time, so each field is read once, and checked before it is used.
//
//     Board of the dialler | Board of the listener | slots from each | bulk bytes from each
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace heddle::shm {

inline constexpr std::uint32_t format_version = 2;
inline constexpr std::size_t cache_line = 64;
inline constexpr std::size_t slot_count = 1024;
/// Slots are freed at the end of each, which keeps that off the path of most messages.
inline constexpr std::size_t stretch = slot_count / 4;
inline constexpr std::size_t most_wide = 5;  ///< slots that one message may take
inline constexpr std::size_t least_ring = std::size_t{64} << 10;
inline constexpr std::size_t largest_ring = std::size_t{8} << 20;
inline constexpr std::size_t max_asks = 16;  ///< unanswered, from each side
inline constexpr std::size_t max_grants = 64;

using Token = std::array<std::uint64_t, 2>;

/// Travels on the control socket.
struct Address {
  std::uint32_t version;
  std::uint32_t ring_size;  ///< The smaller of the two is used.
  std::uint64_t registry;   ///< Where this side's registrations are, in its own memory.
  std::uint64_t obeys_barriers;
  Token name;    ///< Of the dialler's socket.
  Token secret;  ///< By which the dialler knows the listener there.
};
static_assert(sizeof(Address) == 56);

enum class Kind : std::uint8_t {
  //                  body          bulk bytes
  short_message = 0,  // the message
  message = 1,        // Extra        the message
  short_write = 2,    // ShortWrite
  write = 3,          // Extra        the data
  ask = 4,            // Extra
  data = 5,           // Extra        the next bytes for the oldest unanswered `ask`
  flush = 6,          //              counted in Board::flushes
  look = 7,           //              grants have changed
  wide_message = 8,   // its start; the rest fills the bodies of the next slots, within the same stretch
};

/// One record. Its stamp is stored last, so that a short message costs the transfer of one cache line.
struct alignas(cache_line) Slot {
  static constexpr int lap_shift = 32;
  static constexpr int kind_shift = 24;
  static constexpr std::uint64_t one_lap = std::uint64_t{1} << lap_shift;
  static constexpr std::uint32_t length_mask = (1U << kind_shift) - 1;

  std::atomic<std::uint64_t> stamp;  ///< How often the slot has been written, then the kind, then the length.
  std::array<std::byte, 56> body;
};
static_assert(sizeof(Slot) == cache_line && std::atomic<std::uint64_t>::is_always_lock_free);

constexpr std::uint64_t stamp_of(Kind kind) noexcept { return static_cast<std::uint64_t>(kind) << Slot::kind_shift; }
constexpr std::size_t slots_for(std::size_t length) noexcept {
  return (length + sizeof(Slot::body) - 1) / sizeof(Slot::body);
}
constexpr std::size_t in_whole_lines(std::size_t length) noexcept {
  return (length + cache_line - 1) & ~(cache_line - 1);
}

struct Extra {
  std::uint64_t position;  ///< Of its bulk bytes, counting all that went before.
  std::uint64_t key;
  std::uint64_t address;
  std::uint64_t wanted;  ///< By an `ask`.
};
static_assert(sizeof(Extra) == 32);

struct ShortWrite {
  std::uint64_t key;
  std::uint64_t address;
  std::array<std::byte, 40> data;
};
static_assert(sizeof(ShortWrite) == sizeof(Slot::body));

/// What one side tells the other. The groups lie apart, since processors fetch lines in pairs.
struct Board {
  alignas(2 * cache_line) std::atomic<std::uint32_t> bell;  ///< See bell.hpp.
  std::atomic<std::uint32_t> has_left;                      ///< What was read from its memory since does not count.

  alignas(2 * cache_line) std::atomic<std::uint64_t> slots_freed;
  std::atomic<std::uint64_t> bytes_freed;
  std::atomic<std::uint64_t> flushes;

  /// The keys of the segments that the other may use. One that is withdrawn is inverted, and turns to 0 if the memory
  /// leaves its file.
  alignas(2 * cache_line) std::array<std::atomic<std::uint64_t>, max_grants> grants;
};
static_assert(sizeof(Board) == 768);

/// Travels on the connection's socket, with a segment's descriptor.
struct Grant {
  std::uint64_t index;
  std::uint64_t key;
  std::uint64_t address;
  std::uint64_t length;
  std::uint64_t access;
};
static_assert(sizeof(Grant) == 40);

/// One side's part of the memory.
struct Half {
  static constexpr std::size_t boards_size = 4096;
  static constexpr std::size_t slots_size = slot_count * sizeof(Slot);
  static constexpr std::size_t size_of_both(std::size_t ring_size) noexcept {
    return boards_size + 2 * (slots_size + ring_size);
  }

  Half() noexcept = default;
  Half(std::byte* memory, std::size_t size, bool is_dialler) noexcept
      : board(reinterpret_cast<Board*>(memory + (is_dialler ? 0 : boards_size / 2))),
        slots(reinterpret_cast<Slot*>(memory + boards_size + (is_dialler ? 0 : slots_size))),
        bulk(memory + boards_size + 2 * slots_size + (is_dialler ? 0 : size)),
        ring_size(size) {}

  Board* board = nullptr;
  Slot* slots = nullptr;
  std::byte* bulk = nullptr;
  std::size_t ring_size = 0;
};

}  // namespace heddle::shm
