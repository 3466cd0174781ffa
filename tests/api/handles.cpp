// The operation handle and its callbacks.
#include <array>
#include <memory>
#include <optional>
#include <stdexcept>
#include <vector>

#include "api/node.hpp"

namespace heddle::test {

TEST_CASE_FIXTURE(Loop, "a callback runs inside progress, even if its operation ended at once") {
  Region nothing = worker.expose({}, Access::write);
  auto put = near.put({}, nothing.key_for(far));
  REQUIRE(put.status() == Code::ok);
  int calls = 0;
  put.then([&](const Status& status) { calls += status.ok() ? 1 : 100; });
  CHECK(calls == 0);
  CHECK(worker.progress() > 0);
  worker.progress();
  CHECK(calls == 1);
}

TEST_CASE_FIXTURE(Loop, "a callback may post, but not wait") {
  std::optional<Status> waited;
  auto reply = worker.recv(2, {});
  worker.recv(1, {}).then([&](const Status&, Received received) {
    waited = reply.wait();
    CHECK(worker.progress() == 0);
    worker.endpoint(received.sender).send(2, {}).detach();
  });
  near.send(1, {}).detach();
  CHECK(reply.get().sender == near.id());
  CHECK(waited.value() == Code::would_deadlock);
}

TEST_CASE_FIXTURE(Loop, "a callback that chains on itself does not keep progress from returning") {
  int calls = 0;
  std::function<void(const Status&)> again = [&](const Status&) {
    if (++calls < 3) near.writable().then(again);
  };
  near.writable().then(again);
  for (int turn = 1; turn <= 3; ++turn) {
    worker.progress();
    CHECK(calls == turn);
  }
}

TEST_CASE_FIXTURE(Loop, "a large or move-only callable is run once and destroyed, even if it throws") {
  const auto witness = std::make_shared<int>(0);
  near.writable().then([witness, bulk = std::array<char, 200>{1}](const Status&) { *witness += bulk[0]; });
  near.writable().then([witness, owned = std::make_unique<int>(10)](const Status&) {
    *witness += *owned;
    throw std::runtime_error("thrown on purpose");
  });
  worker.progress();
  CHECK(*witness == 11);
  CHECK(witness.use_count() == 1);
  CHECK(log == Mentions{"thrown on purpose"});
}

TEST_CASE_FIXTURE(Loop, "wait_for cancels nothing, and get throws the cause") {
  auto receive = worker.recv(1, {});
  CHECK(receive.wait_for(2ms) == Code::pending);
  CHECK(receive.wait_for(-1s) == Code::pending);
  const std::array<std::byte, 3> data{};
  near.send(1, data).detach();
  CHECK(thrown_by([&] { receive.get(); }) == Code::truncated);
  CHECK(receive.result().length == 3);
}

TEST_CASE_FIXTURE(Loop, "destroying or overwriting the handle of a waiting receive withdraws it, and harms no one") {
  {
    const auto dropped = far.recv(1, {});
  }
  auto receive = worker.recv(1, {});
  receive = worker.recv(1, {});
  near.send(1, {}).detach();
  CHECK(receive.wait() == Code::ok);
  CHECK(near.close().wait() == Code::ok);
}

TEST_CASE_FIXTURE(Loop, "the failure of a detached operation is logged") {
  far.recv(1, {}).detach();
  far.abort();
  CHECK(log == Mentions{"a detached operation failed"});
}

TEST_CASE_FIXTURE(Loop, "empty handles give errors") {
  Endpoint nobody;
  CHECK(nobody.send(1, {}).wait() == Code::invalid_argument);
  CHECK(nobody.recv(1, {}).result().sender == 0);
  CHECK(nobody.close().status() == Code::invalid_argument);
  CHECK(Listener().accept().wait() == Code::invalid_argument);
  CHECK(thrown_by([] { Operation<>().then([](const Status&) {}); }) == Code::invalid_argument);
  CHECK(thrown_by([&] { (void)Region().key_for(near); }) == Mentions{"region handle is empty"});
  CHECK(thrown_by([&] { (void)worker.expose(Bytes{}).key_for(nobody); }) == Mentions{"endpoint handle is empty"});
  Node other;
  CHECK(thrown_by([&] { (void)other.worker.expose(Bytes{}).key_for(near); }) == Mentions{"different workers"});
}

TEST_CASE("a callback for a worker that is gone is dropped, however its operation ended") {
  auto loop = std::make_unique<Loop>();
  auto at_once = loop->near.writable();
  auto cancelled = loop->near.closed();
  loop.reset();
  const auto witness = std::make_shared<int>(0);
  cancelled.then([witness](const Status&) { ++*witness; });
  at_once.then([witness](const Status&) { ++*witness; });
  CHECK(*witness == 0);
  CHECK(witness.use_count() == 1);
}

TEST_CASE("a callback may destroy its worker, and later callbacks are then dropped") {
  auto loop = std::make_unique<Loop>();
  auto never = loop->worker.recv(9, {});
  int calls = 0;
  for (int i = 0; i < 2; ++i) {
    loop->near.writable().then([&](const Status&) {
      ++calls;
      loop.reset();
    });
  }
  CHECK(never.wait() == Code::cancelled);
  CHECK(calls == 1);
}

}  // namespace heddle::test
