// On RoCE the kernel looks for the peer's MAC address inside ibv_modify_qp. These go through the core, whose thread
// that then needs.
#include <optional>

#include "api/node.hpp"
#include "spy.hpp"
#include "support/gate.hpp"

namespace heddle::test {
namespace {

struct Roce : Node {
  Roce() : Node({{"provider", "verbs"}}) {
    spy.on_modify = [this](const ibv_qp_attr& attributes) {
      if (attributes.qp_state == IBV_QPS_RTR) neighbour.pass();
    };
  }
  ~Roce() { neighbour.open(); }

  Endpoint near = worker.connect(listener.address()).get();
  Endpoint far = listener.accept().get();
  Gate neighbour;
  Spy spy;
};

}  // namespace

TEST_CASE_FIXTURE(Roce, "a peer whose address takes long to resolve holds up no other") {
  neighbour.close();
  auto dial = worker.connect(listener.address());
  progress_until([&] { return neighbour.arrivals() != 0; });
  CHECK(near.send(1, {}).wait() == Code::ok);
  CHECK(far.recv(1, {}).wait() == Code::ok);
  REQUIRE(neighbour.is_holding());
  neighbour.open();
  CHECK(dial.get().send(2, {}).wait() == Code::ok);
  CHECK(listener.accept().get().recv(2, {}).wait() == Code::ok);
}

TEST_CASE_FIXTURE(Roce, "a queue pair that is given up while its address resolves is destroyed only afterwards") {
  neighbour.close();
  auto dial = worker.connect(listener.address());
  progress_until([&] { return neighbour.arrivals() != 0; });
  CHECK(dial.wait_for(100ms) == Code::pending);
  dial.cancel();
  progress_until([&] { return worker.counters().dropped_diallers == 1; });
  CHECK(worker.timer(50ms).wait() == Code::ok);
  CHECK(spy.destroyed <= 1);  // the dialler's, if its own turn had not come
  neighbour.open();
  progress_until([&] { return spy.destroyed == 2; });
  CHECK(neighbour.arrivals() == 1);
}

TEST_CASE_FIXTURE(Roce, "a listener agrees only once it can answer the read that proves the path") {
  neighbour.close();
  const Status late = worker.connect(listener.address(), {.timeout = 500ms}).wait();
  CHECK(late == Code::timed_out);
  CHECK_FALSE(late == Mentions{"has agreed"});
  neighbour.open();
  CHECK(worker.connect(listener.address()).wait() == Code::ok);
}

TEST_CASE_FIXTURE(Roce, "a worker that is destroyed while an address resolves waits for that") {
  std::optional<Worker> other(std::in_place, context);
  const Listener its_listener = other->listen("127.0.0.1:0");
  other->connect(its_listener.address()).get();
  neighbour.close();
  const auto dial = other->connect(its_listener.address());
  progress_until([&] { return other->progress(), neighbour.arrivals() != 0; });
  const std::jthread opener([&] { std::this_thread::sleep_for(50ms), neighbour.open(); });
  other.reset();
  CHECK(!neighbour.is_holding());
  CHECK(spy.still_in_use == 0);
}

TEST_CASE_FIXTURE(Roce, "a peer whose address does not resolve is named") {
  spy.on_modify = [](const ibv_qp_attr& attributes) {
    ++const_cast<ibv_qp_attr&>(attributes).ah_attr.grh.dgid.raw[15];
  };
  CHECK(worker.connect(listener.address()).wait() == Mentions{"no route to that GID, or no ARP"});
  CHECK(near.flush().wait() == Code::ok);
  progress_until([&] { return spy.destroyed == 2; });
}

}  // namespace heddle::test
