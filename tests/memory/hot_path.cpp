// What keys and registered memory do not do: allocate.
#include <array>
#include <cstdlib>
#include <new>

#include "memory/rig.hpp"

namespace {

thread_local std::size_t allocations = 0;

}  // namespace

[[gnu::noinline]] void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  ++allocations;
  return std::malloc(size + 1);
}
[[gnu::noinline]] void* operator new(std::size_t size) {
  if (void* memory = operator new(size, std::nothrow)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

namespace heddle::test {

TEST_CASE("keys, invalidate, and transfers of allocated or cached memory allocate nothing in the steady state") {
  Rig rig;
  const Memory pooled = rig.context.allocate(200 * kib);
  const Pages cached(100 * kib);
  const Pages target(200 * kib);
  const Pages elsewhere(4 * kib);
  Region region = rig.worker.expose(target.bytes(), Access::read_write);
  rig.worker.set_handler(1, [](const Message&) {});
  const auto count_in_a_round = [&] {
    const std::size_t before = allocations;
    const Key key = Key::parse(region.key_for(rig.far).slice(10, 100 * kib).serialize());
    for (const MutableBytes buffer : {pooled.bytes().first(100 * kib), cached.bytes()}) {
      rig.near.put(buffer, key).get();
      rig.near.get(buffer, key).get();
      rig.carry(buffer, pooled.bytes().last(100 * kib));
    }
    const MutableBytes part = pooled.bytes().first(100);
    const std::array<Bytes, 2> list = {part, part};
    const std::array puts = {Put{part, key}, Put{pooled.bytes().first(kib), key, kib}};
    rig.near.send_active(1, part, Gather(list), {.timeout = std::chrono::hours(1)}).get();
    rig.near.put_batch(puts, {.notify = 2}).get();
    rig.far.recv(2, {}).get();
    (void)rig.near.fetch_add(key, 6, 1).get();
    rig.context.invalidate(elsewhere.bytes());
    return allocations - before;
  };
  CHECK(count_in_a_round() > 0);
  for (int round = 0; round < 30; ++round) count_in_a_round();
  for (int round = 0; round < 3; ++round) CHECK(count_in_a_round() == 0);
}

}  // namespace heddle::test
