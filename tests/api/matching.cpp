// The matcher has a fast path and a general one, and moves receives and messages from the first to the second.
#include <algorithm>
#include <deque>
#include <list>
#include <random>

#include "api/node.hpp"

namespace heddle::test {
namespace {

/// Two connections into one worker, and plain lists that say what must match what.
class MatchingModel {
 public:
  explicit MatchingModel(std::uint64_t seed) : random_(seed) {
    for (Pair& pair : pairs_) {
      pair.out = node_.worker.connect(node_.listener.address()).get();
      pair.in = node_.listener.accept().get();
    }
  }

  /// With few tags most things match in turn, and with more they pass each other by.
  void step(Tag tags) {
    const auto choice = random_() % 16;
    if (choice == 0 || waiting_.size() > 6) return cancel();
    if (messages_.size() > 6) return receive(any_tag, nullptr);
    if (choice % 2 == 0) return send(pairs_[random_() % 2], random_() % tags);
    receive({random_() % tags, random_() % 4 == 0 ? 1 : ~Tag{0}},
            random_() % 3 == 0 ? &pairs_[random_() % 2] : nullptr);
  }

 private:
  struct Pair {
    Endpoint out;
    Endpoint in;
  };
  struct Sent {
    Tag tag;
    const Pair* pair;
    std::vector<std::byte> bytes;
  };
  struct Waiting {
    [[nodiscard]] bool selects(const Sent& sent) const {
      return ((sent.tag ^ match.tag) & match.mask) == 0 && (!source || source == sent.pair);
    }

    Match match;
    const Pair* source;
    std::vector<std::byte> buffer;
    Operation<Received> operation;
  };

  void send(Pair& pair, Tag tag) {
    Sent sent{tag, &pair, std::vector<std::byte>(random_() % 26)};
    std::ranges::generate(sent.bytes, [&] { return static_cast<std::byte>(random_()); });
    const std::uint64_t before = pair.in.counters().messages_received;
    pair.out.send(tag, sent.bytes).get();
    node_.progress_until([&] { return pair.in.counters().messages_received > before; });
    const auto taker = std::ranges::find_if(waiting_, [&](const Waiting& each) { return each.selects(sent); });
    if (taker == waiting_.end()) return messages_.push_back(std::move(sent));
    check_delivery(*taker, sent);
    waiting_.erase(taker);
  }

  void receive(Match match, Pair* source) {
    Waiting& made = waiting_.emplace_back(Waiting{match, source, std::vector<std::byte>(random_() % 8 == 0 ? 12 : 32)});
    const Options options{.timeout = random_() % 8 == 0 ? 1h : no_timeout};
    made.operation =
        source ? source->in.recv(match, made.buffer, options) : node_.worker.recv(match, made.buffer, options);
    const auto taken = std::ranges::find_if(messages_, [&](const Sent& each) { return made.selects(each); });
    if (taken == messages_.end()) {
      REQUIRE(made.operation.status() == Code::pending);
      REQUIRE(made.operation.result().sender == 0);
      return;
    }
    check_delivery(made, *taken);
    messages_.erase(taken);
    waiting_.pop_back();
  }

  void cancel() {
    if (waiting_.empty()) return;
    const auto chosen = std::next(waiting_.begin(), static_cast<long>(random_() % waiting_.size()));
    chosen->operation.cancel();
    REQUIRE(chosen->operation.status() == Code::cancelled);
    REQUIRE(chosen->operation.result().sender == 0);
    waiting_.erase(chosen);
  }

  static void check_delivery(const Waiting& receive, const Sent& sent) {
    REQUIRE(receive.operation.status() == (sent.bytes.size() > receive.buffer.size() ? Code::truncated : Code::ok));
    const Received result = receive.operation.result();
    REQUIRE((result.tag == sent.tag && result.length == sent.bytes.size() && result.sender == sent.pair->in.id()));
    std::vector<std::byte> expected = sent.bytes;
    expected.resize(receive.buffer.size());
    REQUIRE(receive.buffer == expected);
  }

  std::mt19937_64 random_;
  Node node_;
  std::array<Pair, 2> pairs_;
  std::list<Waiting> waiting_;
  std::deque<Sent> messages_;
};

}  // namespace

TEST_CASE("in any mix of receives, messages and cancels, each pairs up with the oldest that suits it") {
  MatchingModel model(5);
  for (int step = 0; step < 12'000; ++step) model.step(1 + step / 500 % 4);
}

TEST_CASE("a worker that finds a message at every turn, however fast, still serves its control sockets") {
  Node busy({{"provider", "shm"}});
  Endpoint near = busy.worker.connect(busy.listener.address()).get();
  Endpoint far = busy.listener.accept().get();
  std::array<std::byte, 8> word{};
  const auto take_a_turn = [&] {
    const auto receive = far.recv(1, word);
    near.send(1, word).get();
    REQUIRE(busy.worker.progress() != 0);
    busy.progress_until([&] { return receive.ready(); });
  };
  for (int turn = 0; turn < 1000; ++turn) take_a_turn();
  Node caller({{"provider", "shm"}});
  const auto dial = caller.worker.connect(busy.listener.address());
  caller.progress_until([&] { return take_a_turn(), dial.ready(); });
  CHECK(dial.status() == Code::ok);
}

TEST_CASE("receives outlive their worker, whether they have matched in turn or still wait") {
  std::array<std::byte, 8> word{};
  std::array<Operation<Received>, 2> receives;
  {
    Loop loop;
    for (auto& receive : receives) receive = loop.worker.recv(1, word);
    loop.near.send(1, word).get();
    REQUIRE(receives[0].wait() == Code::ok);
  }
  CHECK(receives[1].status() == Code::cancelled);
  receives[1] = {};
  CHECK(receives[0].get().length == word.size());
}

}  // namespace heddle::test
