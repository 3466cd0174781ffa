// What two peers share: their addresses, and the memory of their connection. Either may write anything there at any
// time, so each field is read once, and checked before it is used.
//
//     the dialler's ControlBlock | the listener's | the ring that the dialler writes | the listener's
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "heddle/provider.h"

namespace heddle::shm {

inline constexpr std::uint32_t format_version = 2;
inline constexpr std::size_t cache_line = 64;
inline constexpr std::size_t least_ring = std::size_t{64} << 10;
inline constexpr std::size_t largest_ring = std::size_t{8} << 20;
/// Added to each ring, and never taken by long payloads.
inline constexpr std::size_t short_reserve = std::size_t{16} << 10;
inline constexpr std::size_t max_reads = 16;  ///< unanswered, from each side
inline constexpr std::size_t max_grants = 64;

using Token = std::array<std::uint64_t, 2>;

/// Travels on the control socket.
struct Address {
  std::uint32_t version;
  std::uint32_t ring_size;  ///< The smaller of the two is used.
  std::uint64_t registry;   ///< Where this side's registrations are, in its own memory.
  std::uint64_t has_membarrier;
  Token name;    ///< Of the dialler's socket.
  Token secret;  ///< By which the dialler knows the listener there.
};
static_assert(sizeof(Address) == 56);

/// A ring holds records, one after another. Each is an 8-byte stamp, a `heddle_header` and a payload.
enum class Kind : std::uint8_t {
  //                     header        payload
  message = 0,        // the core's    the rest of the message
  write = 1,          // key, address  the data
  read_request = 2,   // key, address  the length, in 8 bytes
  read_response = 3,  //               the next bytes for the oldest unanswered request
  flush = 4,          // The reader frees it at once.
  grants_changed = 5,
  wrap = 6,  // The next record is at the start of the ring.
};

/// The kind, above the length of header and payload. It is 0 until the record is complete: the writer sees to it that
/// the next record's stamp is 0 before it sets this one's. So a short message costs the transfer of one cache line.
using Stamp = std::atomic<std::uint64_t>;
static_assert(Stamp::is_always_lock_free);
inline constexpr int kind_shift = 32;

/// The longest payload that shares one line with its stamp and header.
inline constexpr std::size_t short_payload = cache_line - sizeof(Stamp) - sizeof(heddle_header);
/// Up to this, the header follows the stamp. A longer payload starts the record's second line, with the header just
/// before it, since some processors copy many times slower from just past the start of a line.
inline constexpr std::size_t medium_payload = 256;

constexpr std::uint64_t stamp_of(Kind kind, std::size_t payload) noexcept {
  return (static_cast<std::uint64_t>(kind) << kind_shift) + sizeof(heddle_header) + payload;
}
constexpr std::size_t in_whole_lines(std::size_t length) noexcept {
  return (length + cache_line - 1) & ~(cache_line - 1);
}
constexpr std::size_t header_offset(std::size_t payload) noexcept {
  return payload <= medium_payload ? sizeof(Stamp) : cache_line - sizeof(heddle_header);
}
constexpr std::size_t record_size(std::size_t payload) noexcept {
  if (payload <= short_payload) return cache_line;
  return in_whole_lines(header_offset(payload) + sizeof(heddle_header) + payload);
}

/// What one side tells the other. The groups lie apart, since processors fetch lines in pairs.
struct ControlBlock {
  alignas(2 * cache_line) std::atomic<std::uint32_t> sleep_state;  ///< See doorbell.hpp.
  std::atomic<std::uint32_t> has_left;  ///< What was read from its memory since does not count.

  /// How far it has consumed the other's ring, counting every lap.
  alignas(2 * cache_line) std::atomic<std::uint64_t> freed;

  /// The keys of the segments that the other may use. One that is withdrawn is inverted, and turns to 0 if the memory
  /// leaves its file.
  alignas(2 * cache_line) std::array<std::atomic<std::uint64_t>, max_grants> grants;
};
static_assert(sizeof(ControlBlock) == 768);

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
  static constexpr std::size_t controls_size = 4096;
  static constexpr std::size_t size_of_both(std::size_t ring_size) noexcept {
    return controls_size + 2 * (ring_size + short_reserve);
  }

  Half(std::byte* memory, std::size_t ring_size, bool is_dialler) noexcept
      : control(reinterpret_cast<ControlBlock*>(memory + (is_dialler ? 0 : controls_size / 2))),
        ring(memory + controls_size + (is_dialler ? 0 : ring_size + short_reserve), ring_size + short_reserve) {}

  ControlBlock* control;
  std::span<std::byte> ring;
};

}  // namespace heddle::shm
