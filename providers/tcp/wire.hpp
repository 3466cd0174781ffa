// What travels on a socket once the handshake has handed it over: frames, each a header and a body. All fields are
// little-endian.
#pragma once

#include <cstddef>
#include <cstdint>

#include "heddle/provider.h"

namespace heddle::tcp {

/// The whole of a connection's address, since the socket is already there.
inline constexpr std::uint8_t format_version = 1;

enum class Kind : std::uint8_t {
  message = 1,  ///< One of the core's.
  control = 2,  ///< A frame of the core's control plane.
  read = 3,     ///< A `Read`.
  reply = 4,    ///< The bytes of the oldest read that has had none.
};

struct Header {
  static constexpr Header of(Kind kind, std::size_t length) noexcept {
    return {static_cast<std::uint32_t>(length << 8 | static_cast<std::uint8_t>(kind))};
  }
  [[nodiscard]] constexpr Kind kind() const noexcept { return static_cast<Kind>(word & 0xff); }
  /// Of the body.
  [[nodiscard]] constexpr std::size_t length() const noexcept { return word >> 8; }

  std::uint32_t word;
};

struct Read {
  std::uint64_t key;
  std::uint64_t address;
  std::uint64_t length;
};

/// Past this, the round trip of a read costs less than the copy that a message needs at its receiver.
inline constexpr std::size_t longest_message = sizeof(heddle_header) + (std::size_t{256} << 10);
inline constexpr std::size_t longest_control = std::size_t{16} << 10;
inline constexpr std::size_t longest_read = std::size_t{4} << 20;
/// That have not been answered.
inline constexpr unsigned most_reads = 256;
/// That wait to be written. More can only be answers to a peer that asks, and does not read.
inline constexpr unsigned most_controls = 4096;

}  // namespace heddle::tcp
