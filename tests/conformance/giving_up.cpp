// An operation that has started is given up, and ends alone.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <list>
#include <random>

#include "conformance/side.hpp"

namespace heddle::test {
namespace {

enum class Way : std::uint8_t { timeout, cancel, canceller, reclaim, destructor };
constexpr std::array all_ways = {Way::timeout, Way::cancel, Way::canceller, Way::reclaim, Way::destructor};

std::chrono::nanoseconds timeout_for(Way way) { return way == Way::timeout ? 100ms : no_timeout; }

void give_up(Side& side, Operation<> operation, Way way) {
  if (way == Way::destructor) return;
  if (way == Way::cancel) operation.cancel();
  if (way == Way::timeout || way == Way::cancel) {
    CHECK(operation.wait() == (way == Way::cancel ? Code::cancelled : Code::timed_out));
    return;
  }
  const Canceller canceller = operation.canceller();
  Status outcome(Code::pending);
  operation.then([&](const Status& status) { outcome = status; });
  way == Way::reclaim ? canceller.reclaim() : canceller.cancel();
  if (way == Way::reclaim) CHECK_FALSE(canceller.is_pending());
  side.progress_until([&] { return outcome != Code::pending; });
  CHECK(outcome == Code::cancelled);
}

/// Both sides call it.
void check_carries_on(Side& side) {
  Buffer out(large, 7);
  Buffer in(large);
  auto send = side.peer.send(7, out.bytes());
  CHECK(side.peer.recv(any_tag, in.bytes()).get().tag == 7);
  CHECK(in.fault(7) == "");
  CHECK(send.wait() == Code::ok);
}

}  // namespace

TEST_CASE("a long send that a handler keeps, or that nobody receives, ends alone however it is given up") {
  run_pair(
      [](Side& side) {
        std::vector<Message> kept;
        side.worker->set_handler(1, [&](Message message) { kept.push_back(std::move(message)); });
        for (std::size_t count = 1; count <= all_ways.size(); ++count) {
          side.progress_until([&] { return kept.size() >= count; });
          side.sync();
          side.sync();
          side.progress_until([&] { return side.peer.counters().messages_received >= 3 * count - 1; });
          // A send that has lent nothing may end before its recall is read here.
          side.progress_until([&] { return !side.peer.probe(2).ready(); });
          check_carries_on(side);
          Buffer in(large);
          CHECK(kept[count - 1].receive_into(in.bytes()).wait() == Code::withdrawn);
          CHECK(in.is_blank());
        }
        kept.clear();
        CHECK(side.peer.counters().unexpected_bytes == 0);
      },
      [](Side& side) {
        for (const Way way : all_ways) {
          Buffer out(large, 1);
          auto active = side.peer.send_active(1, {}, out.bytes(), {.timeout = timeout_for(way)});
          auto tagged = side.peer.send(2, out.bytes(), {.timeout = timeout_for(way)});
          side.sync();
          give_up(side, std::move(active), way);
          give_up(side, std::move(tagged), way);
          fill(out.bytes(), 2);
          CHECK(side.peer.flush().wait() == (way == Way::destructor ? Code::prior_failed : Code::ok));
          side.sync();
          check_carries_on(side);
        }
      });
}

TEST_CASE("a short message, and a short get, overtake a long put and a long receive") {
  constexpr std::size_t size = 32 << 20;
  run_pair(
      [](Side& side) {
        const Pages memory(2 * size);
        Region region = side.worker->expose(memory.bytes().first(size), Access::read_write);
        side.trade_keys(region.key_for(side.peer));
        auto send = side.peer.send(1, memory.bytes().last(size));
        for (const Tag tag : {2, 3}) CHECK(side.peer.recv(any_tag, {}).get().tag == tag);
        CHECK(memory.bytes()[size - 1] == std::byte{1});
        CHECK(send.wait() == Code::ok);
        side.sync();
      },
      [](Side& side) {
        const Key key = side.trade_keys({});
        const Pages memory(2 * size);
        memory.bytes()[size - 1] = std::byte{1};
        CHECK(side.peer.probe(1).wait() == Code::ok);
        auto receive = side.peer.recv(1, memory.bytes().last(size));
        auto put = side.peer.put(memory.bytes().first(size), key);
        Buffer word(8);
        auto get = side.peer.get(word.bytes(), key);
        auto send = side.peer.send(2, {});
        auto notice = side.peer.send(3, {}, {.after_prior = true});
        // The order of endings, and not time, shows it.
        CHECK(get.wait() == Code::ok);
        if (side.has_eager_sends()) CHECK(send.wait() == Code::ok);
        CHECK_FALSE(put.ready());
        CHECK_FALSE(receive.ready());
        CHECK_FALSE(notice.ready());
        for (auto* each : {&send, &put, &notice}) CHECK(each->wait() == Code::ok);
        CHECK(receive.wait() == Code::ok);
        side.sync();
      },
      // Or a socket's buffers might hold all of it.
      {{"ofi.receive_slots", "16"}});
}

namespace {

/// One side's random operations. Some are given up at random moments, and then their buffers are scribbled on.
class Gambler {
 public:
  static constexpr std::size_t largest = 4 << 20;

  Gambler(Side& side, std::uint64_t seed) : side_(side), random_(2 * seed + side.is_server) {
    fill(source_.bytes(), 0);
    read_key_ = side.trade_keys(readable_.key_for(side.peer));
    write_key_ = side.trade_keys(writable_.key_for(side.peer));
    side.worker->set_handler(1, [this](Message message) { take(std::move(message)); });
  }
  Gambler(const Gambler&) = delete;
  Gambler& operator=(const Gambler&) = delete;
  ~Gambler() { side_.worker->set_handler(1, {}); }

  void play(std::size_t count) {
    Tag posted = 0;
    // In a short game, every operation may happen to end before it is given up.
    const auto goes_on = [&] { return posted < count || (given_up_ == 0 && posted < count + 1000); };
    while (goes_on() || !bets_.empty()) {
      if (goes_on() && bets_.size() < 12) post(posted++);
      turn();
    }
    auto done = side_.peer.send_active(2, {});
    bool is_done = false;
    side_.worker->set_handler(2, [&](Message) { is_done = true; });
    side_.progress_until([&] { return turn(), is_done && done.ready() && bets_.empty(); });
    side_.sync();
    for (const Buffer& each : returned_) CHECK(each.is_blank());
    CHECK(side_.peer.counters().backlog == 0);
    CHECK(side_.peer.counters().unexpected_bytes == 0);
    CHECK(given_up_ != 0);
  }

 private:
  struct Bet {
    Buffer buffer;
    bool is_written;
    bool may_fail = false;
    Canceller canceller;
    int turns_to_cancel = -1;
    Status outcome{Code::pending};
  };

  std::size_t roll(std::size_t sides) { return random_() % sides; }

  /// Whatever is sent starts with the pattern for 0.
  Bet& add(std::size_t size, bool is_written, Options& options) {
    Bet& bet = bets_.emplace_back(Bet{Buffer(size), is_written});
    if (!is_written) overwrite(bet.buffer.bytes(), source_.bytes().first(size));
    bet.may_fail = roll(3) == 0;
    if (bet.may_fail && roll(2) == 0) bet.turns_to_cancel = static_cast<int>(roll(1 + roll(30)));
    if (bet.may_fail && bet.turns_to_cancel < 0) options.timeout = std::chrono::microseconds(roll(3000));
    return bet;
  }

  template <class T>
  static void watch(Bet& bet, Operation<T> operation) {
    bet.canceller = operation.canceller();
    operation.then([&bet](const Status& status, auto&&...) { bet.outcome = status; });
  }

  void post(Tag tag) {
    const std::size_t size = roll(std::array<std::size_t, 4>{100, 20'000, 400'000, largest}[roll(4)]);
    const std::size_t kind = roll(6);
    Options options;
    Bet& bet = add(size, kind >= 4, options);
    const MutableBytes bytes = bet.buffer.bytes();
    const std::array list = {bytes.first(size / 3), bytes.subspan(size / 3)};
    const std::array<Bytes, 2> gather = {list[0], list[1]};
    Endpoint& peer = side_.peer;
    switch (kind) {
      case 0: return watch(bet, peer.send(tag, bytes, {.timeout = options.timeout}));
      case 1: return watch(bet, peer.send_active(1, {}, bytes, {.timeout = options.timeout}));
      case 2: return watch(bet, peer.put(bytes, write_key_, {.timeout = options.timeout}));
      case 3: return watch(bet, peer.put(Gather(gather), write_key_, 0, {.timeout = options.timeout}));
      case 4: return watch(bet, peer.get(bytes, read_key_, options));
      default: return watch(bet, peer.get(Scatter(list), read_key_, 0, options));
    }
  }

  void take(Message message) {
    Options options;
    Bet& bet = add(message.size(), true, options);
    watch(bet, message.receive_into(bet.buffer.bytes(), options));
  }

  void turn() {
    side_.worker->progress();
    for (auto claim = side_.peer.claim(any_tag); !claim.withdraw(); claim = side_.peer.claim(any_tag))
      take(claim.get());
    for (auto bet = bets_.begin(); bet != bets_.end();) {
      if (bet->turns_to_cancel == 0) bet->canceller.cancel();
      if (bet->turns_to_cancel >= 0) --bet->turns_to_cancel;
      bet = bet->outcome == Code::pending ? std::next(bet) : (settle(*bet), bets_.erase(bet));
    }
  }

  void settle(Bet& bet) {
    const MutableBytes bytes = bet.buffer.bytes();
    const Code code = bet.outcome.code();
    const bool is_ours = bet.may_fail && (code == Code::cancelled || code == Code::timed_out);
    const bool is_the_peers = code == (bet.is_written ? Code::withdrawn : Code::refused);
    REQUIRE_MESSAGE((code == Code::ok || is_ours || is_the_peers), std::string(bet.outcome.message()));
    if (code == Code::ok) REQUIRE(are_equal(bytes, source_.bytes().first(bytes.size())));
    given_up_ += is_ours ? 1 : 0;
    overwrite(bytes, blank_.bytes().first(bytes.size()));
    if (code == Code::ok) return;
    if (returned_.size() == 8) CHECK(returned_.front().is_blank());
    if (returned_.size() == 8) returned_.pop_front();
    returned_.push_back(std::move(bet.buffer));
  }

  Side& side_;
  std::mt19937_64 random_;
  Zeros source_{largest};
  Zeros target_{largest};
  Buffer blank_{largest};
  Region readable_ = side_.worker->expose(source_.bytes(), Access::read);
  Region writable_ = side_.worker->expose(target_.bytes(), Access::write);
  Key read_key_;
  Key write_key_;
  std::list<Bet> bets_;
  std::list<Buffer> returned_;
  std::size_t given_up_ = 0;
};

}  // namespace

TEST_CASE("operations of every kind that are given up at random moments harm no other, and let go of their buffers") {
  const char* const chosen = std::getenv("HEDDLE_TEST_SEED");
  const std::uint64_t seed = chosen ? std::stoull(chosen) : 1;
  CAPTURE(seed);
  for (const char* one_sided : {"true", "false"}) {
    run_both([&](Side& side) { Gambler(side, seed).play(sized(20'000, side.peer.info().emulated ? 30 : 80)); },
             {{"protocol.one_sided", one_sided}, {"protocol.unexpected_budget", "64KiB"}});
  }
}

}  // namespace heddle::test
