#pragma once

#include "link/link.hpp"

namespace heddle::detail {

/// Holds one connection's `after_prior` messages back until the transfers before them have landed, and fails them if
/// one of those fails. What a failure means for later messages and flushes is the fence's to say.
class Ordering {
 public:
  explicit Ordering(Link& link) noexcept : link_(link) {}

  void add_transfer(Request& transfer) noexcept { unlanded_.push_back(transfer); }
  void add_piece(Request& piece, Request& batch) noexcept { unlanded_.insert(unlanded_.iterator_to(batch), piece); }

  /// Oldest first.
  [[nodiscard]] const List<Request, Unlanded>& unlanded() const noexcept { return unlanded_; }

  void add_dependent(Request& message) noexcept {
    message.after_prior = true;
    dependents_.push_back(message);
  }

  bool must_wait(Request& message) noexcept {
    message_waits_ = !unlanded_.empty() && unlanded_.front().order < message.order;
    if (unlanded_.empty()) last_ordered_ = {link_.meter.put.count.get(), link_.credits().sent()};
    if (!message_waits_) leave<Dependent>(message);
    return message_waits_;
  }

  void begin_flush(Request& flush) noexcept {
    fence.begin_flush(flush.fence_entry, flush.order);
    last_flush_ = {link_.meter.put.count.get(), flush.order};
  }
  /// Whether the provider has carried a put that no flush has confirmed, and no `after_prior` message follows.
  [[nodiscard]] bool has_unconfirmed_puts() const noexcept {
    const std::uint64_t puts = link_.meter.put.count.get();
    const bool message_follows = puts == last_ordered_.puts && link_.stream.essential_count() > last_ordered_.place;
    return link_.info.one_sided && puts != flushed_puts_ && !message_follows;
  }

  /// A GPU is shown what has been written when its worker gets a message. So the flush that covers such a transfer has
  /// to ask that worker, whatever the provider could do.
  void note_device_write(const Request& transfer) noexcept { last_device_write_ = transfer.order; }
  [[nodiscard]] bool has_unshown_writes() const noexcept { return last_device_write_ != 0; }
  void note_asked(const Request& flush) noexcept {
    if (last_device_write_ < flush.order) last_device_write_ = 0;
    if (flush.order == last_flush_.place) last_asked_ = {last_flush_.puts, link_.credits().sent()};
  }
  /// If a flush has gone as a message after the last put, the count of messages up to it. Otherwise 0.
  [[nodiscard]] std::uint64_t flush_after_puts() const noexcept {
    return last_asked_.puts == link_.meter.put.count.get() ? last_asked_.place : 0;
  }

  /// A message that is posted from now on cannot overtake the transfer.
  void note_landed(Request& transfer) noexcept {
    leave<Unlanded>(transfer);
    if (!message_waits_) [[likely]]
      return;
    message_waits_ = false;
    link_.outbox.note_unblocked();
  }

  /// Before `note_end`, for a flush or a request that has failed.
  void tell_fence(Request& request) noexcept;
  /// An outgoing request is about to end.
  void note_end(Request& request) noexcept {
    if (is_in<Unlanded>(request)) note_landed(request);
  }

  /// The transfer with this place in the order has failed, and the connection has not.
  void fail_dependents(std::uint64_t order, const Status& why) noexcept;

  Fence fence;

 private:
  /// How many puts came before a flush or an `after_prior` message.
  struct Mark {
    std::uint64_t puts = 0;
    std::uint64_t place = 0;
  };

  Link& link_;
  List<Request, Unlanded> unlanded_;
  List<Request, Dependent> dependents_;  ///< Oldest first. Each leaves when it fails, or may go.
  bool message_waits_ = false;
  Mark last_flush_;    ///< Its place is its order.
  Mark last_ordered_;  ///< Its place is the count of messages before it.
  Mark last_asked_;    ///< Its place is the count of messages with it.
  std::uint64_t flushed_puts_ = 0;
  std::uint64_t last_device_write_ = 0;  ///< Its order.
};

}  // namespace heddle::detail
