// Requests that are given up, and keys that are revoked, with the peer's answers on time, crossing, or false.
#include "fake_lane.hpp"

namespace heddle::detail {
namespace {

using namespace std::chrono_literals;

struct LongTransfers {
  static constexpr std::size_t pieces_at_once = (2 << 20) / FakeWorker::max_transfer;

  Operation<Received> receive_offer(bool is_pullable) {
    Operation<Received> receive(worker.engine->matcher.receive(1, buffer, nullptr));
    offer(42, is_pullable);
    return receive;
  }
  void offer(std::uint64_t send, bool is_pullable = true) {
    lane.receive(wire::Kind::offer, 1, bytes_of(wire::Offer{send, buffer.size(), 0x7000, 8, is_pullable}));
  }
  /// The device finishes what it has, and returns how much that was.
  std::size_t drain() {
    std::size_t count = 0;
    for (; !lane.posted.empty(); ++count) lane.complete();
    return count;
  }
  [[nodiscard]] KeyFields key(std::uint64_t region) const {
    KeyFields fields = FakeLane::key();
    fields.length = buffer.size();
    fields.region = region;
    return fields;
  }
  /// The request that is waiting for its peer looks at it once more.
  void look() const { worker.engine->completions.expire(worker.engine->completions.timers.next()); }

  std::vector<std::byte> buffer = std::vector<std::byte>(5 << 20);
  FakeWorker worker;
  FakeLane lane{worker};
};

}  // namespace

TEST_CASE_FIXTURE(LongTransfers, "a send that is cancelled ends with its offer's answer, whichever that is") {
  Operation<> send(lane->sends.send(1, Bytes(buffer), {}));
  const std::uint64_t id = lane.take(wire::Kind::offer).as<wire::Offer>().request;
  send.cancel();
  send.cancel();
  CHECK(lane.take(wire::Kind::recall).word == id);
  CHECK_FALSE(send.ready());
  Code expected = Code::cancelled;
  SUBCASE("dropped") { lane.receive(wire::Kind::dropped, id); }
  SUBCASE("refused") { lane.receive(wire::Kind::refuse, id); }
  SUBCASE("asked for") {
    lane.receive(wire::Kind::ask, id, bytes_of(wire::Ask{.request = 7, .length = 10}));
    CHECK(lane.take(wire::Kind::cut).word == 7);
  }
  SUBCASE("released") {
    lane.receive(wire::Kind::release, id);
    expected = Code::ok;
  }
  CHECK(send.status() == expected);
  CHECK((lane.sent.empty() && lane.failure.ok()));
}

TEST_CASE_FIXTURE(LongTransfers, "a send that lends nothing ends at once, and its offer still takes only one answer") {
  const std::array<Bytes, 2> list = {Bytes(buffer).first(2000), Bytes(buffer).last(2000)};
  Operation<> send(lane->sends.send(1, Gather(list), {}));
  const std::uint64_t id = lane.take(wire::Kind::offer).as<wire::Offer>().request;
  send.cancel();
  CHECK(send.status() == Code::cancelled);
  lane.take(wire::Kind::recall);
  lane.receive(wire::Kind::ask, id, bytes_of(wire::Ask{.request = 7, .length = 10}));
  CHECK(lane.take(wire::Kind::cut).word == 7);
  CHECK(lane.failure.ok());
  lane.receive(wire::Kind::dropped, id);
  CHECK(lane.failure == Code::protocol_error);
}

TEST_CASE_FIXTURE(LongTransfers, "a peer that does not let go has peer.grace if it is silent, and else peer.timeout") {
  Operation<> send(lane->sends.send(1, Bytes(buffer), {}));
  send.cancel();
  for (const bool speaks : {true, false}) {
    SUBCASE(speaks ? "it speaks" : "it is silent") {
      int looks = 0;
      for (; lane.failure.ok() && looks < 1000; ++looks) {
        if (speaks) lane.queue(wire::Kind::credit, 0);
        worker.engine->poller.poll();
        look();
      }
      CHECK(looks == (speaks ? 120 : 4));
      CHECK(lane.failure == test::Mentions{speaks ? "peer.timeout, 30 s" : "peer.grace, 1 s"});
    }
  }
  worker.shut_down();
  CHECK(send.status() == Code::cancelled);
}

TEST_CASE_FIXTURE(LongTransfers,
                  "a pull that either side gives up drains what the device has, and only then is answered") {
  Operation<Received> receive = receive_offer(true);
  REQUIRE(lane.posted.size() == pieces_at_once);
  wire::Kind answer = wire::Kind::refuse;
  SUBCASE("the receiver") { receive.cancel(); }
  SUBCASE("the sender") {
    lane.receive(wire::Kind::recall, 42);
    answer = wire::Kind::dropped;
  }
  CHECK((lane.sent.empty() && !receive.ready()));
  CHECK(drain() == pieces_at_once);
  CHECK(lane.take(answer).word == 42);
  CHECK(receive.status() == (answer == wire::Kind::refuse ? Code::cancelled : Code::withdrawn));
  lane.receive(wire::Kind::recall, 42);
  CHECK((lane.sent.empty() && lane.failure.ok()));
}

TEST_CASE_FIXTURE(LongTransfers, "a receive that has asked ends at once, and what still comes lands nowhere") {
  Operation<Received> receive = receive_offer(false);
  const std::uint64_t id = lane.take(wire::Kind::ask).as<wire::Ask>().request;
  receive.cancel();
  CHECK(receive.status() == Code::cancelled);
  CHECK(lane.take(wire::Kind::stop).word == 42);
  lane.receive(wire::Kind::data, id, bytes_in("late"));
  lane.receive(wire::Kind::cut, id);
  CHECK((buffer.front() == std::byte{0} && lane.failure.ok()));
}

TEST_CASE_FIXTURE(LongTransfers, "a receive that has asked for a short message waits for it, for the grace") {
  buffer.resize(4);
  Operation<Received> receive = receive_offer(false);
  const std::uint64_t id = lane.take(wire::Kind::ask).as<wire::Ask>().request;
  receive.cancel();
  SUBCASE("and it comes") {
    lane.receive(wire::Kind::data, id, bytes_in("late"));
    CHECK((receive.status().ok() && text_in(buffer) == "late"));
  }
  SUBCASE("and it does not") {
    for (unsigned count = 0; count < Grace::looks_in_grace; ++count) look();
    CHECK(receive.status() == Code::cancelled);
    lane.take(wire::Kind::stop);
  }
  CHECK(lane.failure.ok());
}

TEST_CASE_FIXTURE(LongTransfers, "a notification that was offered and cancelled outlasts its put, for its answer") {
  FakeWorker in_order(FakeWorker::usual | HEDDLE_CAP_SEND_AFTER_WRITE);
  FakeLane full(in_order);
  const Bytes filling = Bytes(buffer).first(1000);
  for (int count = 0; count < 10'000 && full->link.credits().has_bytes_for_tagged(wire::cost_of(0)); ++count) {
    if (!full->sends.try_send(full->link, 0, filling) && !full->sends.try_send(full->link, 0, {}))
      full.receive(wire::Kind::credit, 0);
  }
  full.sent.clear();
  Operation<> put(full->sends.notify_after(full->transfers.put(bytes_in("data"), key(1), 0, {}), {.notify = 1}));
  full.take(wire::Kind::settle);
  full.receive(wire::Kind::settled, 0);
  const std::uint64_t id = full.take(wire::Kind::offer).as<wire::Offer>().request;
  put.cancel();
  full.complete();
  CHECK_FALSE(put.ready());
  full.receive(wire::Kind::dropped, id);
  CHECK(put.status() == Code::cancelled);
  CHECK(full.failure.ok());
}

TEST_CASE_FIXTURE(LongTransfers, "a put can be cancelled after its notification has been held back") {
  const auto put = [&] {
    return Operation<>(lane->sends.notify_after(lane->transfers.put(buffer, key(1), 0, {}), {.notify = 1}));
  };
  Operation<> first = put();
  Operation<> second = put();
  first.cancel();
  while (!first.ready()) lane.complete();
  second.cancel();
  CHECK(drain() <= pieces_at_once);
  CHECK(second.status() == Code::prior_failed);
}

TEST_CASE_FIXTURE(LongTransfers, "a stream of messages that takes every slot still lets a get's answer through") {
  Exposure region(worker.engine->completions, worker.engine->pipelines, *worker.engine->environment, buffer,
                  Access::read, {});
  (void)region.key_for(lane->grants, 0, buffer.size());
  std::vector<Operation<>> sends(std::size_t{100} * FakeWorker::slots);
  for (Operation<>& send : sends) send = Operation<>(lane->sends.send(1, Bytes(), {}));
  lane.receive(wire::Kind::get, wire::region_id(1, 0), bytes_of(wire::Get{.request = 9, .length = 1}));
  for (int round = 0; round < 10; ++round) lane.receive(wire::Kind::credit, 0);
  CHECK(std::ranges::count(lane.sent, wire::Kind::got, &FakeLane::Sent::kind) == 1);
  CHECK_FALSE(sends.back().ready());
  worker.shut_down();
}

TEST_CASE_FIXTURE(LongTransfers, "a claimed offer frees its place when it is answered, though its message lives") {
  for (std::uint64_t send = 0; send < lane->link.terms.offers; ++send) offer(send);
  std::vector<Message> kept;
  kept.reserve(3);
  for (std::uint64_t send = 0; send < 3; ++send)
    kept.push_back(Operation<Message>(worker.engine->matcher.probe(1, nullptr, no_timeout, true)).get());
  CHECK(kept[0].receive_into(MutableBytes()).status() == Code::truncated);
  kept[1].refuse();
  lane.receive(wire::Kind::recall, 2);
  for (int more = 0; more < 3; ++more) offer(0);
  kept.clear();
  CHECK(lane.failure.ok());
  offer(0);
  CHECK(lane.failure == Code::protocol_error);
}

TEST_CASE_FIXTURE(LongTransfers, "offers that wait can be recalled in any order, also once they have moved") {
  constexpr std::uint64_t count = 20'000;
  const auto recall = [&](std::uint64_t send) {
    lane.receive(wire::Kind::recall, send);
    REQUIRE(lane.take(wire::Kind::dropped).word == send);
  };
  for (std::uint64_t send = 0; send < count; ++send) offer(send);
  for (std::uint64_t step = 0; step < count; ++step) {
    if (step % 5000 == 4999) worker.engine->store.trim();
    recall(step * 7919 % count);
  }
  CHECK(lane->link.meter.unexpected_bytes.get() == 0);
}

TEST_CASE_FIXTURE(LongTransfers, "long transfers take turns, and a message passes them") {
  const Operation<> first(lane->transfers.put(buffer, key(1), 0, {}));
  const Operation<> second(lane->transfers.get(MutableBytes(buffer).first(8), key(1), 0, no_timeout));
  CHECK(lane->sends.try_send(lane->link, 1, {}));
  std::size_t pieces = 0;
  for (; !second.ready(); ++pieces) lane.complete();
  CHECK(pieces <= 3 * pieces_at_once / 2 + 1);
  CHECK_FALSE(first.ready());
  drain();
  CHECK(first.status() == Code::ok);
}

TEST_CASE_FIXTURE(LongTransfers, "a holder answers a revoke once its device has finished with that region") {
  const std::uint64_t region = wire::region_id(1, 3);
  const std::uint64_t successor = wire::region_id(2, 3);
  const Operation<> under_way(lane->transfers.get(buffer, key(region), 0, no_timeout));
  const Operation<> queued(lane->transfers.put(bytes_in("late"), key(region), 0, {}));
  lane.receive(wire::Kind::revoke, region);
  lane.receive(wire::Kind::revoke, wire::region_id(1, 4));
  while (lane.posted.size() > 1) lane.complete();
  CHECK(lane.sent.empty());
  lane.complete();
  CHECK(lane.take(wire::Kind::revoked).word == 1);
  CHECK(lane.take(wire::Kind::revoked).word == 2);
  CHECK(under_way.status() == Code::access_denied);
  CHECK(queued.status() == Code::access_denied);

  const Operation<> fresh(lane->transfers.put(bytes_in("new"), key(successor), 0, {}));
  CHECK(drain() == 1);
  CHECK(fresh.status() == Code::ok);
  lane.receive(wire::Kind::gone, successor);
  for (const std::uint64_t stale : {region, successor})
    CHECK(Operation<>(lane->transfers.put(bytes_in("x"), key(stale), 0, {})).status() == Code::access_denied);
}

TEST_CASE_FIXTURE(LongTransfers, "an owner serves a region until all its holders have answered") {
  FakeLane other(worker);
  Exposure region(worker.engine->completions, worker.engine->pipelines, *worker.engine->environment, buffer,
                  Access::read_write, {});
  for (FakeLane* each : {&lane, &other}) (void)region.key_for((*each)->grants, 0, buffer.size());
  const Operation<> revoke(region.revoke(no_timeout));
  const std::uint64_t id = lane.take(wire::Kind::revoke).word;
  CHECK(lane->grants.find(id)->region == &region);
  lane.receive(wire::Kind::revoked, 1);
  CHECK(lane->grants.find(id) == nullptr);
  CHECK_FALSE(revoke.ready());
  other.receive(wire::Kind::revoked, 2);
  CHECK(other.failure == Code::protocol_error);
  CHECK(revoke.status() == Code::ok);

  lane.receive(wire::Kind::get, id, bytes_of(wire::Get{.request = 9, .length = 1}));
  CHECK(lane.take(wire::Kind::denied).word == 9);
  CHECK(lane.failure.ok());
}

}  // namespace heddle::detail
