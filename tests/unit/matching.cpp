#include <list>
#include <random>

#include "fake_lane.hpp"

namespace heddle::detail {
namespace {

/// Matches by comparing everything in turn, beside a real matcher that must agree.
class Matching {
 public:
  Matching(std::uint64_t seed, std::size_t distinct_masks) : random_(seed) {
    while (masks_.size() < distinct_masks) masks_.push_back(random_() % tags | random_() % tags | ~(tags - 1));
  }

  void post_receive() {
    const Match match(random_() % tags, masks_[random_() % masks_.size()]);
    FakeLane* const source = random_() % 2 == 0 ? &lanes_[random_() % lanes_.size()] : nullptr;
    Receive& receive = receives_.emplace_back(Receive{match, source});
    receive.operation = Operation<Received>(
        worker_.engine->matcher.receive(match, bytes_of(receive.number), source ? &(*source)->source : nullptr));
    const auto message = std::ranges::find_if(messages_, [&](const Arrived& each) { return selects(receive, each); });
    REQUIRE(receive.operation.ready() == (message != messages_.end()));
    if (message == messages_.end()) return;
    require_delivery(std::prev(receives_.end()), *message);
    messages_.erase(message);
  }

  void send_message() {
    const Arrived message{random_() % tags, &lanes_[random_() % lanes_.size()], ++sent_};
    message.source->receive(wire::Kind::eager, message.tag, bytes_of(message.number));
    const auto receive = std::ranges::find_if(receives_, [&](const Receive& each) { return selects(each, message); });
    receive != receives_.end() ? require_delivery(receive, message) : messages_.push_back(message);
  }

  void cancel_receive() {
    if (receives_.empty()) return;
    const auto receive = std::next(receives_.begin(), static_cast<long>(random_() % receives_.size()));
    REQUIRE_FALSE(receive->operation.ready());
    receives_.erase(receive);
  }

  /// Moves the messages that wait, and drops their indexes.
  void compact() const {
    worker_.engine->store.trim();
    worker_.engine->matcher.shrink();
  }

  std::uint64_t random() { return random_(); }

 private:
  static constexpr Tag tags = 256;

  struct Receive {
    Match match;
    FakeLane* source;
    std::uint64_t number = 0;
    Operation<Received> operation;
  };
  struct Arrived {
    Tag tag;
    FakeLane* source;
    std::uint64_t number;
  };

  static bool selects(const Receive& receive, const Arrived& message) {
    return ((receive.match.tag ^ message.tag) & receive.match.mask) == 0 &&
           (!receive.source || receive.source == message.source);
  }

  void require_delivery(std::list<Receive>::iterator receive, const Arrived& message) {
    REQUIRE(receive->operation.status().ok());
    REQUIRE(receive->number == message.number);
    REQUIRE(receive->operation.result().sender == (*message.source)->link.id);
    receives_.erase(receive);
  }

  std::mt19937_64 random_;
  std::vector<Tag> masks_{~Tag{0}};
  FakeWorker worker_;
  std::array<FakeLane, 3> lanes_{FakeLane(worker_), FakeLane(worker_), FakeLane(worker_)};
  std::list<Receive> receives_;
  std::list<Arrived> messages_;
  std::uint64_t sent_ = 0;
};

}  // namespace

TEST_CASE("each receive and each message takes the oldest that it can, however deep the queues and many the masks") {
  for (const std::size_t masks : {std::size_t{1}, std::size_t{4}, 3 * UnexpectedQueue::most_indexes}) {
    CAPTURE(masks);
    Matching matching(masks, masks);
    for (int step = 0; step < 12'000; ++step) {
      // By turns, receives and messages pile up.
      const std::uint64_t receives_in_ten = step / 1500 % 2 == 0 ? 2 : 8;
      matching.random() % 10 < receives_in_ten ? matching.post_receive() : matching.send_message();
      if (step % 20 == 0) matching.cancel_receive();
      if (step % 700 == 0) matching.compact();
    }
  }
}

}  // namespace heddle::detail
