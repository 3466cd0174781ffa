// What is registered, when, and for how long. Runs on the software NIC and on Soft-RoCE.
#include <sys/mman.h>
#include <unistd.h>

#include <deque>
#include <thread>

#include "memory/rig.hpp"

namespace heddle::test {

TEST_CASE("a buffer that is used again is registered once for each right, and overlapping ones merge") {
  Rig rig;
  const Pages out(300 * kib);
  const Pages in(300 * kib);
  for (std::uint64_t round = 0; round < 5; ++round) CHECK(rig.carries(out.bytes().first(200 * kib), in.bytes(), round));
  CHECK(rig.counters().misses == 2);
  CHECK(rig.counters().hits == 8);
  CHECK(rig.carries(out.bytes().subspan(777, 50 * kib), in.bytes().subspan(1234), 6));
  CHECK(rig.counters().misses == 2);

  CHECK(rig.carries(out.bytes().last(200 * kib), in.bytes().last(200 * kib), 7));
  CHECK(rig.carries(out.bytes(), in.bytes(), 8));
  const MemoryCounters counters = rig.counters();
  CHECK(counters.misses == 4);
  CHECK(counters.cache_entries == 2);
  CHECK(counters.cache_bytes >= 600 * kib);
  CHECK(rig.log == "");
}

TEST_CASE("unmapping a buffer unpins it, and so does the end of its worker") {
  Rig rig;
  const Memory in = rig.context.allocate(mib);
  CHECK(rig.carries(rig.context.allocate(20 * kib).bytes(), in.bytes(), 1));
  const std::uint64_t before = rig.counters().pinned_bytes;
  {
    const Pages out(mib);
    CHECK(rig.carries(out.bytes(), in.bytes(), 1));
    CHECK(rig.counters().pinned_bytes == before + mib);
  }
  CHECK(rig.counters().invalidations == 1);
  CHECK(rig.counters().pinned_bytes == before);

  const Pages out(mib);
  CHECK(Rig(rig.context).carries(out.bytes(), in.bytes(), 2));
  CHECK(rig.counters().pinned_bytes == before);
}

TEST_CASE("the least recently used entry makes room, and what does not fit at all is copied, with one warning") {
  for (const auto& limit : {std::pair{"memory.cache_budget", "384KiB"}, {"memory.cache_entries", "3"}}) {
    CAPTURE(limit.first);
    Rig rig({limit});
    const Memory in = rig.context.allocate(mib);
    const std::array<Pages, 4> out{Pages(128 * kib), Pages(128 * kib), Pages(128 * kib), Pages(128 * kib)};
    const auto misses_on = [&](std::size_t index) {
      const std::uint64_t before = rig.context.memory_counters().misses;
      CHECK(rig.carries(out[index].bytes(), in.bytes(), index));
      return rig.context.memory_counters().misses != before;
    };
    for (const std::size_t index : {0, 1, 2}) CHECK(misses_on(index));
    CHECK(!misses_on(0));
    CHECK(misses_on(3));
    for (const std::size_t index : {0, 2, 3}) CHECK(!misses_on(index));
    CHECK(rig.counters().evictions == 1);
    CHECK(rig.log == "");

    std::deque<Operation<>> sends;
    for (const Pages& each : out) sends.push_back(rig.near.send(2, each.bytes()));
    CHECK(rig.counters().cache_entries == 3);
    for (std::size_t index = 0; index < out.size(); ++index) {
      CHECK(rig.far.recv(2, in.bytes()).wait() == Code::ok);
      CHECK(has_pattern(in.bytes().first(128 * kib), index));
      CHECK(sends[index].wait() == Code::ok);
    }
    CHECK(rig.log == Mentions{limit.first});
    CHECK(rig.log_lines() == 1);
  }
}

TEST_CASE("allocated and registered memory serves every worker without the monitor") {
  Rig rig({{"memory.copy_limit", "64KiB"}, {"memory.pool_spare", "0"}});
  const Pages arena(mib);
  {
    const Memory registered = rig.context.register_memory(arena.bytes());
    const Memory allocated = rig.context.allocate(mib);
    CHECK(rig.carries(allocated.bytes(), registered.bytes(), 1));
    std::jthread([&] {
      CHECK(Rig(rig.context).carries(registered.bytes().last(20 * kib), allocated.bytes(), 2));
    }).join();
    CHECK(rig.counters().hits + rig.counters().misses == 4);
    if (rig.near.info().provider == "verbs") CHECK(rig.counters().misses == 0);
    CHECK(rig.counters().cache_entries == 0);
    CHECK(!is_watched(registered.bytes()));
    CHECK(!is_watched(allocated.bytes()));
  }
  CHECK(rig.counters().pinned_bytes < mib);
  CHECK(rig.carries(arena.bytes().first(mib / 2), arena.bytes().last(mib / 2), 3));
  CHECK(is_watched(arena.bytes()));
}

TEST_CASE("with memory.cache = manual all is kept until it is invalidated, and with off nothing is") {
  const int file = ::memfd_create("test", MFD_CLOEXEC);
  REQUIRE(::ftruncate(file, 128 * kib) == 0);
  const Pages shared(128 * kib, file);
  ::close(file);
  const Pages in(128 * kib);
  for (const auto& [mode, kept] : {std::pair{"off", 0U}, {"manual", 2U}, {"auto", 1U}}) {
    CAPTURE(mode);
    Rig rig({{"memory.cache", mode}});
    for (std::uint64_t round = 0; round < 2; ++round) CHECK(rig.carries(shared.bytes(), in.bytes(), round));
    CHECK(rig.counters().hits == kept);
    CHECK(rig.counters().cache_entries == kept);
    CHECK(is_watched(in.bytes()) == (kept == 1));
    rig.context.invalidate(shared.bytes().last(1));
    rig.context.invalidate(in.bytes().first(1));
    CHECK(rig.counters().invalidations == kept);
    CHECK(rig.counters().cache_entries == 0);
  }
}

}  // namespace heddle::test
