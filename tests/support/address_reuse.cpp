#include "support/address_reuse.hpp"

#include <doctest/doctest.h>
#include <sched.h>
#include <sys/mman.h>

#include <atomic>
#include <chrono>
#include <latch>
#include <thread>

namespace heddle::test {
namespace {

/// Keeps this thread on the nth of the processors that it may use, if there are that many. On a busy host the scheduler
/// may otherwise run both racers on one, in turn.
class OwnProcessor {
 public:
  explicit OwnProcessor(int nth) {
    ::sched_getaffinity(0, sizeof allowed_, &allowed_);
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (!CPU_ISSET(cpu, &allowed_) || nth-- != 0) continue;
      cpu_set_t one{};
      CPU_SET(cpu, &one);
      ::sched_setaffinity(0, sizeof one, &one);
    }
  }
  OwnProcessor(const OwnProcessor&) = delete;
  OwnProcessor& operator=(const OwnProcessor&) = delete;
  ~OwnProcessor() { ::sched_setaffinity(0, sizeof allowed_, &allowed_); }

 private:
  cpu_set_t allowed_{};
};

}  // namespace

unsigned race_for_an_address(std::size_t size, unsigned rounds, const std::function<void(MutableBytes)>& use) {
  void* const address = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(address != MAP_FAILED);
  const auto map = [&] {
    return ::mmap(address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) ==
           address;
  };
  std::atomic<unsigned> ordered = 0;
  std::atomic<unsigned> unmapped = 0;
  std::atomic<bool> ending = false;
  std::latch running(1);
  std::jthread unmapper([&](const std::stop_token& stop) {
    const std::stop_callback wake(stop, [&] {
      ending = true;
      ++ordered;
      ordered.notify_one();
    });
    const OwnProcessor second(1);
    running.count_down();
    for (ordered.wait(0); !ending; ordered.wait(++unmapped)) ::munmap(address, size);
  });
  running.wait();  // from here on nothing else maps memory, which could take the gap
  const OwnProcessor first(0);
  unsigned overlaps = 0;
  // While a busy host runs a guest's processors in turn, hundreds of rounds can pass without an overlap.
  const auto patience = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  for (unsigned round = 0; round < rounds || (overlaps == 0 && std::chrono::steady_clock::now() < patience); ++round) {
    ++ordered;
    ordered.notify_one();
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    while (!map()) {
      if (std::chrono::steady_clock::now() > deadline) FAIL("the address did not come free");
    }
    if (unmapped == round) ++overlaps;
    use({static_cast<std::byte*>(address), size});
  }
  unmapper = {};
  ::munmap(address, size);
  return overlaps;
}

}  // namespace heddle::test
