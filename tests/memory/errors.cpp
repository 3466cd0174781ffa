// Buffers and requests that cannot be met.
#include <sys/mman.h>
#include <unistd.h>

#include "memory/rig.hpp"

namespace heddle::test {

TEST_CASE("a buffer that is unmapped, or read-only and to be written, fails its own operation and loses nothing") {
  for (const auto& change : {std::pair{"memory.odp", "auto"}, {"memory.cache_budget", "0"}}) {
    CAPTURE(change.first);
    Rig rig({change});
    const Memory good = rig.context.allocate(128 * kib);
    const Memory in = rig.context.allocate(128 * kib);
    Region region = rig.worker.expose(in.bytes(), Access::read_write);
    const Key key = region.key_for(rig.far);
    CHECK(rig.carries(good.bytes(), in.bytes(), 1));
    const std::uint64_t pinned = rig.counters().pinned_bytes;
    const Pages read_only(128 * kib);
    const Pages holed(128 * kib);
    read_only.make_read_only();
    holed.unmap_last_page();

    CHECK(rig.near.send(1, holed.bytes()).wait() == Mentions{"cannot send: the 131072 bytes at"});
    if (rig.near.info().provider.ends_with("tcp")) {
      // It is eager, but not copied.
      CHECK(rig.near.send(1, holed.bytes().last(64 * kib)).wait() == Mentions{"are not mapped"});
    }
    CHECK(rig.near.put(holed.bytes(), key).wait() == Mentions{"are not mapped, from offset"});
    CHECK(rig.near.get(holed.bytes(), key).wait() == Code::invalid_argument);
    CHECK(rig.near.get(read_only.bytes(), key).wait() == Mentions{"are read-only"});

    // One receive is posted before the message comes, and one after. Neither takes it.
    fill(good.bytes(), 2);
    auto early = rig.far.recv(1, read_only.bytes());
    auto send = rig.near.send(1, good.bytes());
    CHECK(early.wait() == Mentions{"cannot receive"});
    CHECK(rig.far.recv(1, holed.bytes()).wait() == Code::invalid_argument);
    CHECK(rig.far.recv(1, in.bytes()).wait() == Code::ok);
    CHECK(has_pattern(in.bytes(), 2));
    CHECK(send.wait() == Code::ok);

    CHECK(rig.counters().cache_entries == 0);
    CHECK(rig.counters().pinned_bytes == pinned);
    // With no window, a send's own registration needs room in the budget.
    const bool is_copied =
        std::string_view(change.second) == "0" && rig.near.info().provider.ends_with("verbs") && !rig.has_windows();
    CHECK(rig.log_lines() == (is_copied ? 1 : 0));
    CHECK(rig.near.close().wait() == Code::ok);
  }
}

TEST_CASE("a mapping that reaches past the end of its file is an error, not a signal") {
  Rig rig;
  const int file = ::memfd_create("test", MFD_CLOEXEC);
  REQUIRE(::ftruncate(file, 64 * kib) == 0);
  const Pages mapped(128 * kib, file);
  ::close(file);
  CHECK(rig.near.send(1, mapped.bytes()).wait() == Mentions{"past the end of a mapped file"});
}

TEST_CASE("allocate and register_memory name what they refuse, and keep nothing of it") {
  Rig rig({{"memory.pool_spare", "0"}});
  const Context& context = rig.context;
  const std::uint64_t pinned = rig.counters().pinned_bytes;
  {
    const Pages pages(128 * kib);
    pages.make_read_only();
    CHECK(thrown_by([&] { (void)context.register_memory(pages.bytes()); }) == Mentions{"are read-only"});
    const Memory half = context.register_read_only(pages.bytes().first(64 * kib));
    const Memory in = context.allocate(64 * kib);
    rig.carry(half.bytes(), in.bytes());
    CHECK(rig.counters().cache_entries == 0);
    CHECK(rig.near.get(half.bytes(), rig.worker.expose(in.bytes(), Access::read).key_for(rig.far)).wait() ==
          Mentions{"are read-only"});
    CHECK(thrown_by([&] { (void)context.register_read_only(pages.bytes()); }) == Mentions{"already registered"});
    CHECK(thrown_by([&] { (void)context.register_memory(in.bytes()); }) == Code::invalid_argument);
    pages.unmap_last_page();
    CHECK(thrown_by([&] { (void)context.register_read_only(pages.bytes().last(64 * kib)); }) == Mentions{"not mapped"});
  }
  for (const std::size_t size : {~std::size_t{0}, std::size_t{1} << 50}) {
    CHECK(thrown_by([&] { (void)context.allocate(size); }) == Code::out_of_resources);
  }
  CHECK(thrown_by([&] { (void)context.allocate(1, {.kind = MemoryKind{7}}); }) == Mentions{"kind 7"});
  CHECK(context.allocate(0).bytes().empty());
  CHECK(context.register_memory({}).bytes().empty());
  CHECK(rig.counters().pinned_bytes == pinned);
}

TEST_CASE("allocated memory outlives its workers and its context's last copy") {
  Memory memory;
  {
    Rig rig;
    memory = rig.context.allocate(mib);
    CHECK(rig.carries(memory.bytes().first(mib / 2), memory.bytes().last(mib / 2), 1));
  }
  CHECK(has_pattern(memory.bytes().last(mib / 2), 1));
}

}  // namespace heddle::test
