#pragma once

#include "bond/bonded_messages.hpp"

namespace heddle::detail {

/// The writes, reads, atomics and flushes of a bond: which lane each takes, and what becomes of it if that is lost.
///
/// A short write or a flush keeps its place among the messages. A large transfer is cut into slices, which take
/// whichever lane will be done with them soonest. Such a write ends only when a flush has shown it to have landed, so
/// the core holds back whatever must follow it.
///
/// What throws does so if memory runs out.
class BondedWork {
 public:
  BondedWork(LaneSet& lanes, const BondedMessages& messages) noexcept : lanes_(lanes), messages_(messages) {}

  // The main lane must be open. False if there is no room.

  bool inject_write(Bytes data, std::uint64_t address, std::uint64_t key, std::uint32_t flags);
  bool transfer(const heddle_work& work, bool writes);
  bool flush(Work& context);
  bool atomic(const heddle_work& work, heddle_atomic_kind kind, std::uint64_t operand, std::uint64_t expected);

  void on_completed(BondedLane& lane, Slice& slice) noexcept;
  void on_returned(Slice& slice) noexcept;
  /// The lane has stopped at both ends.
  void on_lost(BondedLane& lane) noexcept;
  /// Posts again what came before the message with this number. Returns whether all that has gone.
  bool repost(std::uint64_t position);
  /// Returns whether some is left to do.
  bool pump();
  [[nodiscard]] bool is_waiting() const noexcept { return !loose_.empty() || !atomics_.empty(); }

  /// The core's registrations are no longer known to be those of the main lane's rail.
  void distrust_registrations() noexcept { trusts_registrations_ = false; }
  /// The bond has been disconnected: gives back all that no provider has, or with `all`, that too.
  void give_up(bool all = false) noexcept;

 private:
  BondJob& begin_job(const heddle_work& work);
  Slice& add_slice(BondJob* job, Slice::Kind kind, MutableBytes memory = {}, std::uint64_t address = 0,
                   std::uint64_t key = 0);
  void stripe(BondJob& job, const heddle_work& work, bool writes);
  void pump_accepted() noexcept;
  bool post_or_drop(Slice& slice, std::uint32_t flags);
  bool post(Slice& slice, BondedLane& lane, std::uint32_t flags = 0);
  [[nodiscard]] bool may_take(const Slice& slice, const BondedLane& lane) const noexcept;
  bool post_loose(Slice& slice);
  bool post_atomic(Slice& slice);
  bool post_flush(BondedLane& lane);
  const BondJob::Cover& cover(Slice& slice, Rail& rail);
  void finish(Slice& slice, std::uint32_t event = HEDDLE_EVENT_COMPLETED, std::uint32_t detail = 0) noexcept;
  void free_job(BondJob& job) noexcept;

  LaneSet& lanes_;
  const BondedMessages& messages_;
  Slices ordered_;  ///< To be posted again, in order.
  Slices loose_;    ///< For any lane.
  Slices atomics_;  ///< For a lane that ends at their region's card.
  std::size_t injected_ = 0;
  std::uint64_t writes_posted_ = 0;  ///< Those that are ordered.
  std::uint64_t writes_ended_ = 0;
  bool trusts_registrations_ = true;
  Clock::time_point refused_since_;
  Clock::time_point unreachable_since_;
};

}  // namespace heddle::detail
