// Memory that changes under the cache. Only a device that pins pages shows a stale entry, so these run on Soft-RoCE.
#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <latch>
#include <map>
#include <random>
#include <thread>

#include "memory/rig.hpp"
#include "support/address_reuse.hpp"

namespace heddle::test {
namespace {

constexpr std::size_t page = 4 * kib;
constexpr std::size_t size = 5 * page;  // over the rendezvous threshold

void map_at(void* address, std::size_t length, int flag) {
  REQUIRE(::mmap(address, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flag, -1, 0) == address);
}

using Renewal = void (*)(std::byte*);

/// Each gives the same address other pages.
std::map<std::string, Renewal> renewals() {
  return {
      {"munmap",
       [](std::byte* start) {
         ::munmap(start, size);
         map_at(start, size, MAP_FIXED_NOREPLACE);
       }},
      {"a raw munmap",
       [](std::byte* start) {
         ::syscall(SYS_munmap, start, size);
         map_at(start, size, MAP_FIXED_NOREPLACE);
       }},
      {"MAP_FIXED", [](std::byte* start) { map_at(start, size, MAP_FIXED); }},
      {"mremap away",
       [](std::byte* start) {
         const Pages elsewhere(size);
         void* const target = elsewhere.bytes().data();
         REQUIRE(::mremap(start, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
         map_at(start, size, MAP_FIXED_NOREPLACE);
       }},
      {"mremap that leaves the mapping",
       [](std::byte* start) {
         void* const moved = ::mremap(start, size, size, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, nullptr);
         REQUIRE(moved != MAP_FAILED);
         ::munmap(moved, size);
       }},
      {"MADV_DONTNEED", [](std::byte* start) { ::madvise(start, size, MADV_DONTNEED); }},
      {"one middle page", [](std::byte* start) { map_at(start + 2 * page, page, MAP_FIXED); }},
  };
}

/// In how many rounds the wrong bytes came through. The buffer is sent from in some, and received into in others.
unsigned stale_rounds(Rig& rig, unsigned rounds, const std::function<MutableBytes()>& renew) {
  const Memory other = rig.context.allocate(size);
  unsigned stale = 0;
  for (unsigned round = 0; round < rounds; ++round) {
    const MutableBytes buffer = renew();
    const bool receives = round % 10 >= 8 || !rig.has_windows();
    if (!rig.carries(receives ? other.bytes() : buffer, receives ? buffer : other.bytes(), round)) ++stale;
  }
  return stale;
}

unsigned stale_rounds_with(Rig& rig, unsigned rounds, Renewal renewal, bool tell = false) {
  const Pages pages(size);
  return stale_rounds(rig, rounds, [&] {
    if (tell) rig.context.invalidate(pages.bytes());
    renewal(pages.bytes().data());
    return pages.bytes();
  });
}

/// What a trim does to the top of the heap. Unlike malloc, this keeps to one address unless the heap grows past it.
unsigned stale_rounds_with_brk(Rig& rig, unsigned rounds) {
  constexpr std::intptr_t step = size + page;
  std::byte* start = nullptr;
  return stale_rounds(rig, rounds, [&] {
    if (start && ::sbrk(0) == start + step) ::sbrk(-step);
    start = static_cast<std::byte*>(::sbrk(step));
    return MutableBytes(start + page, size);
  });
}

unsigned stale_rounds_with_malloc_trim(Rig& rig, unsigned rounds) {
  std::unique_ptr<std::byte[]> block;
  return stale_rounds(rig, rounds, [&] {
    block.reset();
    ::malloc_trim(0);
    block = std::make_unique_for_overwrite<std::byte[]>(3 * size);
    return MutableBytes(block.get() + size, size);
  });
}

}  // namespace

TEST_CASE("M1: however the pages at an address are replaced, the current bytes travel") {
  Rig rig;
  for (const auto& [name, renewal] : renewals()) {
    INFO(name);
    const std::uint64_t before = rig.counters().invalidations;
    CHECK(stale_rounds_with(rig, 200, renewal) == 0);
    CHECK(rig.counters().invalidations - before >= 190);
  }
  for (const auto trimmed : {stale_rounds_with_brk, stale_rounds_with_malloc_trim}) {
    const std::uint64_t before = rig.counters().invalidations;
    CHECK(trimmed(rig, 200) == 0);
    CHECK(rig.counters().invalidations - before >= 190);
  }
  CHECK(rig.log == "");
}

TEST_CASE("M1: without the monitor each of those ways sends stale bytes, unless the program calls invalidate") {
  for (const auto& [name, renewal] : renewals()) {
    INFO(name);
    Rig rig({{"memory.cache", "manual"}});
    CHECK(stale_rounds_with(rig, 10, renewal) == 9);
    CHECK(stale_rounds_with(rig, 10, renewal, true) == 0);
  }
  Rig rig({{"memory.cache", "manual"}});
  CHECK(stale_rounds_with_brk(rig, 10) > 0);
}

TEST_CASE("M2: four threads allocate, send and free, under the allocator in use") {
  const bool has_jemalloc = ::dlsym(RTLD_DEFAULT, "mallctl") != nullptr;
  REQUIRE(has_jemalloc == (std::getenv("HEDDLE_TEST_JEMALLOC") != nullptr));
  Rig first;
  std::latch finished(4);
  const auto work = [&](unsigned seed) {
    Rig rig(first.context);
    std::mt19937 random(seed);
    for (unsigned round = 0; round < 16; ++round) {
      const std::size_t length = round == 2 * seed ? 8 * mib : (64 * kib << random() % 4) + random() % (64 * kib);
      const auto out = std::make_unique_for_overwrite<std::byte[]>(length);
      const auto in = std::make_unique_for_overwrite<std::byte[]>(length);
      CHECK(rig.carries({out.get(), length}, {in.get(), length}, 100 * seed + round));
    }
    finished.arrive_and_wait();
  };
  {
    std::vector<std::jthread> threads;
    for (unsigned seed = 1; seed <= 4; ++seed) threads.emplace_back(work, seed);
  }
  CHECK(first.counters().invalidations > 0);
  CHECK(first.log == "");
}

TEST_CASE("M3: after a fork the child reads the rest of a registered page, and the parent carries on") {
  Rig rig;
  const Pages pages(3 * size);
  const MutableBytes cached = pages.bytes().first(size - page / 2);
  const MutableBytes between = pages.bytes().subspan(cached.size(), page);
  const Memory registered = rig.context.register_memory(pages.bytes().subspan(size + page / 2, cached.size()));
  fill(between, 1);
  CHECK(rig.carries(cached, registered.bytes(), 2));
  CHECK(rig.carries(registered.bytes(), cached, 3));
  const std::uint64_t misses = rig.counters().misses;

  std::array<int, 2> line{};
  REQUIRE(::pipe(line.data()) == 0);
  const pid_t child = ::fork();
  if (child == 0) {
    ::close(line[1]);
    char end = 0;
    const bool waited = ::read(line[0], &end, 1) == 0;
    ::_exit(waited && has_pattern(between, 1) && has_pattern(cached, 3) ? 0 : 1);
  }
  // The child still has its copy, so these writes are the ones that could move the parent off its pinned pages.
  fill(between, 4);
  CHECK(rig.carries(cached, registered.bytes(), 5));
  CHECK(rig.carries(registered.bytes(), cached, 6));
  for (const int end : line) ::close(end);
  int status = -1;
  REQUIRE(::waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK(rig.carries(cached, registered.bytes(), 7));
  CHECK(rig.counters().misses == misses + (rig.has_windows() ? 0 : 3));
}

TEST_CASE("an address that is mapped again before another thread's munmap has returned sends its new bytes") {
  Rig rig;
  const Memory in = rig.context.allocate(size);
  std::uint64_t round = 0;
  unsigned stale = 0;
  const unsigned overlaps = race_for_an_address(size, 300, [&](MutableBytes fresh) {
    // Filled only once the send has looked it up, which would otherwise give the monitor time.
    auto send = rig.near.send(1, fresh);
    fill(fresh, ++round);
    rig.far.recv(1, in.bytes()).get();
    send.get();
    if (!has_pattern(in.bytes(), round)) ++stale;
  });
  CHECK(stale == 0);
  CHECK(overlaps > 0);
  CHECK((rig.counters().invalidations > 0) == rig.has_windows());
}

}  // namespace heddle::test
