// Memory windows and keys that may recur: who waits for a window to close, and when its key may be used again.
#include "fake_lane.hpp"

namespace heddle::detail {
namespace {

struct Card {
  explicit Card(std::uint64_t windows = HEDDLE_CAP_WINDOWS)
      : worker(HEDDLE_CAP_ABORT | HEDDLE_CAP_ONE_SIDED | HEDDLE_CAP_REVOKE | HEDDLE_CAP_REGISTER_LOCAL | windows) {
    worker.engine->environment->memory().arenas.add(Range::of(memory), true);
  }

  Operation<> send() { return Operation<>(lane->sends.send(1, Bytes(memory), {})); }
  wire::Offer take_offer() { return lane.take(wire::Kind::offer).as<wire::Offer>(); }
  Exposure expose() {
    return {worker.engine->completions, worker.engine->pipelines, *worker.engine->environment, memory, Access::write,
            {.keys_in_band = true}};
  }
  std::uint64_t secret_of(Exposure& region) {
    return std::bit_cast<KeyFields>(region.key_for(lane->grants, 8, 100)).secret;
  }
  /// The device has one piece of work, which closes a window.
  void finish_closing() {
    REQUIRE(lane.posted.size() == 1);
    CHECK(lane.posted.front().kind == FakeLane::Posted::close_window);
    lane.complete();
  }

  std::vector<std::byte> memory = std::vector<std::byte>(100'000);
  FakeWorker worker;
  FakeLane lane{worker};
};

struct CardWithoutWindows : Card {
  CardWithoutWindows() : Card(0) {}
};

}  // namespace

TEST_CASE_FIXTURE(Card, "a send ends only when its window has closed, whatever the answer") {
  for (const wire::Kind answer : {wire::Kind::release, wire::Kind::refuse, wire::Kind::dropped}) {
    Operation<> sending = send();
    const wire::Offer offer = take_offer();
    CHECK(worker.windows == std::set{offer.key});
    CHECK(worker.remote_keys.empty());
    if (answer == wire::Kind::dropped) sending.cancel(), lane.take(wire::Kind::recall);
    lane.receive(answer, offer.request);
    CHECK_FALSE(sending.ready());
    finish_closing();
    CHECK(sending.status().ok() == (answer == wire::Kind::release));
    CHECK(sending.ready());
    CHECK(worker.windows.empty());
  }
}

TEST_CASE_FIXTURE(Card, "a window that the provider has no room to close is closed later") {
  const Operation<> sending = send();
  const wire::Offer offer = take_offer();
  lane.is_full = true;
  lane.receive(wire::Kind::release, offer.request);
  lane.is_full = false;
  worker.settle();
  CHECK_FALSE(sending.ready());
  finish_closing();
  CHECK(sending.status() == Code::ok);
}

TEST_CASE_FIXTURE(Card, "a send that is asked for streams while its window closes") {
  const Operation<> sending = send();
  lane.receive(wire::Kind::ask, take_offer().request, bytes_of(wire::Ask{.request = 5, .length = 10}));
  CHECK(lane.take(wire::Kind::data).body.size() == 10);
  CHECK_FALSE(sending.ready());
  finish_closing();
  CHECK(sending.status() == Code::ok);
}

TEST_CASE_FIXTURE(Card, "a send whose window is open keeps its turn, or closes it without having been offered") {
  lane.is_full = true;
  Operation<> first = send();
  const Operation<> second = send();
  CHECK(worker.windows.size() == 1);
  SUBCASE("cancelled") {
    CHECK_FALSE(first.withdraw());
    first.cancel();
    lane.is_full = false;
    worker.settle();
    CHECK_FALSE(first.ready());
    finish_closing();
    CHECK(first.status() == Code::cancelled);
    CHECK(std::set{take_offer().key} == worker.windows);
  }
  SUBCASE("offered") {
    const std::uint64_t key = *worker.windows.begin();
    lane.is_full = false;
    worker.settle();
    CHECK(take_offer().key == key);
    CHECK(take_offer().key != key);
  }
  CHECK(lane.sent.empty());
  worker.shut_down();
  CHECK(worker.windows.empty());
}

TEST_CASE_FIXTURE(Card, "an active message keeps its header, however often its offer finds the provider full") {
  lane.is_full = true;
  const Operation<> sending(lane->sends.send_active(3, bytes_in("header"), Bytes(memory), {}));
  for (int turn = 0; turn < 3; ++turn) worker.engine->progress();
  lane.is_full = false;
  worker.settle();
  const std::string body = lane.take(wire::Kind::active_offer).body;
  CHECK(body.size() == 6 + sizeof(wire::Offer));
  CHECK(body.starts_with("header"));
  worker.shut_down();
}

TEST_CASE_FIXTURE(Card, "a send that can have no window has a registration of its own, which ends with it") {
  worker.has_windows_left = false;
  const Operation<> sending = send();
  const wire::Offer offer = take_offer();
  CHECK(worker.remote_keys == std::set{offer.key});
  lane.receive(wire::Kind::release, offer.request);
  CHECK(sending.status() == Code::ok);
  CHECK(worker.remote_keys.empty());
}

TEST_CASE_FIXTURE(Card, "a send that was released succeeds even if the connection fails while its window closes") {
  const Operation<> sending = send();
  lane.receive(wire::Kind::release, take_offer().request);
  lane->link.fail(Status(Code::peer_lost));
  lane.complete(HEDDLE_EVENT_RETURNED);
  CHECK(sending.status() == Code::ok);
  CHECK(worker.windows.empty());
}

TEST_CASE_FIXTURE(Card, "a revoke and a close end when the window has closed") {
  for (const bool asks : {true, false}) {
    Exposure region = expose();
    const std::uint64_t secret = secret_of(region);
    CHECK(worker.windows == std::set{secret});
    const Operation<> ending(asks ? region.revoke(no_timeout) : region.close());
    lane.take(asks ? wire::Kind::revoke : wire::Kind::gone);
    if (asks) lane.receive(wire::Kind::revoked, 1);
    CHECK_FALSE(ending.ready());
    finish_closing();
    CHECK(ending.status() == Code::ok);
    CHECK(worker.windows.empty());
  }
}

TEST_CASE_FIXTURE(Card, "a window that does not close costs its connection, but only once its close is given up") {
  Exposure region = expose();
  secret_of(region);
  Operation<> ending(region.close());
  Completions& completions = worker.engine->completions;
  CHECK(completions.timers.empty());
  ending.cancel();
  for (int looks = 0; looks < 20 && lane.failure.ok(); ++looks) completions.expire(completions.timers.next());
  CHECK(lane.failure == Code::aborted);
  lane.complete(HEDDLE_EVENT_RETURNED);
  CHECK(ending.status() == Code::ok);
}

TEST_CASE_FIXTURE(Card, "a window whose holder has not answered keeps its key") {
  Exposure region = expose();
  const std::uint64_t secret = secret_of(region);
  region.end_access();
  finish_closing();
  lane.take(wire::Kind::revoke);
  CHECK(worker.windows == std::set{secret});
  lane.receive(wire::Kind::revoked, 1);
  CHECK(worker.windows.empty());
}

TEST_CASE_FIXTURE(CardWithoutWindows, "a key that a late put may use is not given again until its holder answers") {
  const auto next_secret = [&] {
    Exposure region = expose();
    return secret_of(region);
  };
  const std::uint64_t first = next_secret();
  const std::uint64_t second = next_secret();
  const std::uint64_t third = next_secret();
  CHECK(std::set{first, second, third}.size() == 3);
  CHECK(worker.remote_keys.empty());
  lane.receive(wire::Kind::revoked, 1);
  CHECK(next_secret() == first);
}

}  // namespace heddle::detail
