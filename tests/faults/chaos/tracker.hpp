#pragma once

#include <coroutine>
#include <exception>
#include <map>
#include <memory>

#include "faults/chaos/board.hpp"
#include "heddle/heddle.hpp"

namespace heddle::test::chaos {

/// A coroutine that starts at once and frees itself. It is always waiting for some tracked operation, so when none is
/// pending, none is left.
struct Errand {
  // NOLINTNEXTLINE(readability-identifier-naming): the language looks for this name
  struct promise_type {
    Errand get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

/// A set of the codes, besides success, with which an operation may end on a sound connection.
using Codes = std::uint32_t;
constexpr Codes may_be(Code code) { return 1U << static_cast<unsigned>(code); }

struct Ending {
  Code code = Code::pending;
  Received received;
  std::uint64_t old_word = 0;
  std::coroutine_handle<> waiter;
};

/// `co_await` gives whether it succeeded, and then `->` gives the rest.
struct Tracked {
  [[nodiscard]] bool await_ready() const { return ending->code != Code::pending; }
  void await_suspend(std::coroutine_handle<> coroutine) const { ending->waiter = coroutine; }
  [[nodiscard]] bool await_resume() const { return ending->code == Code::ok; }
  const Ending* operator->() const { return ending.get(); }

  std::shared_ptr<Ending> ending;
};

/// Sees to it that each operation of one connection ends once, and fails only for a reason that the board knows.
class Tracker {
 public:
  explicit Tracker(std::uint32_t serial) : serial_(serial) {}

  Tracked track(Deed deed, Operation<> operation, Codes codes = 0);
  Tracked track(Deed deed, Operation<Received> operation, Codes codes = 0);
  Tracked track(Deed deed, Operation<std::uint64_t> operation, Codes codes = 0);
  void judge(Deed deed, const Status& status, Codes codes) const;

  [[nodiscard]] bool is_idle() const { return pending_.empty(); }
  [[nodiscard]] std::string describe() const;

 private:
  struct Entry {
    Deed deed;
    Codes codes;
    std::shared_ptr<Ending> ending;
  };

  Tracked add(Deed deed, Codes codes);
  void end(std::uint64_t id, const Status& status, Received received, std::uint64_t old_word);

  std::uint32_t serial_;
  std::uint64_t last_id_ = 0;
  std::map<std::uint64_t, Entry> pending_;
};

}  // namespace heddle::test::chaos
