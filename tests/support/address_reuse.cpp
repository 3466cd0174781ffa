#include "support/address_reuse.hpp"

#include <doctest/doctest.h>
#include <sys/mman.h>

#include <atomic>
#include <chrono>
#include <latch>
#include <thread>

namespace heddle::test {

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
    running.count_down();
    for (ordered.wait(0); !ending; ordered.wait(++unmapped)) ::munmap(address, size);
  });
  running.wait();  // from here on nothing else maps memory, which could take the gap
  unsigned overlaps = 0;
  for (unsigned round = 0; round < rounds; ++round) {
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
