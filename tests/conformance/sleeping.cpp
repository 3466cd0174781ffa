// A worker that sleeps only in its host's epoll loop, and one that spins on a shared CPU.
#include <sys/epoll.h>
#include <unistd.h>

#include <cstdlib>
#include <random>

#include "conformance/side.hpp"
#include "support/one_cpu.hpp"

namespace heddle::test {
namespace {

using Clock = std::chrono::steady_clock;

class HostLoop {
 public:
  explicit HostLoop(Side& side) : worker_(*side.worker), random_(side.is_server ? 1 : 2) {
    // Edge-triggered, which forgives less.
    epoll_event event{.events = EPOLLIN | EPOLLET};
    REQUIRE(::epoll_ctl(epoll_, EPOLL_CTL_ADD, worker_.descriptor(), &event) == 0);
  }
  HostLoop(const HostLoop&) = delete;
  HostLoop& operator=(const HostLoop&) = delete;
  ~HostLoop() { ::close(epoll_); }

  template <class T>
  Status run(Operation<T> operation) {
    while (!operation.ready()) {
      dawdle();
      const bool may_sleep = worker_.arm();
      dawdle();
      if (may_sleep) REQUIRE_MESSAGE(sleep_for(30s), "a wake-up was lost");
      worker_.progress();
    }
    return operation.status();
  }

  unsigned turns_within(std::chrono::milliseconds time) {
    unsigned turns = 0;
    for (const auto end = Clock::now() + time; Clock::now() < end; ++turns) {
      if (worker_.arm()) sleep_for(time);
      worker_.progress();
    }
    return turns;
  }

 private:
  bool sleep_for(std::chrono::milliseconds time) const {
    epoll_event event{};
    return ::epoll_wait(epoll_, &event, 1, static_cast<int>(time.count())) != 0;
  }

  void dawdle() {
    if (random_() % 4 != 0) return;
    for (const auto end = Clock::now() + std::chrono::microseconds(random_() % 60); Clock::now() < end;) {
    }
  }

  Worker& worker_;
  std::mt19937 random_;
  int epoll_ = ::epoll_create1(EPOLL_CLOEXEC);
};

}  // namespace

TEST_CASE("C5: round trips that only sleep in epoll lose no wake-up, and an idle worker stays asleep") {
  run_both([](Side& side) {
    const std::uint64_t rounds = sized(100'000, 200);
    HostLoop loop(side);
    for (std::uint64_t turn = 0; turn < 2 * rounds; ++turn) {
      const bool sends = (turn % 2 == 0) == side.is_server;
      const std::size_t size = turn % 101 == 0 ? 100'000 : 8;
      Buffer buffer = sends ? Buffer(size, turn) : Buffer(size);
      REQUIRE((sends ? loop.run(side.peer.send(turn, buffer.bytes()))
                     : loop.run(side.peer.recv(turn, buffer.bytes()))) == Code::ok);
      REQUIRE(buffer.fault(turn) == "");
    }
    REQUIRE(loop.run(side.peer.flush()) == Code::ok);
    side.sync();
    if (side.peer.info().can_sleep) CHECK(loop.turns_within(100ms) < 20);
    side.sync();
    CHECK(loop.run(side.peer.close()) == Code::ok);
  });
}

TEST_CASE("C1: a worker that sleeps in epoll wakes for a connection, a deadline and a peer's death") {
  run_pair(
      [](Side& side) {
        HostLoop loop(side);
        side.sync();
        auto accept = side.listener.accept();
        Endpoint second;
        accept.then([&](const Status&, Endpoint accepted) { second = std::move(accepted); });
        CHECK(loop.run(side.peer.recv(1, {})) == Code::ok);
        REQUIRE(second);
        side.sync();
        side.sync_idle();
        CHECK(loop.run(second.close()) == Code::timed_out);
        side.sync_idle();
        CHECK(loop.run(side.peer.recv(2, {})) == Code::peer_lost);
        (void)side.ending();
      },
      [](Side& side) {
        side.sync();
        const Endpoint second = side.worker->connect(side.address).get();
        CHECK(side.peer.send(1, {}).wait() == Code::ok);
        side.sync();
        side.sync_idle();
        side.sync_idle();
        ::usleep(20'000);
        die();
      },
      {{"close.timeout", "200ms"}});
}

TEST_CASE("a wait that spins leaves its CPU to the peer that computes there") {
  run_both(
      [](Side& side) {
        const int own = ::sched_getcpu();
        const int other = side.trade(own);
        const OneCpu pinned(side.is_server ? own : other);
        // Sharing the CPU evenly would cost the waiting side as much.
        constexpr auto work = 300ms;
        side.is_server ? void(side.peer.recv(1, {}).get()) : side.peer.send(1, {}).get();
        side.sync();
        const auto start = thread_cpu_time();
        if (side.is_server) {
          CHECK(side.peer.recv(1, {}).wait() == Code::ok);
          CHECK((thread_cpu_time() - start) / 1ms < work / 3 / 1ms);
        } else {
          while (thread_cpu_time() - start < work) {
          }
          CHECK(side.peer.send(1, {}).wait() == Code::ok);
        }
        side.sync();
      },
      {{"wait.spin", "60s"}});
}

}  // namespace heddle::test
