#pragma once

#include <chrono>
#include <cstdint>
#include <utility>

#include "config/tuning.hpp"
#include "heddle/status.hpp"

namespace heddle::detail {

/// How long a request waits for a peer to let go of its buffer: until the peer has been silent for peer.grace, and at
/// most for peer.timeout. It counts looks and not time, since our own caller may have been busy in between.
struct Grace {
  static constexpr unsigned looks_in_grace = 4;

  static std::chrono::nanoseconds between_looks(const Tuning& tuning) noexcept { return tuning.grace / looks_in_grace; }

  /// `signs` changes whenever the peer shows life, and bytes that move are life too. Returns whether the wait is over.
  bool look(std::uint64_t signs, bool bytes_move, const Tuning& tuning) noexcept {
    silent_looks = std::exchange(last_signs, signs) == signs && !bytes_move ? silent_looks + 1 : 0;
    ++looks;
    return is_silent() || (looks >= looks_in_grace && looks * between_looks(tuning) >= tuning.peer_timeout);
  }
  [[nodiscard]] bool is_silent() const noexcept { return silent_looks >= looks_in_grace; }

  std::uint64_t last_signs = 0;
  Code cause = Code::ok;  ///< Why the request was given up.
  std::uint32_t looks = 0;
  std::uint32_t silent_looks = 0;
};

}  // namespace heddle::detail
