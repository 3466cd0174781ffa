// What the messages that a worker keeps cost in resident memory.
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "conformance/side.hpp"
#include "support/resident.hpp"

namespace heddle::test {
namespace {

constexpr std::size_t default_budget = 4 << 20;
constexpr std::size_t overhead = 128;
/// The store's own remainder, and what else the first use of anything touches.
constexpr std::size_t idle_allowance = 1 << 20;

/// What the server wants sent. Each message's tag is its seed, and an active one has that in its header.
struct Order {
  std::uint64_t first_tag;
  std::size_t count;
  std::size_t size;
  bool is_active;
};

void fill_orders(Side& side) {
  std::vector<std::byte> data;
  for (Order order{}; (order = side.trade(Order{})).count != 0;) {
    data.resize(order.size);
    for (std::uint64_t tag = order.first_tag; tag < order.first_tag + order.count; ++tag) {
      fill(data, tag);
      (order.is_active ? side.peer.send_active(1, bytes_of(tag), data) : side.peer.send(tag, data)).get();
    }
  }
}

/// A server that lets its peer's budget fill up.
class Hoard {
 public:
  explicit Hoard(Side& side) : side_(side), buffer_(largest()) {
    side.worker->set_handler(1, [this](Message message) { fresh_.push_back(std::move(message)); });
    fresh_.reserve(default_budget / overhead);
    warm_up();
    baseline_ = resident_baseline();
  }

  /// From nearly the least to the most that comes whole. An emulated device would take long over the small ones.
  [[nodiscard]] std::vector<std::size_t> sizes() const {
    std::vector<std::size_t> sizes;
    const bool is_slow = side_.peer.info().emulated && sized(0, 1) != 0;
    for (std::size_t size = is_slow ? 2000 : 8; size < largest(); size = size * (is_slow ? 3 : 2) + 64) {
      sizes.push_back(size);
    }
    sizes.push_back(largest());
    return sizes;
  }

  /// Has the budget filled, looks for the last message with each of many masks, and takes them all.
  void fill_and_probe(std::size_t size) {
    const Order order = place(room_for_tagged() / (size + overhead) - 1, size, false);
    side_.progress_until([&] { return has_all_arrived(); });
    const Tag last = order.first_tag + order.count - 1;
    for (int bit = 40; bit < 52; ++bit) {
      CHECK(side_.worker->probe({last, ~(Tag{1} << bit)}).get().tag == last);
      most_ = std::max(most_, growth());
    }
    for (Tag tag = order.first_tag; tag <= last; ++tag) take(tag);
  }

  /// Has the rest of the budget filled, and then takes those messages, except one in every `stride` if that is not 0.
  void fill_and_take(std::size_t size, bool is_active, std::size_t stride) {
    const std::size_t room = room_for_tagged();
    const Order order = place(room / (size + sizeof(Tag) + overhead), size, is_active);
    side_.progress_until([&] { return has_all_arrived() && (!is_active || fresh_.size() == order.count); });
    most_ = std::max(most_, growth());
    // Last first, so that the tagged ones are indexed.
    for (std::size_t i = order.count; i-- > 0;) {
      if (stride == 0 || i % stride != stride / 2) {
        is_active ? check(fresh_[i]) : take(order.first_tag + i);
      } else if (is_active) {
        const std::byte* place = fresh_[i].payload().value_or(Bytes()).data();
        kept_.emplace_back(std::move(fresh_[i]), place);
      } else {
        left_.push_back(order.first_tag + i);
      }
    }
    fresh_.clear();
  }

  void take_the_rest() {
    // In the order that they came, however they have been moved.
    std::ranges::sort(left_);
    for (const Tag tag : left_) take(tag, any_tag);
    for (const auto& [message, place] : kept_) {
      CHECK(message.payload().value_or(Bytes()).data() == place);
      check(message);
    }
    kept_.clear();
  }

  [[nodiscard]] std::size_t growth() const { return std::max(resident_bytes(), baseline_) - baseline_; }
  [[nodiscard]] std::size_t most_growth() const { return most_; }

  /// The pages of the active messages that are kept, which cannot move. Where those lie depends on when it has trimmed.
  [[nodiscard]] std::size_t pinned_bytes() const {
    const auto page = static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
    std::vector<std::uintptr_t> pages;
    for (const auto& [message, place] : kept_) {
      const auto start = reinterpret_cast<std::uintptr_t>(place);
      for (auto each = (start - overhead) / page; each <= (start + message.size()) / page; ++each) {
        if (pages.empty() || pages.back() != each) pages.push_back(each);
      }
    }
    std::ranges::sort(pages);
    return (std::unique(pages.begin(), pages.end()) - pages.begin()) * page;
  }

 private:
  [[nodiscard]] std::size_t largest() const { return side_.peer.info().rendezvous_threshold - 1 - sizeof(Tag); }
  /// Past this they would be offered. The last place is for an active message.
  [[nodiscard]] std::size_t room_for_tagged() const {
    const std::size_t taken = side_.peer.counters().unexpected_bytes + largest() + 2 * overhead;
    return default_budget - std::min(default_budget, taken);
  }
  [[nodiscard]] bool has_all_arrived() const { return side_.peer.counters().messages_received == next_tag_; }

  Order place(std::size_t count, std::size_t size, bool is_active) {
    const Order order{std::exchange(next_tag_, next_tag_ + count), count, size, is_active};
    if (count != 0) side_.trade(order);
    return order;
  }

  /// Has the provider make its own buffers, with messages that are not kept.
  void warm_up() {
    const std::size_t count = std::min<std::size_t>(default_budget / largest(), 300);
    std::vector<Operation<Received>> receives(count);
    for (auto& receive : receives) receive = side_.worker->recv(any_tag, buffer_);
    place(count, largest(), false);
    for (auto& receive : receives) receive.get();
  }

  void take(Tag tag) { take(tag, tag); }
  void take(Tag tag, Match match) {
    const Received got = side_.worker->recv(match, buffer_).get();
    if (got.tag != tag || !has_pattern(Bytes(buffer_).first(got.length), tag)) FAIL("message ", tag, " is wrong");
  }

  static void check(const Message& message) {
    const std::optional<Bytes> payload = message.payload();
    if (!payload || !has_pattern(*payload, message.header_as<Tag>().value_or(0))) FAIL("an active message is wrong");
  }

  Side& side_;
  std::vector<std::byte> buffer_;
  std::vector<Message> fresh_;
  std::vector<std::pair<Message, const std::byte*>> kept_;
  std::vector<Tag> left_;
  std::uint64_t next_tag_ = 0;
  std::size_t baseline_ = 0;
  std::size_t most_ = 0;
};

const Overrides whole_messages = {{"protocol.unexpected_budget", "4MiB"}, {"protocol.rendezvous_threshold", "auto"}};

}  // namespace

TEST_CASE("a budget that is filled with each size in turn takes under three times itself, and a wait returns that") {
  run_pair(
      [](Side& side) {
        Hoard hoard(side);
        for (const std::size_t size : hoard.sizes()) hoard.fill_and_take(size, false, 0);
        if (resident_bytes_are_known()) {
          CHECK(hoard.most_growth() > default_budget / 2);
          REQUIRE(hoard.most_growth() < 3 * default_budget);
          // Another thread watches, so that nothing wakes the worker before the memory has gone.
          bool has_returned = false;
          const std::jthread watcher([&, mailbox = side.worker->mailbox()] {
            for (int look = 0; look < 3000 && hoard.growth() > idle_allowance; ++look)
              std::this_thread::sleep_for(10ms);
            CHECK(hoard.growth() <= idle_allowance);
            CHECK(mailbox.post([&] { has_returned = true; }) == Code::ok);
          });
          while (!has_returned) REQUIRE(side.worker->wait().ok());
        }
        side.trade(Order{});
      },
      fill_orders, whole_messages);
}

TEST_CASE("a budget of empty messages stays under three times itself, however many masks look through it") {
  run_pair(
      [](Side& side) {
        Hoard hoard(side);
        hoard.fill_and_probe(side.peer.info().emulated ? 1000 : 0);
        if (resident_bytes_are_known()) CHECK(hoard.most_growth() < 3 * default_budget + (512 << 10));
        side.trade(Order{});
      },
      fill_orders, whole_messages);
}

TEST_CASE("a few messages that stay hold little memory, and it returns while their worker sleeps in its host's loop") {
  run_pair(
      [](Side& side) {
        Hoard hoard(side);
        bool is_active = false;
        for (const std::size_t size : hoard.sizes()) {
          hoard.fill_and_take(size, std::exchange(is_active, !is_active), 16);
        }
        side.trade(Order{});
        CHECK(side.ending() == Code::ok);

        // They are leftovers now, and the host takes them after it has armed the worker.
        pollfd watched{.fd = side.worker->descriptor(), .events = POLLIN};
        side.progress_until([&] { return side.worker->arm(); });
        const auto sleep_until_growth_is = [&](std::size_t allowed) {
          // A provider that cannot sleep wakes it all the time.
          const auto deadline = std::chrono::steady_clock::now() + 30s;
          while (resident_bytes_are_known() && hoard.growth() > allowed) {
            REQUIRE_MESSAGE((::poll(&watched, 1, 30'000) == 1 && std::chrono::steady_clock::now() < deadline),
                            "it stays ", hoard.growth(), " bytes larger, where ", allowed, " are allowed");
            do side.worker->progress();
            while (!side.worker->arm());
          }
        };
        if (resident_bytes_are_known()) REQUIRE(hoard.most_growth() < 3 * default_budget);
        sleep_until_growth_is(hoard.pinned_bytes() + side.worker->counters().unexpected_bytes + idle_allowance / 2);
        hoard.take_the_rest();
        sleep_until_growth_is(idle_allowance);
        CHECK(side.worker->counters().unexpected_bytes == 0);
      },
      fill_orders, whole_messages);
}

}  // namespace heddle::test
