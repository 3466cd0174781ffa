// The loops of the rows of 8 bytes whose handles are polled, which are the same for every library.
//
// A `Link` is a sender and a receiver in one thread, with the calls that these rows make. Each of those returns whether
// it succeeded, and leaves no handle behind.
#pragma once

#include <array>

#include "row.hpp"

namespace heddle::bench::polled {

inline constexpr std::size_t burst = 32;
inline constexpr std::uint64_t tag = 7;
using Words = std::array<std::uint64_t, burst>;

template <class Link>
class Loops {
 public:
  explicit Loops(const Row& row) : row_(row), link_(row) {}

  void run() {
    if (row_.has("put")) return count_sender([&] { put_burst(); });
    if (row_.has("send")) return count_sender([&] { send_burst(); });
    if (row_.has("receive")) return count(short_run / 2, [&] { receive_burst(); }, [] {});
    if (row_.has("message")) return count(long_run, [&] { message_burst<true>(); }, [] {});
    if (row_.has("unexpected")) return count(long_run, [&] { message_burst<false>(); }, [] {});
    if constexpr (requires { &Link::put_batch; }) count_sender([&] { batch_burst(); });
  }

 private:
  static constexpr std::size_t long_run = 10'000 / burst + 1;
  static constexpr std::size_t short_run = 32;

  /// Each `round` makes a burst of operations.
  template <class Round, class Finish>
  void count(std::size_t rounds, Round round, Finish finish) {
    constexpr std::size_t warm_up = 16;  // until protocols are chosen, pools have grown and windows are open
    for (std::size_t i = 0; i < warm_up; ++i) round();
    finish();
    profile(row_.name, rounds * burst, [&] {
      for (std::size_t i = 0; i < rounds; ++i) round();
      finish();
    });
  }

  /// The posts alone, or their whole life: the sender then also polls dry after each burst, and flushes at the end.
  template <class Post>
  void count_sender(Post post) {
    const auto flush = [&] { require(link_.flush([&] { toggled([] { await_device(20); }); }), "a flush failed"); };
    if (row_.has("post")) return count(4 * short_run, [&] { (post(), await_device(), poll_sender_dry(link_)); }, [] {});
    count(long_run, [&] { (post(), await_device(), toggled(poll_sender_dry, link_)); }, [&] { toggled(flush); });
  }

  static constexpr auto poll_sender_dry = [](Link& link) {
    while (link.progress_sender() != 0) {
    }
  };

  /// The software NIC lets its completions lag. This keeps the polls that would wait for them out of the count.
  static bool await_device(int lags = 1) {
    std::this_thread::sleep_for(lags * std::chrono::microseconds(400));
    return true;
  }

  void renew_values() {
    for (std::uint64_t& value : values_) value = ++last_value_;
  }

  // The sender makes no progress while these check, so whatever arrives had its doorbell rung within its post.

  void check_puts() {
    const volatile std::uint64_t* landed = link_.target().data();
    for (std::size_t i = 0; i < burst; ++i) poll_until([&] { return landed[i] == values_[i]; }, [] {});
  }

  /// Counts `step` for each value of a new burst, and the loop.
  template <class Step>
  void count_burst(Step step, const char* problem) {
    renew_values();
    const auto all = [](Step each, Link& link, const Words& values, Words& arrived) {
      for (std::size_t i = 0; i < burst; ++i) {
        if (!each(link, values[i], arrived[i], i)) return false;
      }
      return true;
    };
    require(toggled(all, step, link_, values_, arrived_), problem);
  }

  void put_burst() {
    count_burst([](Link& link, const auto& value, auto&, std::size_t slot) { return link.put(value, slot); },
                "a put did not end at once");
    check_puts();
  }

  void batch_burst() {
    renew_values();
    const auto& list = link_.list_puts(values_);
    require(toggled([](Link& link, const auto& puts) { return link.put_batch(puts); }, link_, list),
            "a batch did not end at once");
    check_puts();
  }

  void send_burst() {
    count_burst([](Link& link, const auto& value, auto&, std::size_t) { return link.send(value); },
                "a send did not end at once");
    for (std::uint64_t& into : arrived_) require(link_.receive(into, [] { return true; }), "a receive failed");
    check_messages();
    require(link_.flush_credits(), "a flush failed");
  }

  /// Each message has a receive and a poll to itself. The second flush completes behind it, so the poll will find it.
  void receive_burst() {
    const auto deliver = [](Link& link, const std::uint64_t& value) {
      return link.send(value) && link.flush([] {}) && await_device() && link.flush([] {});
    };
    const auto receive = [=](Link& link, const auto& value, auto& into, std::size_t) {
      return link.receive(into, [&] { return toggled(deliver, link, value); });
    };
    count_burst(receive, "a message failed");
    check_messages();
  }

  /// Both ends of one message at a time, and the sender's poll after a burst.
  template <bool IsExpected>
  void message_burst() {
    const auto carry = [](Link& link, const auto& value, auto& into, std::size_t) {
      if constexpr (IsExpected) return link.receive(into, [&] { return link.send(value); });
      return link.send(value) && link.progress_receiver() != 0 && link.take_arrived(into);
    };
    count_burst(carry, "a message failed");
    check_messages();
    toggled([](Link& link) { return link.progress_sender(); }, link_);
  }

  void check_messages() const { require(arrived_ == values_, "the wrong bytes arrived"); }

  const Row& row_;
  Link link_;
  Words values_{};
  std::uint64_t last_value_ = 0x0102030405060708;
  Words arrived_{};
};

}  // namespace heddle::bench::polled
