// The send window, against a plain list of what was posted.
#include <doctest/doctest.h>

#include <deque>
#include <random>

#include "send_window.hpp"

namespace heddle::verbs {
namespace {

constexpr std::uint32_t ring_blocks = 64;
constexpr std::uint32_t max_blocks = 4;

struct Sender {
  struct Wqe {
    std::uint32_t start;
    bool signalled;
  };

  explicit Sender(SlotPool& pool) : window(pool, ring_blocks - (max_blocks - 1)) {}

  /// As the mlx5 path does.
  bool post(std::uint32_t blocks, bool wants_signal = false) {
    const bool is_reserved = blocks <= window.reserved();
    const Wqe wqe{window.head(), wants_signal || (!is_reserved && blocks > window.unsignalled_room())};
    if (!is_reserved && wqe.signalled && !window.make_room()) return false;
    wqe.signalled ? window.push_signalled(blocks, nullptr) : window.push_unsignalled(blocks);
    if (!is_reserved) window.reserve(ring_blocks);
    posted.push_back(wqe);
    return true;
  }

  /// Completes up to the oldest signalled WQE. Returns whether the window knew which that is.
  bool complete() {
    if (!window.oldest()) return true;
    while (!posted.front().signalled) posted.pop_front();
    const bool agreed = posted.front().start == window.oldest()->start;
    posted.pop_front();
    window.pop();
    return agreed;
  }

  /// Completions that a flush could bring, that of a marker behind an unsignalled tail included.
  [[nodiscard]] std::size_t exposure() const { return posted.size() + (window.has_unsignalled_tail() ? 1 : 0); }

  SendWindow window;
  std::deque<Wqe> posted;
};

TEST_CASE("windows never overrun the completion queue or the ring, nor fill up with nothing to wait for") {
  for (const std::uint32_t shared : {0U, 5U, 40U, 1000U}) {
    SlotPool pool{.free = shared};
    std::deque<Sender> senders;
    for (int i = 0; i < 4; ++i) senders.emplace_back(pool);
    std::minstd_rand random(shared);
    for (int step = 0; step < 1'200'000; ++step) {
      Sender& sender = senders[random() % senders.size()];
      const auto action = random() % 100;
      if (action == 0) sender.window.shrink(1);
      if (action < (step / 5000 % 2 ? 50 : 8)) {
        if (!sender.complete()) FAIL("the wrong WQE is due");
      } else if (!sender.post(1 + random() % max_blocks, action % 16 == 0) && sender.window.has_unsignalled_tail()) {
        FAIL("full behind an unsignalled tail");
      }
      if (!sender.posted.empty() && sender.window.head() - sender.posted.front().start > ring_blocks) FAIL("overwrite");
      std::size_t exposure = 0;
      for (const Sender& each : senders) exposure += each.exposure();
      if (exposure + pool.free > shared + senders.size()) FAIL("overrun");
    }
    CHECK(senders.front().window.head() < SendWindow::first_index);  // it has wrapped
    senders.clear();
    CHECK(pool.free == shared);
  }
}

TEST_CASE("a busy connection signals few of its WQEs") {
  SlotPool pool{.free = 1000};
  Sender sender(pool);
  int signalled = 0;
  for (int i = 0; i < 1600; ++i) {
    REQUIRE(sender.post(1));
    signalled += sender.posted.back().signalled;
    sender.complete();
  }
  CHECK(signalled > 90);
  CHECK(signalled < 110);
}

TEST_CASE("a closed window takes back what it had reserved") {
  SlotPool pool{.free = 1000};
  Sender sender(pool);
  for (int i = 0; i < 8; ++i) REQUIRE(sender.post(1));
  REQUIRE(sender.window.reserved() != 0);
  sender.window.close();
  CHECK(sender.window.reserved() == 0);
  sender.window.reserve(ring_blocks);
  CHECK(sender.window.reserved() == 0);
}

}  // namespace
}  // namespace heddle::verbs
