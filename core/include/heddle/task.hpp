#pragma once

#include <coroutine>
#include <cstddef>
#include <memory>
#include <new>
#include <ranges>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "heddle/export.hpp"
#include "heddle/operation.hpp"
#include "heddle/promise.hpp"
#include "heddle/task_frame.hpp"
#include "heddle/worker.hpp"

namespace heddle {

/// A coroutine that yields a `T`. It starts when it is awaited, or given to `start`, `spawn`, `sync_wait` or
/// `when_all`, each of which takes it over and leaves this handle empty. It may await operations, tasks and any other
/// awaitable. Tasks that await each other use no stack, however long the chain.
///
/// Destroying a task destroys its local variables, innermost task first, and so cancels the operations that they hold,
/// and waits until those buffers are safe. Like any coroutine, it must not be destroyed from within itself.
///
/// Calling the coroutine allocates its frame, and throws `Error` if memory has run out. Its reference parameters,
/// and a lambda's captures, must outlive the task.
template <class T = void>
class [[nodiscard]] Task {
 public:
  // NOLINTNEXTLINE(readability-identifier-naming): the language's name
  struct promise_type : detail::TaskResult<T> {
    Task get_return_object() noexcept {
      this->self = std::coroutine_handle<promise_type>::from_promise(*this);
      return Task(detail::OwnedFrame(this));
    }
  };

  Task() noexcept = default;
  explicit operator bool() const noexcept { return frame_.get() != nullptr; }

  /// `co_await task`, in any coroutine type, gives what it returns or throws. An empty one throws `Error`.
  auto operator co_await() noexcept { return detail::TaskAwaiter<T>(std::move(frame_)); }

 private:
  friend struct detail::Tasks;
  explicit Task(detail::OwnedFrame frame) noexcept : frame_(std::move(frame)) {}

  detail::OwnedFrame frame_;
};

namespace detail {

struct Tasks {
  template <class T>
  static OwnedFrame& frame_of(heddle::Task<T>& task) noexcept {
    return task.frame_;
  }
};

/// The status of the exception that is being handled: an `Error`'s own, or else `Code::system_error` with its text.
HEDDLE_API Status status_of_exception() noexcept;

/// Owns a task that runs as an operation, and deletes itself when that ends.
template <class T>
class StartedTask final : public Promise<T> {
 public:
  StartedTask(Worker& worker, OwnedFrame frame) noexcept : worker_(worker), frame_(std::move(frame)) {}

  void run() noexcept {
    if (!this->is_pending()) return delete this;
    frame_.begin([](void* self) noexcept { static_cast<StartedTask*>(self)->finish(); }, this);
  }

 private:
  /// Its callback holds it weakly, since the task may end first.
  struct Stop {
    StartedTask* task;
    Status why;
  };

  void finish() noexcept {
    try {
      if constexpr (std::is_void_v<T>) {
        frame_.take<T>();
        this->succeed();
      } else {
        this->succeed(frame_.take<T>());
      }
    } catch (...) {
      this->fail(status_of_exception());
    }
    delete this;
  }

  /// The task itself may be the caller, so it is stopped from a callback.
  void on_cancel(const Status& why) noexcept override try {
    stop_ = std::make_shared<Stop>(Stop{this, why});
    worker_.timer({}).then([due = std::weak_ptr(stop_)](const Status&) {
      if (const auto stop = due.lock()) stop->task->stop(stop->why);
    });
  } catch (...) {
    stop(why);
  }
  void on_abandon() noexcept override { delete this; }

  void stop(const Status& why) noexcept {
    this->fail(why);
    delete this;
  }

  Worker& worker_;
  OwnedFrame frame_;
  std::shared_ptr<Stop> stop_;
};

}  // namespace detail

/// Runs `task` until it first waits, and gives it the handle of an operation. An exception becomes its status: an
/// `Error`'s own, or else `Code::system_error` with the text. `T` has at most 64 bytes and a default constructor.
///
/// A timeout or cancel destroys the task, like a callback, in the next turn of progress. Destroying the handle or the
/// worker destroys it at once, so the task itself must do neither.
template <class T>
Operation<T> start(Worker& worker, Task<T> task, const Options& options = {}) noexcept {
  auto* const started = new (std::nothrow) detail::StartedTask<T>(worker, std::move(detail::Tasks::frame_of(task)));
  if (!started) {
    Promise<T> promise;
    Operation<T> failed = promise.begin(worker);
    promise.fail(Status(Code::out_of_resources));
    return failed;
  }
  Operation<T> operation = started->begin(worker, options);
  started->run();
  return operation;
}

/// Like `start`, but the task runs on without a handle, and is freed when it ends or the worker is destroyed. An
/// exception that leaves it is logged, unless it has `Code::cancelled`. Throws `Error` if memory has run out.
HEDDLE_API Canceller spawn(Worker& worker, Task<> task);

/// Drives the worker until `task` ends, and gives what it returns or throws. Inside a callback it runs nothing, and
/// throws `Error` with `Code::would_deadlock`.
template <class T>
T sync_wait(Worker& worker, Task<T> task) {
  Promise<> end;
  Operation<> ended = end.begin(worker);
  if (Status refusal = ended.wait_for({}); refusal.code() != Code::pending) throw Error(std::move(refusal));
  detail::OwnedFrame frame = std::move(detail::Tasks::frame_of(task));
  frame.begin([](void* promise) noexcept { static_cast<Promise<>*>(promise)->succeed(); }, &end);
  ended.get();
  return frame.take<T>();
}

namespace detail {

/// The steps of `when_all` for one of its parts, and how it is held meanwhile.
template <class Given>
struct Part;

template <class T>
struct Part<heddle::Task<T>> {
  using Result = T;
  using Held = heddle::Task<T>;
  static void begin(Held& task) noexcept { Tasks::frame_of(task).begin(); }
  static auto end(Held& task) noexcept { return FrameEnd{Tasks::frame_of(task).get()}; }
  static void check(Held& task) { Tasks::frame_of(task).check(); }
  static T take(Held& task) { return Tasks::frame_of(task).template take<T>(); }
};
template <class T>
struct Part<heddle::Task<T>&> : Part<heddle::Task<T>> {};

template <class T>
struct Part<Operation<T>> {
  using Result = T;
  using Held = Operation<T>;
  static void begin(Operation<T>& /*operation*/) noexcept {}
  static auto end(Operation<T>& operation) noexcept { return operation.outcome(); }
  static void check(Operation<T>& operation) {
    if (Status status = operation.status(); !status.ok()) throw Error(std::move(status));
  }
  static T take(Operation<T>& operation) { return operation.get(); }
};
template <class T>
struct Part<Operation<T>&> : Part<Operation<T>> {
  using Held = Operation<T>&;
};

template <class Given>
concept IsPart = requires { typename Part<Given>::Result; };

template <class Given, class T = typename Part<Given>::Result>
using ValueOf = std::conditional_t<std::is_void_v<T>, std::monostate, T>;

template <class Given, class T = typename Part<Given>::Result>
using ValuesOf = std::conditional_t<std::is_void_v<T>, void, std::vector<ValueOf<Given>>>;

template <class Given>
ValueOf<Given> take_value(std::remove_reference_t<Given>& part) {
  if constexpr (std::is_void_v<typename Part<Given>::Result>) {
    return {};
  } else {
    return Part<Given>::take(part);
  }
}

template <class... Given>
heddle::Task<std::tuple<ValueOf<Given>...>> join_each(Given... parts) {
  (Part<Given>::begin(parts), ...);
  (static_cast<void>(co_await Part<Given>::end(parts)), ...);
  (Part<Given>::check(parts), ...);
  co_return std::tuple<ValueOf<Given>...>{take_value<Given>(parts)...};
}

template <class Given, class Range>
heddle::Task<ValuesOf<Given>> join_range(Range parts) {
  for (Given& part : parts) Part<Given>::begin(part);
  for (Given& part : parts) co_await Part<Given>::end(part);
  for (Given& part : parts) Part<Given>::check(part);
  if constexpr (!std::is_void_v<ValuesOf<Given>>) {
    ValuesOf<Given> values;
    for (Given& part : parts) values.push_back(Part<Given>::take(part));
    co_return values;
  }
}

template <class Given>
inline constexpr bool is_borrowed = std::is_reference_v<typename Part<Given&>::Held>;

}  // namespace detail

/// A task that runs these tasks and operations side by side, and waits for all of them, even after one has failed. It
/// then throws the failure of the first in the list that had one, or else yields their results, with `std::monostate`
/// for `void`.
///
/// It takes over tasks and temporary operations, so destroying it cancels those. An operation in a variable stays the
/// caller's, who can read its own status afterwards.
template <detail::IsPart... Given>
auto when_all(Given&&... parts) {
  return detail::join_each<typename detail::Part<Given>::Held...>(
      static_cast<typename detail::Part<Given>::Held&&>(parts)...);
}

/// Likewise for a container of tasks, or of operations. It yields a vector of their results, or nothing for `void`. A
/// container of operations in a variable, or behind a span, stays the caller's.
template <std::ranges::forward_range Range>
  requires detail::IsPart<std::ranges::range_value_t<Range>> &&
           std::is_lvalue_reference_v<std::ranges::range_reference_t<Range>>
auto when_all(Range&& parts) {
  using Given = std::ranges::range_value_t<Range>;
  if constexpr (detail::is_borrowed<Given> || !std::ranges::borrowed_range<Range>) {
    return detail::join_range<Given, Range>(std::forward<Range>(parts));
  } else {
    std::vector<Given> tasks;
    if constexpr (std::ranges::sized_range<Range>) tasks.reserve(std::ranges::size(parts));
    for (Given& task : parts) tasks.push_back(std::move(task));
    return detail::join_range<Given>(std::move(tasks));
  }
}

}  // namespace heddle
