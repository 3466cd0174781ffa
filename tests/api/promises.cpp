// Operations that the program ends itself, timers, and cancelling without a handle.
#include <memory>
#include <optional>

#include "api/node.hpp"

namespace heddle::test {
namespace {

struct Slow final : Promise<int> {
  void on_cancel(const Status& why) noexcept override {
    ++cancels;
    cause = why;
  }
  void on_abandon() noexcept override { ++abandons; }

  int cancels = 0;
  int abandons = 0;
  Status cause;
};

}  // namespace

TEST_CASE_FIXTURE(Node, "a promise gives its result to a callback in a later turn, and can be used again") {
  Promise<int> promise;
  int sum = 0;
  for (const int value : {3, 4}) {
    promise.begin(worker).then([&](const Status& status, int result) { sum += status.ok() ? result : 100; });
    const int before = sum;
    promise.succeed(value);
    promise.fail(Status(Code::refused));
    CHECK(sum == before);
    worker.progress();
  }
  CHECK(sum == 7);
}

TEST_CASE_FIXTURE(Node, "a promise's result is destroyed with its handle, and moved out if it cannot be copied") {
  const auto token = std::make_shared<int>(5);
  Promise<std::shared_ptr<int>> shared;
  auto held = shared.begin(worker);
  shared.fail(Status(Code::truncated), token);
  CHECK(held.status() == Code::truncated);
  CHECK(held.result() == token);
  CHECK(token.use_count() == 2);
  held = {};
  CHECK(token.use_count() == 1);

  Promise<std::unique_ptr<int>> unique;
  auto once = unique.begin(worker);
  unique.succeed(std::make_unique<int>(6));
  CHECK(*once.get() == 6);
  CHECK(once.get() == nullptr);
}

TEST_CASE_FIXTURE(Node, "a promise hears once of a timeout or a cancel, and chooses when its operation ends") {
  Slow promise;
  auto operation = promise.begin(worker, {.timeout = 1ms});
  CHECK_FALSE(operation.withdraw());
  progress_until([&] { return promise.cancels != 0; });
  operation.cancel();
  CHECK(promise.cancels == 1);
  CHECK(operation.status() == Code::pending);
  promise.fail(promise.cause);
  CHECK(operation.status() == Code::timed_out);

  Promise<> plain;
  auto other = plain.begin(worker);
  other.cancel();
  CHECK(other.status() == Code::cancelled);
}

TEST_CASE("a promise is abandoned with its handle or its worker, and cancels its operation when destroyed") {
  std::optional<Node> node(std::in_place);
  Slow promise;
  (void)promise.begin(node->worker);
  CHECK(promise.abandons == 1);
  CHECK_FALSE(promise.is_pending());

  CHECK(Promise<>().begin(node->worker).status() == Code::pending);
  std::optional<Promise<>> brief(std::in_place);
  const auto orphan = brief->begin(node->worker);
  brief.reset();
  CHECK(orphan.status() == Code::cancelled);

  const auto operation = promise.begin(node->worker);
  node.reset();
  CHECK(promise.abandons == 2);
  CHECK(operation.status() == Code::cancelled);
}

TEST_CASE("timers succeed in order and never early, and end with their worker") {
  std::optional<Node> node(std::in_place);
  const auto start = std::chrono::steady_clock::now();
  auto late = node->worker.timer(30ms);
  auto early = node->worker.timer(10ms);
  auto never = node->worker.timer(no_timeout);
  auto dropped = node->worker.timer(1h);
  CHECK(node->worker.timer(0ms).status() == Code::ok);
  CHECK(late.wait() == Code::ok);
  CHECK(std::chrono::steady_clock::now() - start >= 30ms);
  CHECK(early.status() == Code::ok);
  dropped.cancel();
  CHECK(dropped.status() == Code::cancelled);
  CHECK(node->worker.counters().timeouts == 0);
  CHECK(never.status() == Code::pending);
  node.reset();
  CHECK(never.status() == Code::cancelled);
}

TEST_CASE("a canceller reaches an operation that has a callback, and nothing once that has ended") {
  std::optional<Node> node(std::in_place);
  auto receive = node->worker.recv(1, {});
  const Canceller canceller = receive.canceller();
  Status outcome(Code::pending);
  receive.then([&](const Status& status, Received) { outcome = status; });
  CHECK(canceller.is_pending());
  canceller.cancel();
  node->worker.progress();
  CHECK(outcome == Code::cancelled);

  // This one reuses the request.
  auto next = node->worker.recv(1, {});
  canceller.cancel();
  CHECK(next.status() == Code::pending);
  const Canceller last = next.canceller();
  next.then([](const Status&, Received) {});
  node.reset();
  CHECK_FALSE(last.is_pending());
  last.reclaim();
}

}  // namespace heddle::test
