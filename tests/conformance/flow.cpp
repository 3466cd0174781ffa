// Credits, the backlog, and what needs whose progress.
#include <algorithm>
#include <deque>
#include <numeric>

#include "conformance/side.hpp"

namespace heddle::test {
namespace {

/// Sends each number, waiting for room whenever the backlog is full. Returns how often it was.
int send_numbers(Side& side, const std::vector<std::uint64_t>& numbers, std::vector<Operation<>>& sends) {
  int refusals = 0;
  for (const std::uint64_t& number : numbers) {
    auto send = side.peer.send(1, std::as_bytes(std::span(&number, 1)));
    if (send.status() == Code::full) {
      if (refusals++ == 0) side.sync();
      REQUIRE(side.peer.writable().wait() == Code::ok);
      send = side.peer.send(1, std::as_bytes(std::span(&number, 1)));
    }
    sends.push_back(std::move(send));
  }
  return refusals;
}

void receive_numbers(Side& side, std::uint64_t count) {
  constexpr std::uint64_t window = 64;
  std::vector<std::uint64_t> numbers(count, count);
  std::deque<Operation<Received>> receives;
  for (std::uint64_t posted = 0, done = 0; done < count; ++done) {
    for (; posted < std::min(count, done + window); ++posted) {
      receives.push_back(side.worker->recv(1, std::as_writable_bytes(std::span(&numbers[posted], 1))));
    }
    REQUIRE(receives.front().wait() == Code::ok);
    REQUIRE(numbers[done] == done);
    receives.pop_front();
  }
}

std::vector<std::uint64_t> count_to(std::size_t count) {
  std::vector<std::uint64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace

TEST_CASE("two sides that flood each other before either makes progress lose and reorder nothing") {
  run_both([](Side& side) {
    const auto numbers = count_to(2000);
    std::vector<Operation<>> sends;
    side.sync();
    CHECK(send_numbers(side, numbers, sends) == 0);
    side.sync_idle();
    receive_numbers(side, numbers.size());
    finish_all(sends);
  });
}

TEST_CASE("a full budget pushes back, then a full backlog refuses, and nothing is dropped") {
  constexpr std::size_t count = 400;
  run_pair(
      [](Side& side) {
        side.sync();
        receive_numbers(side, count);
      },
      [](Side& side) {
        const auto numbers = count_to(count);
        std::vector<Operation<>> sends;
        CHECK(send_numbers(side, numbers, sends) > 0);
        finish_all(sends);
      },
      {{"protocol.unexpected_budget", "4KiB"}, {"protocol.backlog", "50"}});
}

TEST_CASE("full budgets are reported, and hold up no put or get") {
  run_pair(
      [](Side& side) {
        Buffer target(100);
        Region region = side.worker->expose(target.bytes(), Access::read_write);
        side.trade_keys(region.key_for(side.peer));
        side.progress_until([&] { return side.log == Mentions{"protocol.offers"}; });
        side.sync();
        side.sync();
        receive_numbers(side, 100);
        side.sync();
        CHECK(target.fault(3) == "");
      },
      [](Side& side) {
        const Key key = side.trade_keys({});
        const auto numbers = count_to(100);
        std::vector<Operation<>> sends;
        send_numbers(side, numbers, sends);
        side.sync();
        Buffer data(100, 3);
        Buffer back(100);
        CHECK(side.peer.get(back.bytes(), key).wait() == Code::ok);
        CHECK(side.peer.put(data.bytes(), key).wait() == Code::ok);
        auto flush = side.peer.flush();
        side.linger();
        CHECK(sends.back().status() == Code::pending);
        CHECK(flush.status() == Code::pending);
        side.sync();
        CHECK(flush.wait() == Code::ok);
        for (const auto& send : sends) CHECK(send.status() == Code::ok);
        side.sync();
      },
      {{"protocol.unexpected_budget", "4KiB"}, {"protocol.offers", "8"}});
}

TEST_CASE("an operation that has ended needs no more progress from its side") {
  for (const bool sender_rests : {true, false}) {
    const auto script = [sender_rests](Side& side) {
      for (const std::size_t size : {std::size_t{8}, std::size_t{5000}, std::size_t{40000}, large}) {
        Buffer buffer = side.is_server ? Buffer(size) : Buffer(size, size);
        if (side.is_server) {
          CHECK(side.worker->recv(1, buffer.bytes()).wait() == Code::ok);
        } else {
          CHECK(side.peer.send(1, buffer.bytes()).wait() == Code::ok);
        }
        // If the other side still needs us, it never gets here.
        side.is_server != sender_rests ? side.sync_idle() : side.sync();
        CHECK(buffer.fault(size) == "");
      }
    };
    run_both(script);
  }
}

}  // namespace heddle::test
