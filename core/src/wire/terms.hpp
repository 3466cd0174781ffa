#pragma once

#include <cstdint>

namespace heddle::detail {

/// The bits of `Terms::features`. A connection uses those that both sides have, so a side ignores any that it does not
/// know.
namespace feature {
inline constexpr std::uint64_t pull = 1 << 0;            ///< A receiver reads a long message from its sender's buffer.
inline constexpr std::uint64_t one_sided = 1 << 1;       ///< Puts and gets are the provider's own.
inline constexpr std::uint64_t device_atomics = 1 << 2;  ///< So may atomics be.
inline constexpr std::uint64_t idle_counts = 1 << 3;     ///< See `LossDetector`.
inline constexpr std::uint64_t clear_data = 1 << 4;      ///< A socket that a provider takes is not encrypted.
inline constexpr std::uint64_t rails = 1 << 5;           ///< There is a `Bond`, which may take several ports.
inline constexpr std::uint64_t lanes = 1 << 6;           ///< There is a `Bond`, for several lanes on the first port.
}  // namespace feature

/// What each side tells the other in the handshake about its end of a channel.
struct Terms {
  std::uint64_t features;
  std::uint32_t max_message;
  std::uint32_t slots;
  std::uint32_t budget;
  std::uint32_t token;         ///< Marks the keys that this side makes for this connection.
  std::uint32_t max_transfer;  ///< A device may refuse a longer one as its target, too.
  std::uint32_t emulated;
  std::uint64_t offers;  ///< How many of the peer's may be unanswered.
};
static_assert(sizeof(Terms) == 40);

}  // namespace heddle::detail
