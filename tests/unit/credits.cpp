#include "link/credits.hpp"

#include <deque>
#include <random>

#include "support/checks.hpp"

namespace heddle::test {
namespace {

using detail::Allowance;
using detail::Credits;
using detail::wire::Kind;

constexpr std::size_t largest_cost = 2048;

struct Message {
  std::uint64_t stamp;
  std::size_t cost;
};

/// One side of a connection, using its credits as a channel does.
struct Party {
  bool send(Party& to, std::size_t cost) {
    if (!credits.can_spend(cost)) return false;
    to.inbox.push_back({credits.stamp(Kind::eager), cost});
    credits.spend(cost);
    return true;
  }

  bool return_credits(Party& to) {
    if (!credits.is_due() || !credits.can_return()) return false;
    to.inbox.push_back({credits.stamp(Kind::credit), 0});
    credits.spend(0);
    return true;
  }

  bool receive() {
    if (inbox.empty()) return false;
    REQUIRE(inbox.size() <= granted.slots);
    REQUIRE(credits.accept(inbox.front().stamp));
    if (const std::size_t cost = inbox.front().cost) REQUIRE(credits.keep(kept.emplace_back(cost)));
    inbox.pop_front();
    return true;
  }

  bool match() {
    if (kept.empty()) return false;
    credits.let_go(kept.front());
    kept.pop_front();
    return true;
  }

  Allowance granted;
  Credits credits;
  std::deque<Message> inbox;
  std::deque<std::size_t> kept;
};

void settle(Party& a, Party& b) {
  int rounds = 0;
  while (a.receive() || b.receive() || a.match() || b.match() || a.return_credits(b) || b.return_credits(a)) {
    REQUIRE_MESSAGE(++rounds < 10'000, "credit messages answer each other for ever");
  }
}

}  // namespace

TEST_CASE("in any order of events, credits never overrun the receiver, never deadlock, and fall silent") {
  for (const auto& [for_a, for_b] : {std::pair<Allowance, Allowance>{{4, 4096}, {4, 4096}},
                                     {{5, 4096}, {64, 1 << 20}},
                                     {{1023, 1 << 30}, {1023, 5000}}}) {
    Party a{for_a, Credits(for_b, for_a, largest_cost, 0)};
    Party b{for_b, Credits(for_a, for_b, largest_cost, 0)};
    std::mt19937 random(for_a.slots);
    // Far enough for the 16-bit message numbers to wrap.
    for (int step = 1; a.credits.sent() < 70'000; ++step) {
      const bool first = random() % 2 == 0;
      Party& self = first ? a : b;
      Party& other = first ? b : a;
      const auto action = random() % 4;
      if (action == 0) self.send(other, random() % largest_cost);
      if (action == 1) self.receive();
      if (action == 2) self.match();
      if (action == 3) self.return_credits(other);
      if (step % 199 != 0) continue;
      settle(a, b);
      REQUIRE(a.credits.can_spend(largest_cost));
      REQUIRE(b.credits.can_spend(largest_cost));
      REQUIRE(a.credits.sent() == b.credits.received());
    }
  }
}

TEST_CASE("a message that is lost, repeated, unpaid for or too generous is noticed") {
  constexpr Allowance allowance{4, 4096};
  Credits credits(allowance, allowance, largest_cost, 0);
  const auto numbered = [](std::uint64_t number) { return number << 48; };
  CHECK(!credits.accept(numbered(1)));
  CHECK(!credits.accept(1 << 6));
  CHECK(!credits.accept(1 << 16));
  CHECK(credits.accept(numbered(0)));
  CHECK(!credits.accept(numbered(0)));
  for (std::uint64_t number = 1; number < 4; ++number) CHECK(credits.accept(numbered(number)));
  CHECK(credits.owes_all_slots());
  CHECK(credits.keep(4096));
  CHECK(!credits.keep(1));
}

}  // namespace heddle::test
