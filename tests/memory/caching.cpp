// What is registered, when, and for how long. Runs on the software NIC and on Soft-RoCE.
#include <sys/mman.h>
#include <unistd.h>

#include <deque>
#include <thread>

#include "memory/rig.hpp"

namespace heddle::test {
namespace {

/// Something to get from, which uses the cache for the destination alone.
struct Source {
  explicit Source(Rig& owner) : rig(owner) {}

  bool fills(MutableBytes to, std::uint64_t seed) {
    fill(pages.bytes().first(to.size()), seed);
    rig.near.get(to, key).get();
    return has_pattern(to, seed);
  }

  Rig& rig;
  Pages pages{mib};
  Region region = rig.worker.expose(pages.bytes(), Access::read_write);
  Key key = region.key_for(rig.far);
};

}  // namespace

TEST_CASE("a buffer that is used again is registered once, and overlapping ones merge") {
  Rig rig;
  Source source(rig);
  const Pages in(300 * kib);
  for (std::uint64_t round = 0; round < 5; ++round) CHECK(source.fills(in.bytes().first(200 * kib), round));
  CHECK(source.fills(in.bytes().subspan(777, 50 * kib), 6));
  CHECK(rig.near.put(in.bytes().first(100 * kib), source.key).wait() == Code::ok);
  CHECK(rig.counters().misses == 1);
  CHECK(rig.counters().hits == 6);

  CHECK(source.fills(in.bytes().last(200 * kib), 7));
  CHECK(source.fills(in.bytes(), 8));
  const MemoryCounters counters = rig.counters();
  CHECK(counters.misses == 2);
  CHECK(counters.cache_entries == 1);
  CHECK(counters.cache_bytes >= 300 * kib);
  CHECK(rig.log == "");
}

TEST_CASE("a send's buffer stays registered only where a window can lend it") {
  Rig rig;
  const Pages out(200 * kib);
  const Pages in(200 * kib);
  for (std::uint64_t round = 0; round < 5; ++round) CHECK(rig.carries(out.bytes(), in.bytes(), round));
  CHECK(rig.counters().misses == (rig.has_windows() ? 2 : 6));
  CHECK(rig.counters().cache_entries == (rig.has_windows() ? 2 : 1));
}

TEST_CASE("a middling buffer is copied at its first send, and later ones need no progress from their sender") {
  for (const std::string limit : {"auto", "64KiB"}) {
    Rig rig({{"memory.copy_limit", limit.c_str()}});
    const Pages out(32 * kib);
    const Pages in(32 * kib);
    CHECK(rig.carries(out.bytes(), in.bytes(), 0));
    CHECK(rig.counters().misses == 0);
    for (std::uint64_t round = 1; round < 4; ++round) CHECK(rig.carries(out.bytes(), in.bytes(), round));
    const bool registers = limit == "auto" && rig.has_windows();
    CHECK(rig.counters().misses == (registers ? 1 : 0));
    if (!registers) continue;

    Worker other(rig.context);
    auto dial = other.connect(rig.listener.address());
    auto accept = rig.listener.accept();
    for (int turns = 0; turns < 60'000 && !(dial.ready() && accept.ready()); ++turns) {
      other.progress();
      (void)rig.worker.wait_for(std::chrono::milliseconds(1));
    }
    Endpoint sender = accept.get();
    fill(out.bytes(), 9);
    auto send = sender.send(1, out.bytes());
    Endpoint receiver = dial.get();
    CHECK(receiver.recv(1, in.bytes()).wait_for(std::chrono::seconds(30)) == Code::ok);
    CHECK(has_pattern(in.bytes(), 9));
    CHECK(send.wait() == Code::ok);
  }
}

TEST_CASE("unmapping a buffer unpins it, and so does the end of its worker") {
  Rig rig;
  const Memory in = rig.context.allocate(mib);
  CHECK(rig.carries(rig.context.allocate(20 * kib).bytes(), in.bytes(), 1));
  const std::uint64_t before = rig.counters().pinned_bytes;
  {
    const Pages pages(mib);
    CHECK(rig.carries(in.bytes(), pages.bytes(), 1));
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
    Source source(rig);
    const Memory in = rig.context.allocate(mib);
    const std::array<Pages, 4> out{Pages(128 * kib), Pages(128 * kib), Pages(128 * kib), Pages(128 * kib)};
    const auto misses_on = [&](std::size_t index) {
      const std::uint64_t before = rig.context.memory_counters().misses;
      CHECK(source.fills(out[index].bytes(), index));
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
    if (rig.has_windows()) CHECK(rig.counters().hits == 4);
    if (rig.has_windows()) CHECK(rig.counters().misses == 0);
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
  for (const std::string mode : {"off", "manual", "auto"}) {
    CAPTURE(mode);
    Rig rig({{"memory.cache", mode.c_str()}});
    const unsigned kept = (mode != "off" ? 1 : 0) + (mode == "manual" && rig.has_windows() ? 1 : 0);
    for (std::uint64_t round = 0; round < 2; ++round) CHECK(rig.carries(shared.bytes(), in.bytes(), round));
    CHECK(rig.counters().hits == kept);
    CHECK(rig.counters().cache_entries == kept);
    CHECK(is_watched(in.bytes()) == (mode == "auto"));
    rig.context.invalidate(shared.bytes().last(1));
    rig.context.invalidate(in.bytes().first(1));
    CHECK(rig.counters().invalidations == kept);
    CHECK(rig.counters().cache_entries == 0);
  }
}

}  // namespace heddle::test
