#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <memory>

#include "base/counted.hpp"
#include "common/descriptor.hpp"
#include "heddle/mailbox.hpp"

namespace heddle::detail {

/// What a `Mailbox` is: a ring of jobs, and the descriptor that wakes their worker.
class Inbox {
 public:
  /// Throws `Error`.
  Inbox(Counted& worker, std::size_t capacity);
  ~Inbox();

  // From any thread.

  /// Null for an empty handle.
  static Inbox* of(const Mailbox& mailbox) noexcept { return mailbox.inbox_.get(); }
  /// For a job to use. It may be gone.
  [[nodiscard]] Counted* worker() const noexcept { return worker_; }

  /// Listeners hold a copy for each connection that they have assigned to the worker, until it has accepted that.
  const std::shared_ptr<const void> places = std::make_shared<char>();

  Status reserve() noexcept;
  void deliver(const Job& job) noexcept;
  /// Makes the descriptor readable if the worker may be asleep.
  [[gnu::noinline]] void wake() noexcept;
  void ring() const noexcept;

  // From the worker's.

  /// May be wrong for a moment after a `deliver`, but never before a sleep.
  [[nodiscard]] std::size_t waiting() const noexcept {
    return static_cast<std::size_t>(std::max<std::ptrdiff_t>(waiting_.load(std::memory_order_relaxed), 0));
  }
  [[nodiscard]] bool has_waiting() const noexcept { return waiting_.load(std::memory_order_relaxed) > 0; }
  bool take(Job& job) noexcept;
  /// From now on `wake` rings. Returns whether no job came first.
  bool fall_asleep() noexcept;
  void note_awake() noexcept { is_asleep_ = false; }
  /// Drops all jobs, and refuses later ones.
  void close() noexcept;

  [[nodiscard]] int descriptor() const noexcept { return bell_.get(); }

 private:
  struct Ring;

  Counted* const worker_;
  const std::size_t capacity_;
  const std::unique_ptr<Ring> ring_;
  const Descriptor bell_;
  std::atomic<std::size_t> reserved_ = 0;
  std::atomic<std::ptrdiff_t> waiting_ = 0;  ///< Counted after the push, so a quick `take` can make it negative.
  std::atomic<bool> is_asleep_ = false;
  std::atomic<bool> is_closed_ = false;
};

}  // namespace heddle::detail
