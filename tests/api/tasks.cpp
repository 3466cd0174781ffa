// Task, the ways to run one, and when_all.
#include <array>
#include <memory>
#include <optional>
#include <stdexcept>
#include <vector>

#include "api/node.hpp"
#include "support/routine.hpp"

namespace heddle::test {
namespace {

/// Stands for a coroutine's local variables: its count of owners tells how many frames live.
using Token = std::shared_ptr<int>;

Task<int> number(int value) { co_return value; }

Task<int> later(Worker& worker, int value, std::chrono::nanoseconds delay = 1ms) {
  co_await worker.timer(delay);
  co_return value;
}

Task<> fail(Worker& worker, Code code, std::chrono::nanoseconds delay = {}) {
  co_await worker.timer(delay);
  throw Error(code, "as planned");
}

Task<> receive(Worker& worker, Tag tag, Token token = {}) {
  co_await worker.recv(tag, {});
  if (token) ++*token;
}

/// Each level notes where the stack is when it starts, goes on and is destroyed.
struct StackSpan {
  [[gnu::noinline]] void note() {
    const auto here = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
    low = std::min(low, here);
    high = std::max(high, here);
  }
  std::uintptr_t low = UINTPTR_MAX;
  std::uintptr_t high = 0;
};

Task<int> descend(Operation<>& bottom, int depth, StackSpan& stack) {
  const std::unique_ptr<StackSpan, decltype([](StackSpan* span) { span->note(); })> at_end(&stack);
  stack.note();
  if (depth == 0) {
    co_await bottom;
    co_return 0;
  }
  const int below = co_await descend(bottom, depth - 1, stack);
  co_return below + 1;
}

}  // namespace

TEST_CASE_FIXTURE(Node, "a task starts only when awaited, and passes on its result or exception") {
  const auto mark = [](Token token) -> Task<std::unique_ptr<int>> { co_return std::make_unique<int>(++*token); };
  const Token token = std::make_shared<int>(0);
  (void)mark(token);
  Task<std::unique_ptr<int>> task = mark(token);
  CHECK(*token == 0);
  CHECK(*sync_wait(worker, std::move(task)) == 1);
  CHECK(token.use_count() == 1);

  const auto throws = [](Worker& on) -> Task<int> {
    const int value = co_await later(on, 7);
    throw std::range_error(std::to_string(value));
  };
  const auto calls = [](Task<int> inner) -> Task<int> { co_return co_await inner; };
  CHECK_THROWS_WITH_AS(sync_wait(worker, calls(throws(worker))), "7", std::range_error);
  const Status status = start(worker, calls(throws(worker))).wait();
  CHECK(status == Code::system_error);
  CHECK(status == Mentions{"7"});
  CHECK(start(worker, fail(worker, Code::refused)).status() == Code::refused);
  CHECK(start(worker, calls(later(worker, 3))).get() == 3);
}

TEST_CASE_FIXTURE(Node, "an empty task fails wherever it is run") {
  const auto twice = [](Task<int> inner) -> Task<> {
    co_await inner;
    co_await inner;
  };
  CHECK(start(worker, twice(number(1))).status() == Mentions{"the task is empty"});
  CHECK(start(worker, Task<>()).status() == Code::invalid_argument);
  CHECK(thrown_by([&] { sync_wait(worker, Task<int>()); }) == Code::invalid_argument);
  CHECK(thrown_by([&] { sync_wait(worker, when_all(number(1), Task<>())); }) == Code::invalid_argument);
}

TEST_CASE_FIXTURE(Node, "long chains of tasks use no stack to start, end or be destroyed") {
  constexpr int length = 50'000;
  StackSpan stack;
  const auto loop = [](StackSpan& span) -> Task<int> {
    int sum = 0;
    for (int i = 0; i < length; ++i) {
      sum += co_await number(1);
      span.note();
    }
    co_return sum;
  };
  CHECK(sync_wait(worker, loop(stack)) == length);

  Operation<> bottom = worker.timer(1ms);
  CHECK(sync_wait(worker, descend(bottom, length, stack)) == length);
  bottom = worker.timer(no_timeout);
  CHECK(start(worker, descend(bottom, length, stack)).status() == Code::pending);
  CHECK(stack.high - stack.low < 64 * 1024);
}

TEST_CASE_FIXTURE(Node, "a coroutine of another type can await tasks") {
  const auto outer = [](Worker& on, int& sum) -> Routine {
    sum += co_await number(1);
    sum += co_await later(on, 2);
    co_await fail(on, Code::refused);
  };
  int sum = 0;
  const Routine routine = outer(worker, sum);
  CHECK(sum == 1);
  progress_until([&] { return routine.done(); });
  CHECK(sum == 3);
  CHECK(routine.thrown() == Code::refused);
}

TEST_CASE_FIXTURE(Loop, "destroying, cancelling or timing out a task cancels what it waits on") {
  const Token token = std::make_shared<int>(0);
  const auto outer = [](Worker& on, Token held) -> Task<> { co_await when_all(receive(on, 1, held), on.recv(1, {})); };
  (void)start(worker, outer(worker, token));
  Operation<> cancelled = start(worker, outer(worker, token));
  cancelled.cancel();
  CHECK(cancelled.wait() == Code::cancelled);
  CHECK(start(worker, outer(worker, token), {.timeout = 1ms}).wait() == Code::timed_out);
  CHECK(token.use_count() == 1);

  CHECK(near.send(1, {}).wait() == Code::ok);
  CHECK(worker.recv(1, {}, {.timeout = 60s}).wait() == Code::ok);
  CHECK(*token == 0);
}

TEST_CASE_FIXTURE(Node, "a task may cancel itself, and may end before that takes effect") {
  const auto quit = [](Worker& on, const Canceller& self, bool waits) -> Task<> {
    co_await on.timer(1ms);
    self.cancel();
    if (waits) co_await on.timer(no_timeout);
  };
  for (const bool waits : {true, false}) {
    Canceller self;
    Operation<> operation = start(worker, quit(worker, self, waits));
    self = operation.canceller();
    CHECK(operation.wait() == (waits ? Code::cancelled : Code::ok));
    worker.progress();
  }
}

TEST_CASE("a spawned task is freed at its end, by its canceller or with its worker, and only a failure is logged") {
  Node node;
  std::optional<Worker> worker(std::in_place, node.context);
  const Token token = std::make_shared<int>(0);
  const auto count = [](Worker& on, Token held) -> Task<> { *held += co_await later(on, 1); };
  spawn(*worker, count(*worker, token));
  spawn(*worker, receive(*worker, 1, token)).cancel();
  spawn(*worker, receive(*worker, 1, token));
  for (int i = 0; i < 100 && token.use_count() > 2; ++i) (void)worker->wait_for(1s);
  CHECK(token.use_count() == 2);
  CHECK(*token == 1);
  worker.reset();
  CHECK(token.use_count() == 1);
  CHECK(node.log == "");

  spawn(node.worker, fail(node.worker, Code::refused));
  node.worker.progress();
  CHECK(node.log == Mentions{"a spawned task failed: as planned"});
}

TEST_CASE_FIXTURE(Node, "sync_wait inside a callback runs nothing") {
  const Token token = std::make_shared<int>(0);
  const auto mark = [](Token held) -> Task<> { co_return void(++*held); };
  Status inside;
  worker.timer({}).then([&](const Status&) { inside = thrown_by([&] { sync_wait(worker, mark(token)); }); });
  worker.progress();
  CHECK(inside == Code::would_deadlock);
  CHECK(*token == 0);
}

TEST_CASE_FIXTURE(Loop, "when_all runs its parts side by side, and yields their results in order") {
  const auto send = [](Endpoint to) -> Task<> { co_await to.send(5, {}); };
  // The first can end only once the last has started.
  const auto [nothing, slow, quick, received, sent] =
      sync_wait(worker, when_all(receive(worker, 5), later(worker, 1), number(2), far.recv(6, {}),
                                 when_all(near.send(6, {}), send(near))));
  CHECK(slow == 1);
  CHECK(quick == 2);
  CHECK(received.tag == 6);

  std::vector<Task<int>> tasks;
  tasks.reserve(3);
  for (int i = 0; i < 3; ++i) tasks.push_back(later(worker, i, 3ms - i * 1ms));
  CHECK(sync_wait(worker, when_all(tasks)) == std::vector{0, 1, 2});
  CHECK_FALSE(tasks.front());
  CHECK(sync_wait(worker, when_all(std::vector<Task<int>>())).empty());
  sync_wait(worker, when_all(std::array{worker.timer(1ms), worker.timer(2ms)}));
}

TEST_CASE_FIXTURE(Node, "when_all waits for the rest after a failure, and throws the first in the list") {
  const Token token = std::make_shared<int>(0);
  const auto slow = [](Worker& on, Token held) -> Task<> { *held += co_await later(on, 1, 20ms); };
  Operation<> mine = worker.timer(30ms);
  const Status first = thrown_by([&] {
    sync_wait(worker, when_all(fail(worker, Code::refused, 5ms), fail(worker, Code::full), slow(worker, token), mine));
  });
  CHECK(first == Code::refused);
  CHECK(*token == 1);
  CHECK(mine.status() == Code::ok);

  std::vector<Operation<Received>> receives;
  for (const auto timeout : {1ms, 20ms}) receives.push_back(worker.recv(1, {}, {.timeout = timeout}));
  receives.push_back(worker.recv(1, {}));
  receives.back().cancel();
  CHECK(thrown_by([&] { sync_wait(worker, when_all(receives)); }) == Code::timed_out);
  CHECK(receives[1].status() == Code::timed_out);
  CHECK(receives[2].status() == Code::cancelled);
}

}  // namespace heddle::test
