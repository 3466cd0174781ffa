// Mixed frames through overlapping rules, against libpcap's filter. HEDDLE_TEST_SEED picks other traffic.
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <map>
#include <numeric>
#include <set>

#include "traffic.hpp"

namespace heddle::test {
namespace {

constexpr std::size_t normal_queues = 4;
enum : std::size_t { all_default_queue = normal_queues, multicast_default_queue, sniffer_queue, all_queues };

struct NormalRule {
  Selection selection;
  std::size_t queue;
  bool copies;
  Rule handle;
};

/// Ends a batch for one queue. It has a rule of its own, which comes before all others.
Octets end_marker(std::size_t queue) {
  Octets frame = plain_frame(0);
  frame[5] = queue;
  frame[13] = 0xb6;
  return frame;
}

class Steered {
 public:
  explicit Steered(unsigned seed) : random_(seed) {
    for (std::size_t index = 0; index < all_queues; ++index) {
      queues_.emplace_back("beta");
      markers_.push_back(queues_.back().steer(fmt::format("ether type 0x88b6 ether dst 2:0:0:0:0:{}", index)));
    }
  }

  /// The rules are made in an order that has nothing to do with their priorities.
  void add_rules() {
    std::vector<int> priorities(15);
    std::iota(priorities.begin(), priorities.end(), 1);
    std::ranges::shuffle(priorities, random_);
    priorities.resize(2 + random_() % 10);
    for (const int priority : priorities) {
      NormalRule rule{random_selection(random_), random_() % normal_queues, random_() % 5 == 0};
      rule.selection.text += fmt::format(" priority {}{}", priority, rule.copies ? " copy" : "");
      rule.handle = queues_[rule.queue].steer(rule.selection.text);
      rules_.insert_or_assign(priority, std::move(rule));
    }
    special_[all_default_queue] = queues_[all_default_queue].steer("all-default");
    special_[multicast_default_queue] = queues_[multicast_default_queue].steer("multicast-default");
    special_[sniffer_queue] = queues_[sniffer_queue].steer("sniffer");
  }

  void remove_rules(unsigned percent) {
    std::erase_if(rules_, [&](const auto&) { return random_() % 100 < percent; });
    std::erase_if(special_, [&](const auto&) { return random_() % 100 < percent; });
  }

  void send_and_compare() {
    std::vector<Octets> frames;
    std::array<std::vector<Octets>, all_queues> expected;
    while (frames.size() < 150) {
      frames.push_back(random_frame(random_, ++serial_));
      for (const std::size_t queue : recipients_of(frames.back())) expected.at(queue).push_back(frames.back());
    }
    for (std::size_t queue = 0; queue < all_queues; ++queue) frames.push_back(end_marker(queue));
    send_all(sender_, frames);

    std::string listing;
    for (const auto& [priority, rule] : rules_) listing += fmt::format("\n{} -> {}", rule.selection.text, rule.queue);
    CAPTURE(listing);
    for (std::size_t queue = 0; queue < all_queues; ++queue) {
      CAPTURE(queue);
      const std::vector<Octets> arrived = receive_batch(queue);
      REQUIRE(arrived.size() == expected.at(queue).size());
      REQUIRE(arrived == expected.at(queue));
      delivered.at(queue) += arrived.size();
    }
  }

  // What shows that the traffic has tried everything.
  std::array<std::size_t, all_queues> delivered{};
  std::size_t contested = 0;
  std::set<std::string> winning_terms;

 private:
  std::vector<std::size_t> recipients_of(const Octets& frame) {
    std::vector<std::size_t> queues;
    bool is_taken = false;
    for (const auto& [priority, rule] : rules_) {
      if (!rule.selection.oracle.selects(frame)) continue;
      contested += is_taken;
      if (is_taken) break;
      queues.push_back(rule.queue);
      winning_terms.insert(rule.selection.terms.begin(), rule.selection.terms.end());
      is_taken = !rule.copies;
    }
    const auto add_if = [&](std::size_t queue, bool applies) {
      if (applies && special_.contains(queue)) queues.push_back(queue);
    };
    add_if(all_default_queue, !is_taken);
    add_if(multicast_default_queue, !is_taken && multicast_.selects(frame));
    add_if(sniffer_queue, true);
    return queues;
  }

  std::vector<Octets> receive_batch(std::size_t queue) {
    // A sniffer gets every marker, and its own twice.
    int markers_left = queue == sniffer_queue && special_.contains(queue) ? all_queues + 1 : 1;
    std::vector<Octets> frames;
    while (markers_left > 0) {
      frames.push_back(receive_exactly(queues_[queue], 1).front());
      if (frames.back()[12] != 0x88 || frames.back()[13] != 0xb6) continue;
      frames.pop_back();
      --markers_left;
    }
    return frames;
  }

  std::mt19937 random_;
  std::uint32_t serial_ = 0;
  Oracle multicast_{"ether multicast"};
  Queue sender_{"alpha"};
  std::deque<Queue> queues_;
  std::vector<Rule> markers_;
  std::map<int, NormalRule> rules_;  ///< By priority.
  std::map<std::size_t, Rule> special_;
};

}  // namespace

TEST_CASE("each queue gets exactly the frames that libpcap selects for its rules") {
  const char* chosen = std::getenv("HEDDLE_TEST_SEED");
  const unsigned seed = chosen ? std::stoul(chosen) : 1;
  CAPTURE(seed);
  Steered port(seed);
  for (int round = 0; round < 40; ++round) {
    CAPTURE(round);
    port.add_rules();
    port.send_and_compare();
    port.remove_rules(50);
    port.send_and_compare();
    port.remove_rules(100);
  }
  port.send_and_compare();
  CHECK(std::ranges::min(port.delivered) > 300);
  CHECK(port.contested > 300);
  CHECK(port.winning_terms.size() == count_of_terms());
}

TEST_CASE("equal rules share their frames, and a sniffer also sees what its port sends") {
  Queue sender("alpha");
  Queue own("alpha");
  Queue first("beta");
  Queue second("beta");
  const std::array rules{own.steer("sniffer"), sender.steer("any"), first.steer("any"), second.steer("any"),
                         second.steer("any")};
  send_all(sender, plain_frames(0, 3));
  for (Queue* queue : {&own, &first, &second}) CHECK(receive_exactly(*queue, 3) == plain_frames(0, 3));
  CHECK(sender.wait_for(20ms) == Code::pending);
}

}  // namespace heddle::test
