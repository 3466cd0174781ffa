#pragma once

#include <chrono>
#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

#include "heddle/export.hpp"
#include "heddle/status.hpp"

namespace heddle {

namespace detail {
class Completions;
struct Request;

/// An operation without its result type. With no request it has succeeded, or, with no home either, is empty.
struct Ticket {
  Request* request = nullptr;
  Completions* const* home = nullptr;  ///< Valid for ever. Points to null once the worker is gone.
};

/// Runs the callable that lives in `storage`, if there is a status, and then destroys it.
using Thunk = void (*)(void* storage, const Status* status, void* result);
inline constexpr std::size_t callback_capacity = 48;
inline constexpr std::size_t result_capacity = 64;

/// A suspended coroutine. `request` is null once it has been resumed, or never will be.
struct Resumption {
  Request* request = nullptr;
  void (*resume)(void* frame);
  void* frame;
};

/// Who learns that a request has ended.
enum class Owner : std::uint8_t { handle, awaiter, callback, detached, core, parent };

/// How every `Request` starts, so that a handle can read it, and attach a callback, without a call.
struct RequestHead {
  enum class State : std::uint8_t { pending, succeeded, failed };

  alignas(std::max_align_t) std::byte callable[callback_capacity]{};
  union {
    Thunk thunk = nullptr;
    Resumption* coroutine;
  };
  void* result = nullptr;  ///< Null if there is none, or none yet.
  std::uint64_t id = 0;    ///< Its place in the pool, and how often that place has been used. Peers name it by this.
  State state = State::failed;
  Owner owner = Owner::handle;
};

// NOLINTNEXTLINE(clang-analyzer-core.uninitialized.UndefReturn): it misreads every co_await
inline RequestHead& head_of(Request* request) noexcept { return *reinterpret_cast<RequestHead*>(request); }
inline bool has_ended(Request* request) noexcept { return head_of(request).state != RequestHead::State::pending; }

/// Whether it is pending, and nothing but its handle waits for it.
inline bool is_unclaimed(Request* request) noexcept {
  return !has_ended(request) && head_of(request).owner == Owner::handle;
}

/// Gives an unclaimed request to a callback, and returns where its callable goes.
inline void* claim(Request* request, Thunk thunk) noexcept {
  head_of(request).thunk = thunk;
  head_of(request).owner = Owner::callback;
  return head_of(request).callable;
}

/// Here and in `wait`, null stands for an empty handle.
[[gnu::cold]] HEDDLE_API Status status_of(const Request* request) noexcept;
HEDDLE_API Status wait(Request* request, std::chrono::nanoseconds limit) noexcept;
HEDDLE_API void cancel(Request* request) noexcept;
HEDDLE_API bool withdraw(Request* request) noexcept;
/// Cancels a pending request, and waits until its buffer is safe.
HEDDLE_API void reclaim(Request* request) noexcept;
HEDDLE_API void detach(Request* request) noexcept;
HEDDLE_API HEDDLE_HOT void abandon(Request* request) noexcept;
/// Readies any ticket for a callback, and returns its request, which may be new. Null if the worker is gone.
HEDDLE_API Request* request_for_callback(Ticket ticket);
/// After that, once the callable is in place.
HEDDLE_API void set_callback(Request* request, Thunk thunk) noexcept;
/// Queues a callback for an operation with no request, and returns where its callable goes. Null if it has done
/// nothing.
HEDDLE_API HEDDLE_HOT void* queue_success(Completions* const* home, Thunk thunk) noexcept;
/// Gives an awaited request back to its handle, so that its coroutine is not resumed.
HEDDLE_API void forget_awaiter(Request* request) noexcept;

/// Moves `callback` into the ticket's request, and empties the ticket. False if the worker is gone. Throws `Error`.
template <class Callback>
HEDDLE_INLINE bool attach_callback(Ticket& ticket, Callback& callback, Thunk thunk) {
  if (!ticket.request || !is_unclaimed(ticket.request)) {
    if constexpr (std::is_nothrow_move_constructible_v<Callback>) {
      if (void* storage = ticket.request ? nullptr : queue_success(ticket.home, thunk)) {
        ::new (storage) Callback(std::move(callback));
        ticket = {};
        return true;
      }
    }
    Request* const ready = request_for_callback(ticket);
    if (!ready) return false;
    ticket.request = ready;
    ::new (head_of(ready).callable) Callback(std::move(callback));
    set_callback(std::exchange(ticket, {}).request, thunk);
    return true;
  }
  ::new (head_of(ticket.request).callable) Callback(std::move(callback));
  claim(std::exchange(ticket, {}).request, thunk);
  return true;
}

}  // namespace detail

/// The way to cancel an operation whose handle has gone to a callback, a coroutine or `detach`. A plain value that owns
/// nothing: once the operation has ended, or its worker is gone, its calls do nothing. Used on the worker's thread.
class Canceller {
 public:
  Canceller() noexcept = default;
  explicit Canceller(detail::Ticket ticket) noexcept
      : ticket_(ticket), id_(ticket.request ? detail::head_of(ticket.request).id : 0) {}

  /// Whether the operation has yet to end. Its callback may still be due afterwards.
  [[nodiscard]] bool is_pending() const noexcept {
    return ticket_.request && *ticket_.home && detail::head_of(ticket_.request).id == id_ &&
           !detail::has_ended(ticket_.request);
  }
  /// See `Operation::cancel`. The callback still runs, and is told how the operation ended.
  void cancel() const noexcept {
    if (is_pending()) detail::cancel(ticket_.request);
  }
  /// See `Operation::withdraw`.
  bool withdraw() const noexcept {  // NOLINT(modernize-use-nodiscard): the callback is told too
    return is_pending() && detail::withdraw(ticket_.request);
  }
  /// Like `cancel`, and then waits until the buffer is safe, as destroying the handle would. It runs no callback
  /// meanwhile.
  void reclaim() const noexcept {
    if (is_pending()) detail::reclaim(ticket_.request);
  }

 private:
  detail::Ticket ticket_;
  std::uint64_t id_ = 0;
};

/// The handle of something that was posted, yielding a `T`. It ends exactly once, and then its buffer is the caller's
/// again. Used on its worker's thread. It may outlive its worker, whose destruction ends it.
///
/// Destroying the handle of an operation that has not ended cancels it. If the device or the peer holds its buffer,
/// the destructor waits until they have let go. Use `detach` or `then` to let it run.
///
/// A result that cannot be copied, such as a `Message`, is moved out by the first call that yields it.
template <class T = void>
class [[nodiscard]] Operation {
 public:
  /// An empty handle, like one that was moved from. It is ready, with `Code::invalid_argument`.
  Operation() noexcept = default;
  explicit Operation(detail::Ticket ticket) noexcept : ticket_{ticket.request, ticket.home} {}
  Operation(Operation&& other) noexcept : ticket_(std::exchange(other.ticket_, {})) {}
  Operation& operator=(Operation&& other) noexcept {
    const Operation old(std::exchange(ticket_, std::exchange(other.ticket_, {})));
    return *this;
  }
  ~Operation() {
    if (ticket_.request) detail::abandon(ticket_.request);
  }

  /// Whether it has ended. Makes no progress.
  [[nodiscard]] bool ready() const noexcept { return !ticket_.request || detail::has_ended(ticket_.request); }

  /// How it ended, or `Code::pending`. Makes no progress.
  [[nodiscard]] Status status() const noexcept {
    if (has_succeeded()) [[likely]]
      return {};
    return detail::status_of(ticket_.request);
  }

  /// Drives the worker until the operation ends, spinning briefly and then sleeping. Inside a callback it gives
  /// `Code::would_deadlock` instead.
  Status wait() noexcept { return wait_for(std::chrono::nanoseconds::max()); }

  /// Like `wait`, but gives `Code::pending` after `limit`. It cancels nothing.
  Status wait_for(std::chrono::nanoseconds limit) noexcept {
    return has_succeeded() ? Status{} : detail::wait(ticket_.request, limit);
  }

  /// Waits, and returns the result or throws `Error`.
  HEDDLE_INLINE T get() {
    if (!has_succeeded()) [[unlikely]]
      wait_or_throw();
    if constexpr (!std::is_void_v<T>) return result();
  }

  /// The result so far, whatever the status: a truncated receive has one too. Default-constructed if there is none.
  [[nodiscard]] T result() const noexcept
    requires(!std::is_void_v<T>)
  {
    return copy_result(ticket_.request ? detail::head_of(ticket_.request).result : nullptr);
  }

  /// Ends the operation with `Code::cancelled`: at once if it has not started, and otherwise when the device and the
  /// peer have let go of its buffer. Part of a transfer may have been made by then. One that is nearly done succeeds
  /// instead. Other operations carry on, unless the peer stays silent for `peer.grace`.
  void cancel() noexcept {
    if (ticket_.request) detail::cancel(ticket_.request);
  }
  /// Cancels the operation only if it has not started, so that nothing is left half done. Returns whether it did.
  bool withdraw() noexcept { return ticket_.request && detail::withdraw(ticket_.request); }
  /// Take it before `then` or `detach`, to cancel the operation afterwards.
  [[nodiscard]] Canceller canceller() const noexcept { return Canceller(ticket_); }

  /// Lets it run on without a handle. Failure is logged, and that of a send or transfer fails the next flush or
  /// close. The buffer of a send, put or get must stay valid until a later flush or close has succeeded, or the
  /// endpoint's `closed()` has ended. For a receive, use `then`.
  void detach() noexcept {
    if (auto* request = std::exchange(ticket_, {}).request) detail::detach(request);
  }

  /// Gives up the handle, and calls `callback(status)` or `callback(status, result)` once the operation has ended: on
  /// the worker's thread, inside a later progress or wait. If the worker is destroyed first, the
  /// callback is dropped without being called. An exception that leaves the callback is logged. A callable of up to
  /// 48 bytes allocates nothing. Throws `Error` on an empty handle.
  template <class Callback>
  void then(Callback callback) {
    if constexpr (sizeof(Callback) > detail::callback_capacity || alignof(Callback) > alignof(std::max_align_t)) {
      std::unique_ptr<Callback> boxed(new (std::nothrow) Callback(std::move(callback)));
      if (!boxed) throw Error(Status(Code::out_of_resources));
      then([boxed = std::move(boxed)](auto&&... arguments) {
        (*boxed)(std::forward<decltype(arguments)>(arguments)...);
      });
    } else if (!detail::attach_callback(ticket_, callback, &run<Callback>)) {
      *this = Operation();
    }
  }

  /// `co_await operation` gives what `get` does. The coroutine goes on at once if the operation has ended, and
  /// otherwise as a callback would: so never, if the worker is destroyed first. Destroying it meanwhile is safe.
  auto operator co_await() noexcept { return Awaiter<true, Operation&>(*this); }
  /// `co_await operation.outcome()` gives the status instead, and throws nothing.
  [[nodiscard]] auto outcome() & noexcept { return Awaiter<false, Operation&>(*this); }
  [[nodiscard]] auto outcome() && noexcept { return Awaiter<false, Operation>(std::move(*this)); }

 private:
  template <bool Throws, class Held>
  class Awaiter {
   public:
    explicit Awaiter(Held&& operation) noexcept : operation_(std::forward<Held>(operation)) {}
    Awaiter(Awaiter&& other) noexcept : operation_(std::forward<Held>(other.operation_)) {}
    ~Awaiter() {
      if (waiting_.request) detail::forget_awaiter(waiting_.request);
    }

    [[nodiscard]] bool await_ready() const noexcept { return operation_.ready(); }
    void await_suspend(std::coroutine_handle<> coroutine) noexcept {
      const auto resume = [](void* frame) { std::coroutine_handle<>::from_address(frame).resume(); };
      waiting_ = {operation_.ticket_.request, resume, coroutine.address()};
      detail::RequestHead& head = detail::head_of(waiting_.request);
      if (head.owner != detail::Owner::handle) detail::forget_awaiter(waiting_.request);
      head.owner = detail::Owner::awaiter;
      head.coroutine = &waiting_;
    }
    auto await_resume() {
      if constexpr (Throws) {
        return operation_.get();
      } else {
        return operation_.status();
      }
    }

   private:
    Held operation_;
    detail::Resumption waiting_;
  };

  [[nodiscard]] bool has_succeeded() const noexcept {
    if (!ticket_.request) return ticket_.home != nullptr;
    return detail::head_of(ticket_.request).state == detail::RequestHead::State::succeeded;
  }

  [[gnu::noinline]] void wait_or_throw() {
    if (Status outcome = wait(); !outcome.ok()) throw Error(std::move(outcome));
  }

  static T copy_result(void* result) noexcept {
    if constexpr (std::is_copy_constructible_v<T>) {
      return result ? *static_cast<T*>(result) : T{};
    } else {
      return move_result(result);
    }
  }
  static T move_result(void* result) noexcept {
    if constexpr (!std::is_void_v<T>) return result ? std::move(*static_cast<T*>(result)) : T{};
  }

  template <class Callback>
  static void run(void* storage, const Status* status, void* result) {
    const auto destroy = [](Callback* stored) { std::destroy_at(stored); };
    const std::unique_ptr<Callback, decltype(destroy)> callback(std::launder(static_cast<Callback*>(storage)), destroy);
    if (!status) return;
    if constexpr (std::is_void_v<T>) {
      (*callback)(*status);
    } else {
      (*callback)(*status, move_result(result));
    }
  }

  detail::Ticket ticket_;
};

}  // namespace heddle
