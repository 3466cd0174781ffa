#pragma once

#include <list>

#include "bond/lane_set.hpp"

namespace heddle::detail {

/// The notes of a bond that must arrive whichever lanes are lost. Each is numbered, and kept until the peer has
/// confirmed it. They take the control socket, and once there is trouble every open lane too. Until then they would
/// only use up the receive slots of a peer that does not poll.
///
/// What throws does so if memory runs out.
class SharedNotes {
 public:
  explicit SharedNotes(LaneSet& lanes) noexcept : lanes_(lanes) {}

  void tell(wire::Shared::Kind kind, std::uint32_t lane) { send({.kind = kind, .lane = lane}, {}); }
  /// The peer reads the frame only once `position` messages have arrived.
  void tell_frame(Bytes frame, std::uint64_t position) {
    send({.position = position, .kind = wire::Shared::frame}, frame);
  }
  /// From now on they take the lanes too.
  void spread();
  void on_opened(BondedLane& lane);

  /// Gives it back if it is new, and no frame.
  std::optional<wire::Shared> on_note(Bytes body);
  [[nodiscard]] bool has_frames() const noexcept { return !frames_.empty(); }
  /// Reports those whose messages have arrived, or all if no more will.
  void deliver_frames(bool are_last_words = false);

 private:
  struct Frame {
    std::uint64_t position;
    std::vector<std::byte> bytes;
  };

  void send(wire::Shared head, Bytes frame);

  LaneSet& lanes_;
  std::list<std::vector<std::byte>> unconfirmed_;  ///< Each has a header, for the control socket.
  std::list<Frame> frames_;
  bool is_spread_ = false;
  std::uint64_t sent_ = 0;
  std::uint64_t received_ = 0;
  std::uint64_t told_received_ = 0;
};

}  // namespace heddle::detail
