// Field cases that take many messages or connections.
#include <cstring>
#include <deque>

#include "conformance/side.hpp"
#include "support/resident.hpp"

namespace heddle::test {
namespace {

/// Sends each number under its own tag, as fast as the backlog allows.
void flood(Side& side, std::uint64_t count) {
  std::deque<std::pair<std::uint64_t, Operation<>>> sends;
  side.sync();
  for (std::uint64_t i = 0; i < count; ++i) {
    REQUIRE(side.peer.writable().wait() == Code::ok);
    auto& [number, send] = sends.emplace_back(i, Operation<>());
    send = side.peer.send(i, bytes_of(number));
    for (; !sends.empty() && sends.front().second.ready(); sends.pop_front()) {
      REQUIRE(sends.front().second.status() == Code::ok);
    }
  }
  for (auto& [number, send] : sends) REQUIRE(send.wait() == Code::ok);
}

void meet_once(Side& side, const std::string& other, std::uint64_t round) {
  auto dial = side.worker->connect(other);
  Endpoint accepted = side.listener.accept().get();
  Endpoint dialled = dial.get();
  REQUIRE(dialled.id() != accepted.id());
  std::vector<Operation<>> sends;
  for (const Tag tag : {round, round + 1}) sends.push_back(dialled.send(tag, {}));
  for (const Tag tag : {round, round + 1}) REQUIRE(accepted.recv(any_tag, {}).get().tag == tag);
  finish_all(sends);
  REQUIRE(dialled.close().wait() == Code::ok);
  REQUIRE(accepted.recv(any_tag, {}).wait() == Code::closed);
}

}  // namespace

TEST_CASE("T7: sends that nobody receives stay within their budgets, their stall is logged, and none is lost") {
  const std::uint64_t count = sized(1'000'000, 2000);
  const std::size_t budget = sized(16 << 20, 128 << 10);
  const std::size_t offers = sized(100'000, 500);
  run_pair(
      [&](Side& side) {
        std::uint64_t number = 0;
        const MutableBytes in = std::as_writable_bytes(std::span(&number, 1));
        const std::size_t before = resident_baseline();
        side.sync();
        side.progress_until([&] { return side.log == Mentions{"protocol.offers"}; });
        side.linger();
        const std::size_t bound = budget + 168 * offers;
        CHECK(side.peer.counters().unexpected_bytes <= bound);
        // A provider's pools grow too.
        if (resident_bytes_are_known()) CHECK(resident_bytes() < before + bound * 5 / 4 + (2 << 20));
        for (std::uint64_t i = 0; i < count; ++i) {
          const Tag tag = side.worker->recv(i % 2 ? Match(i) : any_tag, in).get().tag;
          if (tag != i || number != i) FAIL("message ", i, " has tag ", tag, " and holds ", number);
        }
        CHECK(side.peer.counters().messages_received == count);
      },
      [&](Side& side) { flood(side, count); },
      {{"protocol.unexpected_budget", std::to_string(budget)},
       {"protocol.offers", std::to_string(offers)},
       {"protocol.rendezvous_threshold", "auto"}});
}

TEST_CASE("sends far beyond the budget can be received last first, and an active message gets past them") {
  const auto script = [](Side& side) {
    const std::size_t scale = side.peer.info().emulated ? sized(1, 20) : 1;
    const std::array<std::pair<std::size_t, std::size_t>, 4> loads = {
        {{100, 64 << 10}, {5000, 1 << 10}, {sized(10'000, 300) / scale, 300'000}, {100'000 / scale, 8}}};
    std::size_t marks = 0;
    side.worker->set_handler(1, [&](Message) { ++marks; });
    for (const auto& [count, size] : loads) {
      Buffer out(size + 8, size);
      const auto part = [&, length = size](Tag tag) { return out.bytes().subspan(tag % 8, length); };
      std::vector<Operation<>> operations;
      if (!side.is_server) {
        for (Tag tag = 0; tag < count; ++tag) operations.push_back(side.peer.send(tag, part(tag)));
        operations.push_back(side.peer.send_active(1, {}));
        finish_all(operations);
        continue;
      }
      side.progress_until([&] { return std::exchange(marks, 0) != 0; });
      // Several at a time, so that a loaded machine need not switch processes for each.
      std::deque<std::pair<Buffer, Operation<Received>>> receives;
      for (Tag next = count; next != 0 || !receives.empty(); receives.pop_front()) {
        while (next != 0 && receives.size() < 100) {
          auto& [in, receive] = receives.emplace_back(Buffer(size), Operation<Received>());
          receive = side.peer.recv(--next, in.bytes());
        }
        auto& [in, receive] = receives.front();
        const Bytes sent = part(receive.get().tag);
        if (!are_equal(in.bytes(), sent)) FAIL("a message is wrong");
      }
    }
    // Soft-RoCE takes no device memory, which is worth one warning.
    if (side.peer.info().device.starts_with("rxe") && side.log.starts_with("a card refuses device memory"))
      side.log.erase(0, side.log.find('\n') + 1);
    CHECK(side.log == "");
  };
  run_both(script);
}

TEST_CASE("C4: workers that dial each other at once get two connections, and one may restart on its port") {
  // So few completion slots allow 24 queue pairs, which a leak would soon use up.
  const Overrides few_queue_pairs = {{"verbs.receive_queue", "16"}, {"verbs.completion_queue", "64"}};
  run_both(
      [](Side& side) {
        const std::string own = side.listener.address();
        const std::string other = "127.0.0.1:" + std::to_string(side.trade(side.listener.port()));
        meet_once(side, other, 0);
        side.sync();
        side.linger();
        const std::size_t baseline = open_descriptors();
        side.sync();
        for (std::uint64_t round = 1; round < sized(500, 14); ++round) meet_once(side, other, round);
        side.progress_until([&] { return open_descriptors() <= baseline && side.worker->peers().size() == 1; });
        side.sync();

        if (side.is_server) {
          side.worker.emplace(side.context);
          side.listener = side.worker->listen(own);
        }
        CHECK(side.ending() == (side.is_server ? Code::cancelled : Code::peer_lost));
        side.sync();
        meet_once(side, other, 7);
        side.sync();
      },
      few_queue_pairs);
}

}  // namespace heddle::test
