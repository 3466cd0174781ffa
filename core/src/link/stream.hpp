#pragma once

#include "link/credits.hpp"
#include "link/lane.hpp"
#include "link/watcher.hpp"

namespace heddle::detail {

/// The messages that go to one peer: in order, numbered, and paid for with credits.
///
/// A message has a kind, a word whose meaning depends on that, and a body. `cost` is in byte credits, which only
/// messages that the peer may have to keep spend.
class Stream {
 public:
  explicit Stream(Lane& lane) noexcept : lane_(lane) {}

  /// `max_inject` counts the header.
  void open(const Credits& agreed, std::size_t max_inject) noexcept {
    credits = agreed;
    max_inject_ = max_inject;
  }
  /// It must live until the channel stops. It does not hear of injected messages.
  void report_sends_to(LinkWatcher& watcher) noexcept { watcher_ = &watcher; }

  /// Injects a body of one or two parts, which must be short enough. False if there is no credit or no room.
  template <class... Parts>
  [[nodiscard, gnu::always_inline]] bool inject(wire::Kind kind, std::uint64_t word, std::size_t cost,
                                                Parts... body) noexcept {
    if (!credits.can_spend(cost) || !lane_.inject({credits.stamp(kind), word}, body...)) [[unlikely]]
      return false;
    credits.spend(cost);
    return true;
  }

  /// Sends a copy of `body`, from a staging buffer. Unless it is null, `waiter` does not end before that is done.
  [[gnu::always_inline]] Posting send_staged(wire::Kind kind, std::uint64_t word, const Body& body, Request* waiter,
                                             std::size_t cost) noexcept {
    Staged* buffer = lane_.take_staging();
    if (!buffer) [[unlikely]]
      return lane_.staging_shortage();
    const heddle_header header{credits.stamp(kind), word};
    std::memcpy(buffer->data, &header, sizeof header);
    body.copy_to(buffer->data + sizeof header);
    const Posting result =
        lane_.post_staged(lane_.calls().send, *buffer, {.length = sizeof header + body.size()}, waiter);
    if (result == Posting::posted) credits.spend(cost);
    return result;
  }

  /// Sends a copy of `body`, of any size. If that needs more of our progress, `waiter` does not end before it is done.
  [[gnu::always_inline]] Posting send(wire::Kind kind, std::uint64_t word, const Body& body, Request* waiter = nullptr,
                                      std::size_t cost = 0) noexcept {
    if (!credits.can_spend(cost)) return Posting::wait;
    if (!body.is_contiguous() || !body.prefix().empty() || wire::header_size + body.size() > max_inject_)
      return send_in_parts(kind, word, Body(body), waiter, cost);  // a copy, so that only this branch builds one
    return inject(kind, word, cost, body.rest()) ? Posting::posted : Posting::retry;
  }

  /// Likewise, but the next `size` bytes of the request follow `prefix` straight from the caller's buffer.
  Posting send_with_tail(wire::Kind kind, std::uint64_t word, Bytes prefix, Request& request, std::size_t size,
                         std::size_t cost) noexcept;

  /// Sends a message with no body.
  [[gnu::always_inline]] Posting send_bare(wire::Kind kind, std::uint64_t word) noexcept {
    const Posting result = send(kind, word, {});
    if (wire::is_dispensable(kind) && result == Posting::posted) note_dispensable();
    return result;
  }

  /// Sends a get, an atomic or a flush. `note_answer` must follow when the peer has answered.
  Posting ask(wire::Kind kind, std::uint64_t word, Bytes body) noexcept;
  void note_answer() noexcept { questions_ -= questions_ != 0 ? 1 : 0; }

  /// Sends a message that only returns credits.
  Posting return_credits() noexcept;

  /// No caller loses anything if the message that was just sent never arrives.
  void note_dispensable() noexcept {
    if (std::exchange(dispensable_end_, credits.sent()) != credits.sent() - 1) dispensable_start_ = credits.sent() - 1;
  }
  /// How many have been sent, up to the last that is not dispensable.
  [[nodiscard]] std::uint64_t essential_count() const noexcept {
    return dispensable_end_ == credits.sent() ? dispensable_start_ : credits.sent();
  }

  Credits credits;

 private:
  Posting send_in_parts(wire::Kind kind, std::uint64_t word, const Body& body, Request* waiter,
                        std::size_t cost) noexcept;

  void report_send() const noexcept {
    if (watcher_) watcher_->on_send();
  }

  Lane& lane_;
  LinkWatcher* watcher_ = nullptr;
  std::size_t max_inject_ = 0;
  unsigned questions_ = 0;
  std::uint64_t dispensable_start_ = 0;  ///< Of their latest run.
  std::uint64_t dispensable_end_ = 0;
};

}  // namespace heddle::detail
