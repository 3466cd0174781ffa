// Handlers that run straight from a poll, while their message is still in the provider's buffer.
#include "fake_lane.hpp"

namespace heddle::detail {
namespace {

struct Serving {
  void queue(HandlerId id, const std::string& payload) {
    lane.queue(wire::Kind::active, wire::Active{id, 4}.word(), bytes_in("head" + payload));
  }
  void serve(Handler handler) const { worker.engine->handlers.set(1, std::move(handler)); }
  static std::string payload_of(const Message& message) { return text_in(message.payload().value()); }
  [[nodiscard]] std::uint64_t kept_bytes() const { return lane->link.meter.unexpected_bytes.get(); }

  FakeWorker worker;
  FakeLane lane{worker};
  std::vector<std::string> seen;
};

using Texts = std::vector<std::string>;

}  // namespace

TEST_CASE_FIXTURE(Serving,
                  "a message counts against the budget only if it outlives its handler, and then stays whole") {
  std::vector<Message> kept;
  serve([&](Message message) {
    CHECK(kept_bytes() == kept.size() * wire::cost_of(7));
    if (message.size() == 3) kept.push_back(std::move(message));
  });
  for (const std::string& payload : Texts{std::string(900, 'x'), "one", "", std::string(800, 'y'), "two", "four"}) {
    queue(1, payload);
  }
  worker.settle();
  REQUIRE(kept.size() == 2);
  CHECK(text_in(kept[0].header()) + payload_of(kept[0]) + payload_of(kept[1]) == "headonetwo");
  kept.clear();
  CHECK(kept_bytes() == 0);
}

TEST_CASE_FIXTURE(Serving, "a payload that a handler has looked at does not move when the message is kept") {
  Message kept;
  Bytes payload;
  serve([&](Message message) {
    payload = message.payload().value();
    kept = std::move(message);
  });
  queue(1, "payload");
  worker.settle();
  CHECK(kept.payload()->data() == payload.data());
  CHECK(text_in(payload) == "payload");
}

TEST_CASE_FIXTURE(Serving, "a poll inside a handler keeps its message, and the order of those behind it") {
  serve([&](Message message) {
    seen.emplace_back("begin");
    if (seen.size() == 1) {
      queue(1, "third");
      worker.engine->poller.poll_until_empty();
    }
    seen.push_back(payload_of(message));
  });
  queue(1, "first");
  queue(1, "second");
  worker.settle();
  CHECK(seen == Texts{"begin", "first", "begin", "second", "begin", "third"});
}

TEST_CASE_FIXTURE(Serving, "messages that waited for a handler run before those that follow it in a poll") {
  queue(1, "old");
  worker.settle();
  worker.engine->handlers.set(2,
                              [&](Message) { serve([&](Message message) { seen.push_back(payload_of(message)); }); });
  queue(2, "");
  queue(1, "new");
  worker.settle();
  CHECK(seen == Texts{"old", "new"});
}

TEST_CASE_FIXTURE(Serving, "a turn runs no more handlers than it may") {
  serve([&](Message message) { seen.push_back(payload_of(message)); });
  for (const char* payload : {"a", "b", "c", "d", "e"}) queue(1, payload);
  worker.engine->progress(2);
  CHECK(seen == Texts{"a", "b"});
  queue(1, "f");
  worker.engine->progress(2);
  CHECK(seen.size() == 4);
  worker.settle();
  CHECK(seen == Texts{"a", "b", "c", "d", "e", "f"});
}

TEST_CASE_FIXTURE(Serving, "a handler may end its connection or its worker, and still read its message") {
  bool ends_worker = false;
  SUBCASE("the connection") {}
  SUBCASE("the worker") { ends_worker = true; }
  serve([&](Message message) {
    ends_worker ? worker.shut_down() : lane->link.abort("testing");
    CHECK(worker.engine->meters.own.unexpected_bytes.get() == wire::cost_of(9));
    seen.push_back(payload_of(message));
  });
  queue(1, "first");
  queue(1, "second");
  worker.settle();
  CHECK(seen == Texts{"first"});
  CHECK(worker.engine->meters.own.unexpected_bytes.get() == 0);
}

}  // namespace heddle::detail
