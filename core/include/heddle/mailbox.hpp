#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

#include "heddle/export.hpp"
#include "heddle/status.hpp"

namespace heddle {

namespace detail {
class Inbox;

/// A callable, or a pointer to one, as plain bytes.
struct Job {
  static constexpr std::size_t capacity = 48;

  /// Calls it if `run` is set, and then destroys it.
  void (*finish)(void* storage, bool run);
  alignas(void*) std::byte storage[capacity];
};
}  // namespace detail

/// The way to a worker from other threads, from `Worker::mailbox`. Thread-safe and lock-free. Copies share it, and it
/// may outlive the worker.
class HEDDLE_API Mailbox {
 public:
  Mailbox() noexcept = default;

  /// Has `job()` called on the worker's thread, like a callback, and wakes the worker if it sleeps. Jobs from one
  /// thread run in order. Those that still wait when the worker is destroyed are dropped without being called.
  ///
  /// Fails with `Code::full` while `worker.mailbox` jobs wait, with `Code::cancelled` once the worker is gone, and
  /// with `Code::out_of_resources`. A job that is refused has not been moved from. A trivially copyable job of up to 48
  /// bytes allocates nothing.
  template <class Callable>
  [[nodiscard]] Status post(Callable&& job) const {
    using Stored = std::decay_t<Callable>;
    detail::Job packed{};
    if (Status refusal = reserve(); !refusal.ok()) return refusal;
    try {
      if constexpr (std::is_trivially_copyable_v<Stored> && sizeof(Stored) <= detail::Job::capacity &&
                    alignof(Stored) <= alignof(void*)) {
        ::new (packed.storage) Stored(job);
        packed.finish = [](void* storage, bool run) {
          if (run) (*std::launder(static_cast<Stored*>(storage)))();
        };
      } else {
        ::new (packed.storage) Stored*(new Stored(std::forward<Callable>(job)));
        packed.finish = [](void* storage, bool run) {
          const std::unique_ptr<Stored> boxed(*std::launder(static_cast<Stored**>(storage)));
          if (run) (*boxed)();
        };
      }
    } catch (const std::bad_alloc&) {
      deliver({.finish = [](void*, bool) {}});
      return Status(Code::out_of_resources);
    } catch (...) {
      deliver({.finish = [](void*, bool) {}});
      throw;
    }
    deliver(packed);
    return {};
  }

 private:
  friend class Worker;
  friend class detail::Inbox;
  /// Each success must be followed by one `deliver`.
  [[nodiscard]] Status reserve() const noexcept;
  void deliver(const detail::Job& job) const noexcept;

  std::shared_ptr<detail::Inbox> inbox_;
};

}  // namespace heddle
