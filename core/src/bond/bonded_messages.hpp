#pragma once

#include <functional>
#include <map>

#include "bond/kept_messages.hpp"
#include "bond/lane_set.hpp"

namespace heddle::detail {

/// The stream of messages on a bond: each arrives once and in order, whichever lanes are lost.
///
/// A message is kept until the peer has confirmed it, which the slot credits in its own messages do for nothing.
/// Messages take the main lane. But over sockets they also carry puts and gets, so there the long ones take any lane,
/// and the receiver holds back those that come early.
///
/// What throws does so if memory runs out.
class BondedMessages {
 public:
  explicit BondedMessages(LaneSet& lanes) noexcept;

  // The main lane must be open. False if there is no room.

  bool inject(heddle_header header, Bytes first, Bytes second, std::uint32_t flags);
  bool send(const heddle_work& work);

  /// It has at least a header.
  void on_message(BondedLane& lane, Bytes message);
  /// The peer says that so many have arrived.
  void on_confirmed(std::uint64_t count) noexcept;

  /// What the lane may not have delivered is to be sent again.
  void on_lost(const BondedLane& lane) noexcept;
  /// Sends those again. `before` is first called with each one's number, and may refuse. Returns whether all have gone.
  bool resend(BondedLane& main, const std::function<bool(std::uint64_t)>& before);

  [[nodiscard]] std::uint64_t sent() const noexcept { return sent_; }
  [[nodiscard]] std::uint64_t confirmed() const noexcept { return confirmed_; }
  void shrink() noexcept { kept_.shrink(); }

 private:
  void note_sent(BondedLane& lane, KeptMessages::Record* record) noexcept;
  void note_load(BondedLane& lane, std::size_t length) noexcept;
  BondedLane& lane_for(wire::Kind kind, std::size_t length) noexcept;
  void count_arrival(BondedLane& lane, Bytes message) noexcept;
  void hold_early(std::uint16_t ahead, Bytes message);

  LaneSet& lanes_;
  const bool is_striped_;
  KeptMessages kept_;
  std::uint64_t sent_ = 0;
  std::uint64_t confirmed_ = 0;
  std::uint64_t credited_ = 0;  ///< Slots that the peer's messages have returned.
  std::uint64_t confirmed_at_loss_ = 0;
  unsigned losses_ = 0;  ///< Of the oldest that is kept.
  std::size_t untold_bytes_ = 0;
  std::map<std::uint64_t, std::vector<std::byte>> early_;  ///< By number.
  std::size_t early_bytes_ = 0;
};

}  // namespace heddle::detail
