#pragma once

#include <cstdint>

#include "base/list.hpp"
#include "heddle/status.hpp"

namespace heddle::detail {

/// One endpoint's record of failed operations, which decides how its flushes, its close and its messages marked
/// `after_prior` end. It posts nothing itself.
///
/// A failure is forgotten only when a caller has been told of it. Its own handle or callback can do that. If the handle
/// is detached or destroyed unread, the failure is *lost*: then each later flush fails, until a caller has read the
/// status of one.
class Fence {
 public:
  enum class Kind : std::uint8_t { message, transfer, flush };

  /// What the fence keeps in an operation. It is known to the fence from a `hold` or `begin_flush`, until `report`,
  /// `abandon`, or the end of a flush that has nothing to say.
  class Entry : public Hook<Entry> {
    friend class Fence;
    Fence* fence_ = nullptr;
    std::uint64_t order_ = 0;
    Status failure_;  ///< Its own; or, in a pending flush, one that was lost since the flush before.
    Kind kind_ = Kind::message;
  };

  Fence() noexcept = default;
  Fence(const Fence&) = delete;
  Fence& operator=(const Fence&) = delete;
  ~Fence();

  /// The place of a new operation among all that go out on the endpoint.
  std::uint64_t next_order() noexcept { return ++last_order_; }
  [[nodiscard]] std::uint64_t last_order() const noexcept { return last_order_; }

  /// Why a new message marked `after_prior` is refused, if it is.
  [[nodiscard]] Status refusal() const noexcept;
  /// A transfer has failed. Returns how the `after_prior` messages end that were already queued behind it.
  Status fail_dependents(std::uint64_t order, const Status& why) noexcept;

  /// An operation has failed, and its handle or callback may yet say so.
  void hold(Entry& operation, Kind kind, std::uint64_t order, const Status& why) noexcept;
  /// An operation has failed, and nothing is left to say so.
  void lose(Kind kind, std::uint64_t order, const Status& why) noexcept;
  /// A callback is due, and will be given the operation's status. What a flush holds back waits for its `report`.
  static void expect_report(Entry& operation) noexcept;
  /// A caller has been given the operation's status.
  static void report(Entry& operation) noexcept;
  /// No caller can read the operation's status any more.
  static void abandon(Entry& operation) noexcept;

  void begin_flush(Entry& flush, std::uint64_t order) noexcept;
  /// All that came before the flush has ended. Returns its status.
  Status end_flush(Entry& flush) noexcept;
  /// The flush has timed out, been cancelled, or failed with its connection.
  void withdraw_flush(Entry& flush) noexcept;

  /// A failed `close` or `closed()` tells of every loss, as a flush does of those before it.
  void hold_ending(Entry& ending) noexcept;

  /// A lost failure before a flush that has ended, unless a caller has been told.
  [[nodiscard]] const Status& lost() const noexcept { return due_; }
  /// Any failure of which no caller has been told.
  [[nodiscard]] Status unreported() const noexcept;

 private:
  using Entries = List<Entry, Entry>;

  static void forget(Entry& operation) noexcept;
  void leave_for_next_flush(std::uint64_t order, const Status& loss) noexcept;

  Entries pending_flushes_;  ///< Oldest first.
  Entries failed_flushes_;
  Entries held_transfers_;
  Entries held_messages_;

  Status failed_transfer_;  ///< Since the last flush was posted.
  Status lost_transfer_;
  Status due_;   ///< Lost, and before a flush that has ended.
  Status tail_;  ///< Lost, and after every pending flush.

  std::uint64_t last_order_ = 0;
  std::uint64_t last_posted_flush_ = 0;
  std::uint64_t last_ended_flush_ = 0;
  // Only the status of a flush with at least this order tells of all that the member stands for.
  std::uint64_t lost_transfer_until_ = 0;
  std::uint64_t due_until_ = 0;
};

}  // namespace heddle::detail
