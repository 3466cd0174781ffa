// Every lawful way to ring passes the checks, and real faults still reach the program.
#include <doctest/doctest.h>
#include <sys/mman.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <csetjmp>
#include <csignal>
#include <future>

#include "child.hpp"
#include "direct.hpp"

using namespace rig;

namespace {

struct DirectPath {
  Device device{{.thread_domain = true}};
  Pair pair{device};
  DirectQueue queue{device, pair.from};
  Register doorbell{pair.from};
  DirectCq cq{device};

  /// Posts an inline write of `size` changing bytes through `ring`, and says whether they arrived.
  template <class Ring>
  bool delivers(size_t size, Ring ring) {
    std::vector<uint8_t> data(size);
    std::ranges::generate(data, [&] { return ++next_byte; });
    const Wqe wqe = queue.inline_write(0, data);
    queue.enqueue(wqe);
    queue.write_record();
    ring(wqe);
    cq.take_send();
    return std::equal(data.begin(), data.end(), device.memory.begin());
  }

  bool delivers(size_t size) {
    return delivers(size, [&](const Wqe& wqe) { doorbell.ring(wqe, wqe.size()); });
  }

  uint8_t next_byte = 0;
};

void touch_forbidden_page() {
  *static_cast<volatile char*>(mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) = 1;
}

#ifdef __x86_64__
void copy_16(volatile uint64_t* to, const Wqe& wqe) {
  for (size_t at = 0; at < wqe.size(); at += 2) {
    *reinterpret_cast<volatile __m128i*>(to + at) = _mm_loadu_si128(reinterpret_cast<const __m128i*>(&wqe[at]));
  }
}

__attribute__((target("avx"))) void copy_32(volatile uint64_t* to, const Wqe& wqe) {
  for (size_t at = 0; at < wqe.size(); at += 4) {
    *reinterpret_cast<volatile __m256i*>(to + at) = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(&wqe[at]));
  }
}

__attribute__((target("avx512f"))) void copy_64(volatile uint64_t* to, const Wqe& wqe) {
  for (size_t at = 0; at < wqe.size(); at += 8) {
    *reinterpret_cast<volatile __m512i*>(to + at) = _mm512_loadu_si512(&wqe[at]);
  }
}
#endif

}  // namespace

TEST_CASE_FIXTURE(DirectPath, "BlueFlame WQEs of one to four blocks cross the end of the ring") {
  for (size_t size = 1; size <= 220; ++size) REQUIRE(delivers(size));
}

TEST_CASE_FIXTURE(DirectPath, "T3: several WQEs go under one doorbell, past the 16-bit counters") {
  const std::array<uint8_t, 100> three_blocks{};
  for (uint32_t blocks = 0; blocks < 70'000; blocks += 15) {
    Wqe last;
    for (int count = 0; count < 5; ++count) queue.enqueue(last = queue.inline_write(0, three_blocks));
    queue.write_record();
    doorbell.ring(last);
    for (uint32_t count = 0; count < 5; ++count) REQUIRE(cq.take_send() == static_cast<uint16_t>(blocks + 3 * count));
  }
}

TEST_CASE_FIXTURE(DirectPath, "the QPs of a thread domain share one register") {
  REQUIRE(expose(pair.from).bf.reg == expose(pair.to).bf.reg);
  DirectQueue reverse{device, pair.to};
  for (uint8_t round = 1; round < 50; ++round) {
    for (DirectQueue* sender : {&queue, &reverse, &reverse}) {
      const Wqe wqe = sender->inline_write(sender == &queue ? 0 : 1, {&round, 1});
      sender->enqueue(wqe);
      sender->write_record();
      doorbell.ring(wqe, wqe.size());
    }
    for (int count = 0; count < 3; ++count) cq.take_send();
    REQUIRE(device.memory[0] + device.memory[1] == 2 * round);
  }
}

TEST_CASE("threads post at once, on shared registers and pages, with every signal blocked") {
  constexpr size_t threads = 4;
  constexpr size_t pairs_each = 6;
  constexpr size_t posts_each = 64;
  const Device device{{.cq_entries = 2047, .send_slots = posts_each}};
  std::vector<Pair> pairs;
  pairs.reserve(threads * pairs_each);
  for (size_t count = 0; count < threads * pairs_each; ++count) pairs.emplace_back(device);

  std::vector<std::future<void>> posters;
  posters.reserve(threads);
  for (size_t thread = 0; thread < threads; ++thread) {
    posters.push_back(std::async(std::launch::async, [&, thread] {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, nullptr);
      for (size_t count = 0; count < pairs_each * posts_each; ++count) {
        const Pair& pair = pairs[count % pairs_each * threads + thread];
        post(pair.from, device.request(IBV_WR_RDMA_WRITE, 100), device.piece(0, 8));
      }
    }));
  }
  for (auto& poster : posters) poster.get();
  for (size_t count = 0; count < pairs.size() * posts_each; ++count)
    REQUIRE(device.completion().status == IBV_WC_SUCCESS);
}

#ifdef __x86_64__
TEST_CASE_FIXTURE(DirectPath, "BlueFlame takes the widest stores that this CPU has") {
  std::vector copies{copy_16};
  if (__builtin_cpu_supports("avx")) copies.push_back(copy_32);
  if (__builtin_cpu_supports("avx512f")) copies.push_back(copy_64);
  for (const auto copy : copies) CHECK(delivers(200, [&](const Wqe& wqe) { copy(doorbell.next_half(), wqe); }));
}
#endif

TEST_CASE_FIXTURE(DirectPath, "a handler installed later gets real faults and no doorbells") {
  static sigjmp_buf escape;
  struct sigaction ours{};
  struct sigaction before{};
  ours.sa_handler = [](int) { siglongjmp(escape, 1); };
  REQUIRE(sigaction(SIGSEGV, &ours, &before) == 0);

  volatile bool rang = false;
  volatile bool survived = false;
  if (sigsetjmp(escape, 1) == 0) {
    rang = delivers(8);
    touch_forbidden_page();
    survived = true;
  }
  struct sigaction reported{};
  REQUIRE(sigaction(SIGSEGV, &before, &reported) == 0);
  CHECK((rang && !survived));
  CHECK((reported.sa_handler == ours.sa_handler));
  CHECK(delivers(8));
}

TEST_CASE("without a handler, a real fault kills the process") {
  Child child{[](const Channel&) {
    const Device device;
    std::signal(SIGSEGV, SIG_DFL);
    touch_forbidden_page();
  }};
  CHECK(child.wait() == 128 + SIGSEGV);
}
