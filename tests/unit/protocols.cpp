// Each protocol's state machine, given events that are on time, early, late or repeated.
#include "fake_lane.hpp"

namespace heddle::detail {
namespace {

using namespace std::chrono_literals;

struct OneLane {
  [[nodiscard]] bool was_rejected_for(std::string_view why) const {
    return lane.failure.code() == Code::protocol_error && std::string_view(lane.failure.message()).ends_with(why);
  }

  /// Posts a receive, and has the peer offer it a message of the buffer's size.
  Operation<Received> receive_offer(bool is_pullable, std::chrono::nanoseconds timeout = no_timeout) {
    Operation<Received> receive(worker.engine->matcher.receive(1, buffer, nullptr, timeout));
    const wire::Offer offer{
        .request = 42, .length = buffer.size(), .address = 0x7000, .key = 8, .pullable = is_pullable};
    lane.receive(wire::Kind::offer, 1, bytes_of(offer));
    return receive;
  }

  Operation<> get() {
    return Operation<>(lane->transfers.get(MutableBytes(buffer).first(100), lane.key(), 0, no_timeout));
  }

  std::vector<std::byte> buffer = std::vector<std::byte>(FakeWorker::max_transfer + 100, std::byte{'b'});
  FakeWorker worker;
  FakeLane lane{worker};
};

}  // namespace

TEST_CASE_FIXTURE(OneLane, "sends keep their order when the provider is full for a while") {
  CHECK(lane->sends.try_send(lane->link, 1, bytes_in("first")));
  lane.is_full = true;
  CHECK_FALSE(lane->sends.try_send(lane->link, 2, bytes_in("second")));
  const Operation<> second(lane->sends.send(2, bytes_in("second"), {}));
  lane.is_full = false;
  CHECK_FALSE(lane->sends.try_send(lane->link, 3, bytes_in("third")));
  const Operation<> third(lane->sends.send_active(3, bytes_in("head"), bytes_in("third"), {}));
  CHECK((second.status().ok() && third.status().ok()));
  CHECK(lane.take(wire::Kind::eager).body == "first");
  CHECK(lane.take(wire::Kind::eager).body == "second");
  CHECK(lane.take(wire::Kind::active).body == "headthird");
}

TEST_CASE_FIXTURE(OneLane, "a message of any kind for which the peer had no slot ends the connection") {
  wire::Kind kind = wire::Kind::credit;
  SUBCASE("credit") {}
  SUBCASE("tagged") { kind = wire::Kind::eager; }
  SUBCASE("active") { kind = wire::Kind::active; }
  worker.engine->handlers.set(0, [](Message) {});
  lane.is_full = true;  // so no slot goes back
  for (unsigned i = 0; i < FakeWorker::slots; ++i) lane.receive(kind, 0);
  CHECK(lane.failure.ok());
  lane.receive(kind, 0);
  CHECK(was_rejected_for("sent without credit"));
}

TEST_CASE_FIXTURE(OneLane, "a long send lends its buffer until the peer has answered, once") {
  const Operation<> send(lane->sends.send(1, Bytes(buffer), {}));
  const auto offer = lane.take(wire::Kind::offer).as<wire::Offer>();
  CHECK(offer.address == reinterpret_cast<std::uintptr_t>(buffer.data()));
  CHECK_FALSE(send.ready());

  SUBCASE("by releasing it") {
    lane.receive(wire::Kind::release, offer.request);
    CHECK(send.status().ok());
  }
  SUBCASE("by refusing it") {
    lane.receive(wire::Kind::refuse, offer.request);
    CHECK(send.status().code() == Code::refused);
  }
  SUBCASE("by asking for a part of it") {
    lane.receive(wire::Kind::ask, offer.request, bytes_of(wire::Ask{.request = 7, .length = 1500}));
    const FakeLane::Sent first = lane.take(wire::Kind::data);
    CHECK(first.word == 7);
    CHECK(first.body + lane.take(wire::Kind::data).body == std::string(1500, 'b'));
    CHECK(send.status().ok());
  }
  CHECK(lane.failure.ok());
  lane.receive(wire::Kind::release, offer.request);
  CHECK(was_rejected_for("it released a message that was not offered"));
}

TEST_CASE_FIXTURE(OneLane, "a peer cannot ask for more than was offered, or answer another peer's offer") {
  FakeLane other(worker);
  const Operation<> send(lane->sends.send(1, Bytes(buffer), {}));
  const auto offer = lane.take(wire::Kind::offer).as<wire::Offer>();
  other.receive(wire::Kind::release, offer.request);
  CHECK(other.failure.code() == Code::protocol_error);
  CHECK_FALSE(send.ready());
  lane.receive(wire::Kind::ask, offer.request, bytes_of(wire::Ask{.length = buffer.size() + 1}));
  CHECK(was_rejected_for("it asked for data that was not offered"));
  CHECK(lane.sent.empty());
  worker.shut_down();
}

TEST_CASE_FIXTURE(OneLane, "a receive pulls in pieces, and ends only once the release has been posted") {
  const auto receive = receive_offer(true);
  REQUIRE(lane.posted.size() == 2);
  CHECK(lane.posted.back().work.remote_address == 0x7000 + buffer.size() / 2);
  CHECK(lane.posted.back().work.length == buffer.size() / 2);
  lane.complete();
  CHECK(lane.sent.empty());
  lane.is_full = true;
  lane.complete();
  CHECK_FALSE(receive.ready());
  lane.is_full = false;
  worker.settle();
  CHECK(lane.take(wire::Kind::release).word == 42);
  CHECK(receive.result().length == buffer.size());
  CHECK(receive.status().ok());
}

TEST_CASE_FIXTURE(OneLane, "a receive that has all its data succeeds at its deadline, and the release follows") {
  const auto receive = receive_offer(true, 1h);
  lane.is_full = true;
  lane.complete();
  lane.complete();
  CHECK(worker.engine->completions.expire(Clock::now() + 2h) == 1);
  CHECK(receive.status().ok());
  lane.is_full = false;
  worker.settle();
  CHECK(lane.take(wire::Kind::release).word == 42);
  CHECK(lane.failure.ok());
}

TEST_CASE_FIXTURE(OneLane, "a pull that fails keeps its buffer until the device has given all of it back") {
  const auto receive = receive_offer(true);
  lane->link.abort("testing");
  lane.complete(HEDDLE_EVENT_RETURNED);
  CHECK_FALSE(receive.ready());
  lane.complete();
  CHECK(receive.status().code() == Code::aborted);
  CHECK(lane.sent.empty());
}

TEST_CASE_FIXTURE(OneLane, "a receive takes exactly the data that it has asked for") {
  buffer.resize(10);
  const auto receive = receive_offer(false);
  const auto ask = lane.take(wire::Kind::ask).as<wire::Ask>();
  lane.receive(wire::Kind::data, ask.request, bytes_in("012345"));
  SUBCASE("and no more in one piece") {
    lane.receive(wire::Kind::data, ask.request, bytes_in("6789X"));
    CHECK(receive.status().code() == Code::protocol_error);
    CHECK(text_in(buffer) == "012345bbbb");
  }
  SUBCASE("and no more once it has ended") {
    lane.receive(wire::Kind::data, ask.request, bytes_in("6789"));
    CHECK(receive.status().ok());
    lane.receive(wire::Kind::data, ask.request, {});
    CHECK(text_in(buffer) == "0123456789");
  }
  CHECK(was_rejected_for("it sent data that was not asked for"));
}

TEST_CASE_FIXTURE(OneLane, "a get is posted by its call, and holds back a flush and an after_prior message") {
  const Operation<> transfer = get();
  CHECK(lane.posted.size() == 1);
  const Operation<> message(lane->sends.send(1, bytes_in("after"), {.after_prior = true}));
  const Operation<> flush(lane->flushes.start(no_timeout));
  worker.settle();
  CHECK(lane.sent.empty());
  lane.complete();
  CHECK((transfer.status().ok() && message.status().ok()));
  CHECK(lane.take(wire::Kind::eager).body == "after");
  const std::uint64_t question = lane.take(wire::Kind::flush).word;
  CHECK_FALSE(flush.ready());
  lane.receive(wire::Kind::flushed, question);
  CHECK(flush.status().ok());
  lane.receive(wire::Kind::flushed, question);
  CHECK(was_rejected_for("it answered a flush that was not sent"));
}

TEST_CASE_FIXTURE(OneLane, "an answer may come after its flush was cancelled") {
  Operation<> flush(lane->flushes.start(no_timeout));
  flush.cancel();
  CHECK(flush.status().code() == Code::cancelled);
  flush = {};
  const Operation<> transfer = get();  // which takes the flush's request
  lane.receive(wire::Kind::flushed, lane.take(wire::Kind::flush).word);
  CHECK((lane.failure.ok() && !transfer.ready()));
  lane.complete();
  CHECK(transfer.status().ok());
}

TEST_CASE_FIXTURE(OneLane, "a batch ends after all its pieces") {
  const MutableBytes whole(buffer);
  const std::array gets{Get{whole.first(10), Key(lane.key()), 500}, Get{whole.last(20), Key(lane.key()), 0}};
  const Operation<> batch(lane->batches.get(gets, {}));
  REQUIRE(lane.posted.size() == 2);
  CHECK(lane.posted.front().work.remote_address == lane.key().address + 500);
  std::swap(lane.posted.front(), lane.posted.back());
  lane.complete();
  CHECK_FALSE(batch.ready());
  lane.complete();
  CHECK(batch.status().ok());
}

TEST_CASE_FIXTURE(OneLane, "an atomic takes one answer") {
  const Operation<std::uint64_t> add(lane->atomics.start({.operand = 3}, lane.key(), 8, no_timeout));
  const auto question = lane.take(wire::Kind::atomic).as<wire::Atomic>();
  CHECK(question.address == lane.key().address + 8);
  lane.receive(wire::Kind::fetched, question.request, bytes_of(std::uint64_t{40}));
  lane.receive(wire::Kind::fetched, question.request, bytes_of(std::uint64_t{41}));
  CHECK(add.result() == 40);
  CHECK(was_rejected_for("it answered an atomic that was not sent"));
}

TEST_CASE_FIXTURE(OneLane, "a swap on a device is repeated until it has guessed the old value") {
  const Operation<std::uint64_t> swap(
      lane->atomics.start({.kind = wire::AtomicKind::swap}, lane.key(true), 0, no_timeout));
  for (const auto& [guess, found] : {std::pair<std::uint64_t, std::uint64_t>{0, 5}, {5, 6}, {6, 6}}) {
    REQUIRE(lane.posted.size() == 1);
    CHECK(lane.posted.front().expected == guess);
    std::memcpy(lane.posted.front().work.data, &found, sizeof found);
    lane.complete();
  }
  CHECK((swap.status().ok() && swap.result() == 6));
}

TEST_CASE_FIXTURE(OneLane, "a target keeps only so many questions that it cannot answer yet") {
  lane.is_full = true;
  for (unsigned i = 0; i < wire::max_questions; ++i) lane.receive(wire::Kind::flush, i);
  CHECK(lane.failure.ok());
  lane.receive(wire::Kind::flush, 0);
  CHECK(was_rejected_for("it has too many gets, atomics and flushes unanswered"));
}

}  // namespace heddle::detail
