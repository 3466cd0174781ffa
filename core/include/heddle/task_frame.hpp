/// The inside of a `Task`: its frame, and how control passes between frames. Include heddle/task.hpp instead.
#pragma once

#include <coroutine>
#include <cstddef>
#include <exception>
#include <new>
#include <optional>
#include <type_traits>
#include <utility>

#include "heddle/status.hpp"

namespace heddle::detail {

/// Resumes coroutines in a loop, so that one which hands over to another returns first. The language's own symmetric
/// transfer is a tail call only if the compiler optimises, and GCC makes none under a sanitizer.
class Trampoline {
 public:
  /// Runs `to`, and all that it hands over to, before returning.
  [[gnu::noinline]] static void run(std::coroutine_handle<> to) noexcept {
    Trampoline loop;
    Trampoline* const outer = std::exchange(innermost, &loop);
    for (; to; to = std::exchange(loop.next_, {})) {
      loop.running_ = to;
      to.resume();
    }
    innermost = outer;
  }

  /// `from` has suspended, and is about to return to whatever resumed it.
  static void hand_over(std::coroutine_handle<> from, std::coroutine_handle<> to) noexcept {
    Trampoline* const loop = innermost;
    if (!loop || loop->running_ != from) return run(to);
    loop->running_ = {};
    loop->next_ = to;
  }

 private:
  static inline constinit thread_local Trampoline* innermost = nullptr;

  std::coroutine_handle<> running_;
  std::coroutine_handle<> next_;
};

class OwnedFrame;
struct Tasks;

/// The part of a task's promise that does not depend on its result.
struct TaskFrame {
  using OnEnd = void (*)(void* context) noexcept;

  struct FinalAwaiter : std::suspend_always {
    void await_suspend(std::coroutine_handle<> self) const noexcept {
      if (frame->continuation) return Trampoline::hand_over(self, frame->continuation);
      if (frame->on_end) frame->on_end(frame->context);
    }
    TaskFrame* frame;
  };

  static void* operator new(std::size_t size) {
    if (void* frame = ::operator new(size, std::nothrow)) return frame;
    throw Error(Status(Code::out_of_resources));
  }
  static void operator delete(void* frame) noexcept { ::operator delete(frame); }

  std::suspend_always initial_suspend() noexcept { return {}; }
  FinalAwaiter final_suspend() noexcept { return {{}, this}; }
  void unhandled_exception() noexcept { exception = std::current_exception(); }

  std::coroutine_handle<> self;
  std::coroutine_handle<> continuation;
  OnEnd on_end = nullptr;  ///< In place of a continuation. It may destroy the frame.
  void* context = nullptr;
  OwnedFrame* awaited = nullptr;  ///< The task that this one waits for, whose owner lies in this frame.
  TaskFrame* parent = nullptr;    ///< The task whose `awaited` this is.
  std::exception_ptr exception;
};

template <class T>
struct TaskResult : TaskFrame {
  static_assert(!std::is_reference_v<T>, "return a pointer instead");
  template <class Value = T>
    requires std::is_convertible_v<Value, T>
  void return_value(Value&& result) {
    value.emplace(std::forward<Value>(result));
  }
  std::optional<T> value;
};

template <>
struct TaskResult<void> : TaskFrame {
  void return_void() noexcept {}
};

/// Owns a frame, or none. That stands for a task which has failed with `Code::invalid_argument`.
class OwnedFrame {
 public:
  OwnedFrame() noexcept = default;
  explicit OwnedFrame(TaskFrame* frame) noexcept : frame_(frame) {}
  OwnedFrame(OwnedFrame&& other) noexcept : frame_(std::exchange(other.frame_, nullptr)) {}
  OwnedFrame& operator=(OwnedFrame other) noexcept {
    std::swap(frame_, other.frame_);
    return *this;
  }
  ~OwnedFrame() {
    if (!frame_) return;
    if (frame_->awaited) [[unlikely]]
      destroy_awaited();
    frame_->self.destroy();
  }

  [[nodiscard]] TaskFrame* get() const noexcept { return frame_; }

  /// Runs the task until it first waits. `on_end` may destroy this object.
  void begin(TaskFrame::OnEnd on_end = nullptr, void* context = nullptr) const noexcept {
    if (!frame_) return on_end ? on_end(context) : void();
    frame_->on_end = on_end;
    frame_->context = context;
    Trampoline::run(frame_->self);
  }

  // Once it has ended, these throw what it threw.

  void check() const {
    if (!frame_) throw Error(Code::invalid_argument, "the task is empty: it was moved from, or has been run already");
    if (frame_->exception) std::rethrow_exception(frame_->exception);
  }
  template <class T>
  T take() const {  // NOLINT(modernize-use-nodiscard): T may be void
    check();
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a task that has not thrown has returned
    if constexpr (!std::is_void_v<T>) return std::move(*static_cast<TaskResult<T>*>(frame_)->value);
  }

 private:
  /// From the innermost outwards, where their destructors would recurse.
  [[gnu::noinline]] void destroy_awaited() const noexcept {
    TaskFrame* inner = frame_;
    while (inner->awaited) inner = inner->awaited->frame_;
    while (inner != frame_) {
      TaskFrame* const outer = inner->parent;
      std::exchange(outer->awaited, nullptr)->frame_ = nullptr;
      inner->self.destroy();
      inner = outer;
    }
  }

  TaskFrame* frame_ = nullptr;
};

/// Starts a task, and resumes the caller at its end.
template <class T>
class TaskAwaiter {
 public:
  explicit TaskAwaiter(OwnedFrame frame) noexcept : frame_(std::move(frame)) {}

  [[nodiscard]] bool await_ready() const noexcept { return frame_.get() == nullptr; }
  template <class Caller>
  void await_suspend(std::coroutine_handle<Caller> caller) noexcept {
    TaskFrame& task = *frame_.get();
    task.continuation = caller;
    if constexpr (std::is_base_of_v<TaskFrame, Caller>) {
      task.parent = &caller.promise();
      task.parent->awaited = &frame_;
    }
    Trampoline::hand_over(caller, task.self);
  }
  T await_resume() {
    if (const TaskFrame* task = frame_.get(); task && task->parent) task->parent->awaited = nullptr;
    return frame_.take<T>();
  }

 private:
  OwnedFrame frame_;
};

/// Waits for the end of a task that has begun.
struct FrameEnd {
  [[nodiscard]] bool await_ready() const noexcept { return !frame || frame->self.done(); }
  void await_suspend(std::coroutine_handle<> caller) const noexcept { frame->continuation = caller; }
  void await_resume() const noexcept {}

  TaskFrame* frame;
};

}  // namespace heddle::detail
