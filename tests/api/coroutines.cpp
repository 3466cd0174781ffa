// co_await, where it fails or is given up.
#include "api/node.hpp"
#include "support/routine.hpp"

namespace heddle::test {
namespace {

Routine receive_one(Endpoint from, Tag tag, bool& resumed) {
  co_await from.recv(tag, {});
  resumed = true;
}

}  // namespace

TEST_CASE("co_await throws a failure, but only inside progress") {
  Loop loop;
  bool resumed = false;
  const Routine routine = receive_one(loop.far, 1, resumed);
  loop.far.abort();
  CHECK(!routine.done());
  loop.progress_until([&] { return routine.done(); });
  CHECK(routine.thrown() == Code::aborted);
  CHECK(receive_one(loop.far, 1, resumed).thrown() == Code::aborted);
  CHECK(receive_one({}, 1, resumed).thrown() == Code::invalid_argument);
  CHECK(!resumed);
}

TEST_CASE("destroying a waiting coroutine withdraws its operation, and it is never resumed") {
  Loop loop;
  bool resumed = false;
  receive_one(loop.far, 1, resumed);
  CHECK(loop.near.send(1, {}).wait() == Code::ok);
  CHECK(loop.far.recv(1, {}).wait() == Code::ok);
  {
    const Routine about_to_resume = receive_one(loop.far, 2, resumed);
    loop.far.abort();
  }
  CHECK(loop.near.closed().wait() == Code::peer_lost);
  CHECK(!resumed);
}

TEST_CASE("a coroutine, and an operation outside it that it waits for, may be destroyed in either order") {
  const auto await = [](Operation<Received>& receive, bool& resumed) -> Routine {
    co_await receive;
    resumed = true;
  };
  Loop loop;
  bool resumed = false;
  auto receive = loop.far.recv(1, {});
  await(receive, resumed);
  loop.near.send(1, {}).detach();
  CHECK(receive.wait() == Code::ok);
  loop.worker.progress();
  {
    receive = loop.far.recv(2, {});
    const Routine waiting = await(receive, resumed);
    receive = {};
  }
  CHECK(!resumed);
}

TEST_CASE("the outcome of a temporary handle can be awaited later") {
  const auto await = [](Endpoint from, Status& outcome) -> Routine {
    auto later = from.recv(1, {}, {.timeout = 1ms}).outcome();
    outcome = co_await later;
  };
  Loop loop;
  Status outcome;
  const Routine waiting = await(loop.far, outcome);
  loop.progress_until([&] { return waiting.done(); });
  CHECK(outcome == Code::timed_out);
}

TEST_CASE("a coroutine that outlives its worker is not resumed, and can be destroyed") {
  bool resumed = false;
  auto loop = std::make_unique<Loop>();
  const Routine routine = receive_one(loop->far, 1, resumed);
  loop.reset();
  CHECK(!routine.done());
}

}  // namespace heddle::test
