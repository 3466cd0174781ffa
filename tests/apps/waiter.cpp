#include "measure/waiter.hpp"

#include <doctest/doctest.h>
#include <sched.h>

#include <atomic>
#include <thread>

#include "heddle/context.hpp"

namespace heddle::app {

TEST_CASE("a spinning waiter gives its CPU to the thread that it waits for") {
  cpu_set_t one{};
  CPU_SET(sched_getcpu(), &one);
  REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
  const Context context(Settings().set("wait.spin", "10s"));

  // A turn that ends with the time slice takes a hundred thousand polls, and one that yields a few hundred.
  constexpr unsigned turns = 200;
  constexpr std::uint64_t most_polls_a_turn = 5'000;
  std::atomic<unsigned> turn = 0;
  std::atomic<std::uint64_t> polls = 0;
  const auto take_turns = [&](unsigned first) {
    Worker worker(context);
    Waiter waiter(worker, context.settings(), false);
    for (unsigned own = first; own < turns; own += 2, ++turn) {
      waiter.until([&] {
        ++polls;
        return turn == own;
      });
    }
  };
  std::thread other(take_turns, 1);
  take_turns(0);
  other.join();
  CHECK(polls / turns < most_polls_a_turn);
}

}  // namespace heddle::app
