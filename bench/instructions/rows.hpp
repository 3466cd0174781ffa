// The work behind each instruction count, the same for every library. See count-instructions.sh.
//
// A `Link` is a sender and a receiver in one thread, with the calls that these rows make. Each of those returns whether
// it succeeded, and leaves no handle behind.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>

/// Callgrind starts afresh at the first of these, and writes its count at the second.
extern "C" [[gnu::noinline]] inline void row_begins() { asm volatile("# begins"); }
extern "C" [[gnu::noinline]] inline void row_ends() { asm volatile("# ends"); }

namespace heddle::bench {

inline constexpr std::size_t burst = 32;
inline constexpr std::uint64_t tag = 7;
using Words = std::array<std::uint64_t, burst>;

inline void require(bool holds, const char* problem) {
  if (!holds) throw std::runtime_error(problem);
}

/// Callgrind counts from the first instruction of this to its return, but not within a second one.
template <class Work, class... Arguments>
[[gnu::noinline]] auto toggled(Work work, Arguments&... arguments) {
  return work(arguments...);
}

[[gnu::noinline]] inline void nap(int naps) {
  require(naps < 300'000, "what was posted did not arrive");
  std::this_thread::sleep_for(std::chrono::microseconds(50));
}

/// Where a row has waited well, the first poll is the last.
template <class Condition, class Poll>
[[gnu::always_inline]] inline void poll_until(Condition done, Poll poll) {
  poll();
  for (int naps = 0; !done(); poll()) nap(++naps);
}

/// Prints the row's name, and how many operations its count covers. Each `round` makes a burst of them.
template <class Round, class Finish>
void run_row(const char* name, std::size_t rounds, Round round, Finish finish) {
  constexpr std::size_t warm_up = 16;  // until protocols are chosen, pools have grown and windows are open
  for (std::size_t i = 0; i < warm_up; ++i) round();
  finish();
  row_begins();
  for (std::size_t i = 0; i < rounds; ++i) round();
  finish();
  row_ends();
  std::printf("%s %zu\n", name, rounds * burst);
}

template <class Link>
class Rows {
 public:
  explicit Rows(Link& link) : link_(link) {}

  void run_mlx5() {
    sender_rows("put", [&] { put_burst(); });
    sender_rows("send", [&] { send_burst(); });
    if constexpr (requires { &Link::put_batch; }) sender_rows("batch", [&] { batch_burst(); });
    run_row("receive", short_run / 2, [&] { receive_burst(); }, [] {});
  }

  void run_shm() {
    run_row("message", long_run, [&] { message_burst<true>(); }, [] {});
    run_row("unexpected", long_run, [&] { message_burst<false>(); }, [] {});
  }

 private:
  static constexpr std::size_t long_run = 10'000 / burst + 1;
  static constexpr std::size_t short_run = 32;

  /// The posts alone, and then their whole life: the sender also polls dry after each burst, and flushes at the end.
  template <class Post>
  void sender_rows(const std::string& name, Post post) {
    const auto flush = [&] { require(link_.flush([&] { toggled([] { await_device(20); }); }), "a flush failed"); };
    run_row((name + "-post").c_str(), 4 * short_run, [&] { (post(), await_device(), poll_sender_dry(link_)); }, [] {});
    run_row((name + "-life").c_str(), long_run, [&] { (post(), await_device(), toggled(poll_sender_dry, link_)); },
            [&] { toggled(flush); });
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

  Link& link_;
  Words values_{};
  std::uint64_t last_value_ = 0x0102030405060708;
  Words arrived_{};
};

/// Takes the rig from the command line.
template <class Link>
int run_rows(int argc, char** argv) try {
  const std::string_view rig = argc == 2 ? argv[1] : "";
  require(rig == "mlx5" || rig == "shm", "the one argument must be mlx5 or shm");
  Link link(rig == "mlx5");
  Rows rows(link);
  rig == "mlx5" ? rows.run_mlx5() : rows.run_shm();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
  return 1;
}

}  // namespace heddle::bench
