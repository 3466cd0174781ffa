// A coroutine type that knows nothing of Heddle.
#pragma once

#include <coroutine>
#include <utility>

#include "support/checks.hpp"

namespace heddle::test {

/// Starts at once, and owns its frame.
class Routine {
 public:
  struct promise_type {  // NOLINT(readability-identifier-naming): the language's name
    Routine get_return_object() { return Routine(std::coroutine_handle<promise_type>::from_promise(*this)); }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {
      thrown = thrown_by([] { throw; });
    }

    Status thrown;
  };

  Routine(Routine&& other) noexcept : frame_(std::exchange(other.frame_, {})) {}
  ~Routine() {
    if (frame_) frame_.destroy();
  }

  [[nodiscard]] bool done() const { return frame_.done(); }
  [[nodiscard]] Status thrown() const { return frame_.promise().thrown; }

 private:
  explicit Routine(std::coroutine_handle<promise_type> frame) : frame_(frame) {}

  std::coroutine_handle<promise_type> frame_;
};

}  // namespace heddle::test
