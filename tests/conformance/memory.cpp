// Allocated and registered memory, and memory that cannot be exposed.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "conformance/side.hpp"

namespace heddle::test {
namespace {

/// Sends, receives, puts and gets parts of `out` and `in`, none from their start.
void use_every_way(Side& side, MutableBytes out, MutableBytes in, MutableBytes target) {
  Region region = side.worker->expose(target, Access::read_write);
  const Key key = side.trade_keys(region.key_for(side.peer));
  for (const std::size_t size : {std::size_t{1}, std::size_t{3000}, std::size_t{40'000}, large}) {
    CAPTURE(size);
    const MutableBytes from = out.subspan(5, size);
    const MutableBytes to = in.last(size);
    fill(from, size);
    auto send = side.peer.send(1, from);
    CHECK(side.peer.recv(1, to).wait() == Code::ok);
    CHECK(has_pattern(to, size));
    CHECK(send.wait() == Code::ok);
    fill(from, size + 1);
    CHECK(side.peer.put(from, key).wait() == Code::ok);
    CHECK(side.peer.flush().wait() == Code::ok);
    CHECK(side.peer.get(to, key).wait() == Code::ok);
    CHECK(has_pattern(to, size + 1));
  }
  side.sync();
}

}  // namespace

TEST_CASE("allocated memory and a registered file serve every operation, and never enter the cache") {
  run_both([](Side& side) {
    constexpr std::size_t size = large + 100;
    const int file = ::memfd_create("test", MFD_CLOEXEC);
    REQUIRE(::ftruncate(file, size) == 0);
    const Pages mapped(size, file);
    ::close(file);
    const Memory registered = side.context.register_memory(mapped.bytes());
    const Memory allocated = side.context.allocate(size);
    REQUIRE(allocated.bytes().size() == size);
    use_every_way(side, (side.is_server ? allocated : registered).bytes(),
                  (side.is_server ? registered : allocated).bytes(), Buffer(large).bytes());
    const MemoryCounters counters = side.context.memory_counters();
    CHECK(counters.cache_entries == 0);
    // Each may be registered at its first use, and with no window the send has a registration of its own.
    CHECK(counters.misses <= 3);
  });
}

TEST_CASE("shared memory serves every operation, as a buffer and as a region") {
  run_both([](Side& side) {
    const Memory out = side.context.allocate(large + 100, {.kind = MemoryKind::shared});
    const Memory in = side.context.allocate(large + 100, {.kind = MemoryKind::shared});
    const Memory target = side.context.allocate(large, {.kind = MemoryKind::shared});
    use_every_way(side, out.bytes(), in.bytes(), target.bytes());
  });
}

TEST_CASE("memory that is filled, freed and allocated again is zeros, for its owner and for a peer") {
  run_both([](Side& side) {
    for (const MemoryKind kind : {MemoryKind::host, MemoryKind::shared}) {
      for (const std::size_t size : {std::size_t{100}, std::size_t{40'000}}) {
        CAPTURE(size);
        fill(side.context.allocate(size, {.kind = kind}).bytes(), 1);
        const Memory again = side.context.allocate(size + 5000, {.kind = kind});
        CHECK(std::ranges::count(again.bytes(), std::byte{0}) == size + 5000);
        Region region = side.worker->expose(again.bytes(), Access::read);
        Buffer in(size, 2);
        CHECK(side.peer.get(in.bytes(), side.trade_keys(region.key_for(side.peer))).wait() == Code::ok);
        CHECK(std::ranges::count(contents(in.bytes()), std::byte{0}) == size);
        side.sync();
      }
    }
  });
}

TEST_CASE("a get that fails leaves no earlier transfer's bytes in its buffer") {
  constexpr std::size_t size = 1000;  // short enough to be copied
  run_pair(
      [](Side& side) {
        Buffer secret(size, 1);
        Region region = side.worker->expose(secret.bytes(), Access::read);
        side.trade_keys(region.key_for(side.peer));
        side.sync();
        side.sync_idle();
        region = {};
        side.sync_idle();
        side.sync();
        side.peer.abort();
        (void)side.ending();
      },
      [](Side& side) {
        const Key key = side.trade_keys({});
        Buffer first(size);
        CHECK(side.peer.get(first.bytes(), key).wait() == Code::ok);
        side.sync();
        // With no progress, so that it does not hear that the region has gone.
        side.sync_idle();
        side.sync_idle();
        Buffer second(size);
        CHECK(!side.peer.get(second.bytes(), key).wait().ok());
        CHECK(second.is_blank());
        side.sync();
        (void)side.ending();
      });
}

TEST_CASE("memory that is unmapped, or read-only and offered for writing, gives no key") {
  for (const char* one_sided : {"true", "false"}) {
    run_both(
        [](Side& side) {
          const auto refusal = [&](const Pages& pages, Access access) {
            return thrown_by([&] { (void)side.worker->expose(pages.bytes(), access).key_for(side.peer); });
          };
          const Pages pages(1 << 17);
          pages.make_read_only();
          CHECK(refusal(pages, Access::read) == Code::ok);
          // Only now, since telling the peer that the region has gone may take a new staging buffer.
          const std::uint64_t pinned = side.context.memory_counters().pinned_bytes;
          CHECK(refusal(pages, Access::write) == Code::invalid_argument);
          CHECK(refusal(pages, Access::read_write) == Mentions{"are read-only"});
          pages.unmap_last_page();
          CHECK(refusal(pages, Access::read) == Mentions{"are not mapped"});
          CHECK(side.context.memory_counters().pinned_bytes == pinned);
        },
        {{"protocol.one_sided", one_sided}});
  }
}

}  // namespace heddle::test
