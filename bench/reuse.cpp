// Sends one ordinary 1 MiB buffer 1,000 times on verbs, and counts how often libibverbs is asked to register it.
#include <dlfcn.h>
#include <infiniband/verbs.h>

#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <vector>

#include "pair.hpp"

namespace {

constexpr std::uint64_t sends = 1000;
constexpr std::size_t words = (1 << 20) / sizeof(std::uint64_t);

std::atomic<const void*> watched = nullptr;
std::atomic<unsigned> registrations = 0;

void receive_all(heddle::bench::Side& side) {
  std::vector<std::uint64_t> in(words);
  for (std::uint64_t round = 1; round <= sends; ++round) {
    side.peer.recv(1, std::as_writable_bytes(std::span(in))).get();
    heddle::bench::require(in.front() == round && in.back() == round, "the wrong bytes arrived");
  }
}

void send_all(heddle::bench::Side& side) {
  std::vector<std::uint64_t> out(words);
  watched = out.data();
  for (std::uint64_t round = 1; round <= sends; ++round) {
    out.front() = out.back() = round;
    side.peer.send(1, std::as_bytes(std::span(out))).get();
  }
  const heddle::MemoryCounters counters = side.context.memory_counters();
  std::printf("%" PRIu64 " sends of 1 MiB: %u registration(s), %" PRIu64 " miss(es), %" PRIu64 " hits\n", sends,
              registrations.load(), counters.misses, counters.hits);
  heddle::bench::require(registrations == 1 && counters.misses == 1 && counters.hits == sends - 1,
                         "the buffer was not registered exactly once");
}

}  // namespace

// The plugin finds this before libibverbs' own.
ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova, unsigned access) {
  static void* const real = ::dlsym(::dlopen("libibverbs.so.1", RTLD_NOW), "ibv_reg_mr_iova2");
  if (addr == watched) ++registrations;
  return reinterpret_cast<decltype(&ibv_reg_mr_iova2)>(real)(pd, addr, length, iova, access);
}

int main() try {
  heddle::bench::run_pair(heddle::Settings().set("provider", "verbs"), receive_all, send_all);
} catch (const std::exception& error) {
  std::fprintf(stderr, "reuse: %s\n", error.what());
  return 1;
}
