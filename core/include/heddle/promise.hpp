#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

#include "heddle/export.hpp"
#include "heddle/operation.hpp"
#include "heddle/worker.hpp"

namespace heddle {

namespace detail {

class Promises;

/// The part of a `Promise` that does not depend on its result.
class PromiseBase {
 public:
  PromiseBase(const PromiseBase&) = delete;
  PromiseBase& operator=(const PromiseBase&) = delete;

  /// Whether its operation has begun, and not ended.
  [[nodiscard]] bool is_pending() const noexcept { return request_ != nullptr; }
  /// Whether it is pending, and nobody will hear how it ends.
  [[nodiscard]] bool is_detached() const noexcept {
    return request_ != nullptr && head_of(request_).owner == Owner::detached;
  }

 protected:
  PromiseBase() noexcept = default;
  ~PromiseBase() {
    if (request_) end(Status(Code::cancelled));
  }

  /// The operation has been cancelled, or has timed out: end it with `why`, now or once its buffers are safe, or let it
  /// finish. A cancel calls this directly, and a timeout like a callback. It is called at most once for an operation.
  virtual void on_cancel(const Status& why) noexcept { end(why); }
  /// Its handle or its worker is being destroyed, or `Canceller::reclaim` was called. The operation has just ended as
  /// cancelled, and its buffers must be safe when this returns. It may destroy the promise.
  virtual void on_abandon() noexcept {}

  HEDDLE_API HEDDLE_HOT Ticket start(Engine& engine, std::chrono::nanoseconds timeout) noexcept;
  HEDDLE_API HEDDLE_HOT void end() noexcept;
  HEDDLE_API void end(Status status) noexcept;
  /// The result that has been put in `storage_` has a destructor.
  HEDDLE_API void set_destructor(void (*destroy)(void* result) noexcept) noexcept;

  Request* request_ = nullptr;
  void* storage_ = nullptr;

 private:
  friend class Promises;
};

}  // namespace detail

/// The other end of an operation that your own code ends. It lets a layer on top of Heddle return an `Operation`, with
/// all that one has: waits, callbacks, `co_await`, a timeout and `cancel`. Used on its worker's thread.
///
/// Derive from it, and override `on_cancel` and `on_abandon`, if the operation has work to stop or buffers to give
/// back. It allocates nothing, and may be used again once its operation has ended. Destroying it cancels that.
template <class T = void>
class Promise : public detail::PromiseBase {
 public:
  virtual ~Promise() = default;

  /// It must not be pending. If memory has run out, the operation has already failed, and it is not pending afterwards.
  Operation<T> begin(Worker& worker, const Options& options = {}) noexcept {
    return Operation<T>(start(*worker.engine_, options.timeout));
  }

  // These end the operation, and do nothing unless it is pending. Its callback runs later, not within the call. The
  // result is made from the arguments, without throwing.

  template <class... Arguments>
  void succeed(Arguments&&... result) noexcept {
    if (!request_) return;
    if constexpr (!std::is_void_v<T>) store(std::forward<Arguments>(result)...);
    end();
  }
  template <class... Arguments>
  void fail(Status status, Arguments&&... result) noexcept {
    if (!request_) return;
    if constexpr (sizeof...(result) != 0) store(std::forward<Arguments>(result)...);
    end(std::move(status));
  }

 protected:
  /// A quicker `succeed`, while it is pending. `fill` is given a default result where the operation keeps it, and must
  /// leave it owning nothing, since it is never destroyed.
  template <class Fill>
  void succeed_in_place(Fill fill) noexcept {
    fill(*static_cast<T*>(detail::head_of(request_).result = ::new (storage_) T));
    end();
  }

 private:
  template <class... Arguments>
  void store(Arguments&&... result) noexcept {
    static_assert(sizeof(T) <= detail::result_capacity && alignof(T) <= alignof(void*), "hold it by a pointer");
    detail::head_of(request_).result = ::new (storage_) T(std::forward<Arguments>(result)...);
    if constexpr (!std::is_trivially_destructible_v<T>)
      set_destructor([](void* stored) noexcept { std::destroy_at(static_cast<T*>(stored)); });
  }
};

}  // namespace heddle
