// On-demand paging and relaxed ordering, on the software NIC.
#include <algorithm>
#include <array>

#include <cstdlib>

#include "memory/rig.hpp"

namespace heddle::test {

// Runs on devices with several masks. HEDDLE_TEST_UNPAGED names what this one lacks.
TEST_CASE("H4: memory is pinned unless paging is asked for, and every operation can use it") {
  const char* const variable = std::getenv("HEDDLE_TEST_UNPAGED");
  const std::string missing = variable ? variable : "send, write, read";
  for (const std::string mode : {"auto", "on", "off"}) {
    CAPTURE(mode);
    if (mode == "on" && !missing.empty()) {
      CHECK(thrown_by([] { const Rig rig({{"memory.odp", "on"}}); }) ==
            Mentions{"on-demand paging for " + missing + " ("});
      continue;
    }
    Rig rig({{"memory.odp", mode.c_str()}});
    const Pages out(mib);
    const Pages in(mib);
    const Pages target(mib);
    Region region = rig.worker.expose(target.bytes(), Access::read_write);
    const Key key = region.key_for(rig.far);
    for (std::uint64_t round = 0; round < 2; ++round) CHECK(rig.carries(out.bytes(), in.bytes(), round));
    fill(out.bytes(), 5);
    CHECK(rig.near.put(out.bytes(), key).wait() == Code::ok);
    CHECK(rig.near.flush().wait() == Code::ok);
    CHECK(rig.near.get(in.bytes(), key).wait() == Code::ok);
    CHECK(has_pattern(in.bytes(), 5));

    const bool pins = mode != "on";
    const MemoryCounters counters = rig.counters();
    CHECK(counters.misses == 2);
    CHECK(counters.cache_bytes == (pins ? 2 * mib : 0));
    CHECK(counters.pinned_bytes / mib == (pins ? 3 : 0));
    CHECK(is_watched(out.bytes()));
  }
}

TEST_CASE("H4: what the budget leaves no room to pin is paged where it can be, and otherwise copied") {
  const char* const missing = std::getenv("HEDDLE_TEST_UNPAGED");
  const bool can_page = missing && *missing == '\0';
  Rig rig({{"memory.odp", "auto"}, {"memory.cache_budget", "512KiB"}});
  const Pages out(mib);
  const Pages in(mib);
  for (std::uint64_t round = 0; round < 2; ++round) CHECK(rig.carries(out.bytes(), in.bytes(), round));
  CHECK(rig.counters().hits == (can_page ? 2 : 0));
  CHECK(rig.counters().cache_bytes == 0);
  CHECK(rig.log_lines() == (can_page ? 0 : 1));
}

TEST_CASE("T5: with relaxed ordering the last byte comes early, and no operation ends before the first has") {
  Rig rig({{"memory.relaxed_ordering", "true"}});
  const Pages out(256 * kib);
  const Pages target(256 * kib);
  const Pages cached(256 * kib);
  const Memory pooled = rig.context.allocate(256 * kib);
  Region region = rig.worker.expose(target.bytes(), Access::read_write);
  const Key key = region.key_for(rig.far);

  // Whether the last byte was seen without the first, which a slow turn of this thread can miss.
  const auto watch = [&](MutableBytes memory, auto&& operation) {
    const volatile std::byte* bytes = memory.data();
    bool was_torn = false;
    while (!operation.ready()) {  // bounded by the device's retries
      const bool has_last = bytes[memory.size() - 1] == std::byte{1};
      was_torn |= has_last && bytes[0] != std::byte{1};
      rig.worker.progress();
    }
    CHECK(bytes[0] == std::byte{1});
    CHECK(operation.status() == Code::ok);
    CHECK(std::ranges::equal(memory, out.bytes()));
    return was_torn;
  };
  std::ranges::fill(out.bytes(), std::byte{1});
  std::array<bool, 3> torn{};
  for (int round = 0; round < 500 && (round < 10 || torn != std::array{true, true, true}); ++round) {
    for (const MutableBytes memory : {target.bytes(), cached.bytes(), pooled.bytes()})
      std::ranges::fill(memory, std::byte{0});
    auto put = rig.near.put(out.bytes(), key);
    torn[0] |= watch(target.bytes(), rig.near.flush());
    torn[1] |= watch(cached.bytes(), rig.near.get(cached.bytes(), key));
    auto send = rig.near.send(1, out.bytes());
    torn[2] |= watch(pooled.bytes(), rig.far.recv(1, pooled.bytes()));
    send.get();
  }
  CHECK(torn == std::array{true, true, true});
}

}  // namespace heddle::test
