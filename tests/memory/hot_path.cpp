// The hot path, and what it does not do: allocate. bench/count-instructions.sh also looks for system calls.
#include <array>
#include <cstdlib>
#include <new>
#include <vector>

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
  const Pages ordinary(100 * kib);
  // Nothing is cached on shm, where an ordinary buffer is registered for each use.
  const bool is_shm = rig.near.info().provider == "shm";
  const MutableBytes cached = is_shm ? pooled.bytes().first(64 * kib) : ordinary.bytes();
  const Pages target(200 * kib);
  const Pages elsewhere(4 * kib);
  Region region = rig.worker.expose(target.bytes(), Access::read_write);
  rig.worker.set_handler(1, [](const Message&) {});
  const auto count_in_a_round = [&] {
    const std::size_t before = allocations;
    const Key key = Key::parse(region.key_for(rig.far).slice(10, 100 * kib).serialize());
    for (const MutableBytes buffer : {pooled.bytes().first(100 * kib), cached}) {
      rig.near.put(buffer, key).get();
      rig.near.get(buffer, key).get();
      if (is_shm || rig.has_windows()) rig.carry(buffer, pooled.bytes().last(100 * kib));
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

TEST_CASE("eager messages allocate nothing in the steady state, whether they come early, late or out of turn") {
  Rig rig;
  const Pages from(4 * kib);
  const Pages to(4 * kib);
  std::size_t handled = 0;
  rig.worker.set_handler(1, [&](const Message&) { ++handled; });
  const auto count_in_a_round = [&] {
    const std::size_t before = allocations;
    for (const std::size_t size : {0, 8, 100, 1000}) {
      const Bytes data = from.bytes().first(size);
      rig.carry(data, to.bytes());
      auto late = rig.worker.recv(4, to.bytes());
      for (const Tag tag : {2, 3, 4}) rig.near.send(tag, data).get();
      rig.near.send_active(1, from.bytes().first(8), data).get();
      late.get();
      for (const Tag tag : {3, 2}) rig.far.recv(tag, to.bytes()).get();
    }
    return allocations - before;
  };
  CHECK(count_in_a_round() > 0);
  for (int round = 0; round < 100; ++round) count_in_a_round();
  for (int round = 0; round < 30; ++round) CHECK(count_in_a_round() == 0);
  CHECK(handled > 500);
}

TEST_CASE("a batch of short puts lands whole and counts once, however much of it the provider takes at once") {
  Rig rig;
  const Pages from(64 * kib);
  const Pages to(64 * kib);
  Region region = rig.worker.expose(to.bytes(), Access::write);
  const Key key = region.key_for(rig.far);
  std::uint64_t seed = 0;
  // With a spread of 1, each is a word.
  for (const auto& [count, spread] : {std::pair<std::size_t, std::size_t>{1, 1},
                                      {32, 1},
                                      {61, 1},
                                      {64, 1},
                                      {40, 40},
                                      {61, 3},
                                      {2000, 1},
                                      {2000, 20}}) {
    for (int round = 0; round < 6; ++round) {
      fill(from.bytes(), ++seed);
      std::vector<Put> puts;
      std::size_t length = 0;
      for (; puts.size() < count; length += puts.back().data.size()) {
        puts.push_back({from.bytes().subspan(length, 8 + puts.size() % spread), key, length});
      }
      const Counters before = rig.near.counters();
      auto batch = rig.near.put_batch(puts);
      batch.withdraw();  // too late, once any has gone
      REQUIRE(batch.wait() == Code::ok);
      rig.near.flush().get();
      REQUIRE(has_pattern(to.bytes().first(length), seed));
      CHECK(rig.near.counters().puts - before.puts == count);
      CHECK(rig.near.counters().bytes_put - before.bytes_put == length);
    }
  }
  Region read_only = rig.worker.expose(from.bytes());
  const Bytes word = from.bytes().first(8);
  for (const Put& bad : {Put{word, key, key.size() - 7}, Put{word, key, ~std::uint64_t{3}},
                         Put{word, read_only.key_for(rig.far)}, Put{word, region.key_for(rig.near)}}) {
    CHECK(rig.near.put_batch(std::array{Put{word, key, 8}, bad}).wait() != Code::ok);
    CHECK(rig.near.put_batch(std::array{bad, bad}).wait() != Code::ok);
    rig.near.flush().get();
    CHECK(has_pattern(to.bytes().first(16), seed));
  }
}

}  // namespace heddle::test
