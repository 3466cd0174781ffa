// Pools and arenas.
#include "memory/pool.hpp"

#include <doctest/doctest.h>

#include <map>
#include <random>
#include <thread>
#include <vector>

#include "unit/fake_device.hpp"

namespace heddle::detail {
namespace {

constexpr Range arena{mib, 3 * mib};
constexpr Range inside{2 * mib, 2 * mib + 100};

}  // namespace

TEST_CASE("pieces are aligned, registered and apart, and freeing them all frees every slab") {
  FakeDevice device;
  Arenas arenas;
  ArenaView view(arenas, 1, device.registrar());
  Pool pool(arenas, false, 0);
  std::mt19937_64 random(1);
  std::map<std::uintptr_t, Pool::Piece*> held;
  for (int step = 0; step < 20'000; ++step) {
    if (random() % 400 < held.size()) {
      const auto victim = std::next(held.begin(), static_cast<long>(random() % held.size()));
      pool.give_back(*held.extract(victim).mapped());
      continue;
    }
    const std::size_t size = 1 + random() % (std::size_t{1} << (random() % 23));
    Pool::Piece& piece = pool.take(size);
    REQUIRE(piece.range.size() >= size);
    REQUIRE(piece.range.size() < size + 4096);
    REQUIRE(piece.range.start % (size < 4096 ? 64 : 4096) == 0);
    REQUIRE(view.find(piece.range, true).lease.remote_address() == piece.range.start);
    const auto [added, is_new] = held.emplace(piece.range.start, &piece);
    REQUIRE(is_new);
    if (added != held.begin()) REQUIRE(std::prev(added)->second->range.end <= piece.range.start);
    if (std::next(added) != held.end()) REQUIRE(piece.range.end <= std::next(added)->first);
  }
  CHECK(device.made() < 200);
  for (const auto& [start, piece] : held) pool.give_back(*piece);
  CHECK(device.live().empty());
}

TEST_CASE("a piece is zeros whatever was there, and fresh pages are not touched for that") {
  Arenas arenas;
  Pool pool(arenas, false, 8 * mib);
  std::mt19937_64 random(2);
  std::vector<Pool::Piece*> held(20);
  for (int step = 0; step < 2000; ++step) {
    Pool::Piece*& piece = held[random() % held.size()];
    if (piece) pool.give_back(*piece);
    const std::size_t size = 1 + random() % (std::size_t{1} << (random() % 17));
    piece = &pool.take(size);
    REQUIRE(std::ranges::count(piece->range.bytes().first(size), std::byte{0}) == size);
    std::ranges::fill(piece->range.bytes().first(size), std::byte{0xee});
  }
  for (Pool::Piece* piece : held) pool.give_back(*piece);

  Pool::Piece& fresh = pool.take(4 * mib);
  std::vector<unsigned char> is_resident(4 * mib / page_size());
  REQUIRE(::mincore(fresh.range.bytes().data(), 4 * mib, is_resident.data()) == 0);
  CHECK(std::ranges::count(is_resident, 0) == is_resident.size());
  pool.give_back(fresh);
}

TEST_CASE("free slabs stay registered up to the spare limit, until they are asked for") {
  FakeDevice device;
  Arenas arenas;
  const ArenaView view(arenas, 1, device.registrar());
  Pool pool(arenas, true, 2 * mib);
  for (int i = 0; i < 10; ++i) pool.give_back(pool.take(mib));
  CHECK(device.made() == 1);
  Pool::Piece& first = pool.take(2 * mib);
  Pool::Piece& second = pool.take(2 * mib);
  CHECK(second.range.start % Pool::huge_page == 0);
  CHECK(!pool.drop_spare_slabs());
  pool.give_back(first);
  pool.give_back(second);
  CHECK(device.live().size() == 1);
  CHECK(pool.drop_spare_slabs());
  CHECK(device.live().empty());
}

TEST_CASE("an arena is registered once for a shared domain, and at first use by each other transport") {
  FakeDevice shared;
  FakeDevice own;
  Arenas arenas;
  ArenaView first(arenas, 7, shared.registrar());
  ArenaView bound(arenas, 0, own.registrar());
  arenas.add(arena, false);
  CHECK(shared.made() == 1);
  CHECK(own.made() == 0);
  ArenaView late(arenas, 7, shared.registrar());
  CHECK(late.find(inside, false).lease.remote_address() == inside.start);
  CHECK(first.find(arena, false).was_registered);
  CHECK(!bound.find(inside, false).was_registered);
  CHECK(bound.find(inside, false).was_registered);
  CHECK(shared.made() == 1);
  CHECK(!first.find(inside, true).lease);
  CHECK(!first.find({arena.start, arena.end + 1}, false).lease);
  CHECK(!first.find({arena.start - 1, arena.end}, false).lease);

  arenas.remove(arena);
  CHECK(shared.live().empty());
  CHECK(own.live().size() == 1);
  CHECK(!bound.find(inside, false).lease);
  CHECK(own.live().empty());
}

TEST_CASE("an arena that goes while in use stays registered for that operation alone") {
  FakeDevice device;
  Arenas arenas;
  ArenaView view(arenas, 1, device.registrar());
  arenas.add(arena, true);
  Lease old = view.find(inside, true).lease;
  arenas.remove(arena);
  arenas.add(arena, true);
  CHECK(view.find(inside, true).lease.remote_key() == 2);
  CHECK(old.remote_key() == 1);
  old.reset();
  view.catch_up();
  CHECK(device.live() == std::set<std::uint64_t>{2});
}

TEST_CASE("an arena that one device refuses, or that overlaps another, leaves nothing behind") {
  FakeDevice willing;
  FakeDevice unwilling;
  Arenas arenas;
  ArenaView first(arenas, 1, willing.registrar());
  const ArenaView second(arenas, 2, unwilling.registrar());
  unwilling.before_registering = [](Range) { throw Error(Code::out_of_resources, "no"); };
  CHECK_THROWS_AS(arenas.add(arena, true), Error);
  CHECK(willing.live().empty());
  CHECK(!first.find(inside, false).lease);

  unwilling.before_registering = nullptr;
  arenas.add(arena, true);
  for (const Range range :
       {inside, arena, Range{0, arena.start + 1}, Range{arena.end - 1, 9 * mib}, Range{0, 9 * mib}}) {
    CHECK_THROWS_WITH_AS(arenas.add(range, true), doctest::Contains("overlap"), Error);
  }
  arenas.add({0, arena.start}, true);
  arenas.add({arena.end, 9 * mib}, true);
  CHECK(willing.live().size() == 3);
}

TEST_CASE("workers use what other threads allocate and free, while arenas and workers come and go") {
  FakeDevice device;
  Arenas arenas;
  Pool pool(arenas, false, 0);
  std::atomic<unsigned> faults = 0;
  const auto work = [&](std::uint64_t domain) {
    for (int life = 0; life < 20; ++life) {
      ArenaView view(arenas, domain, device.registrar());
      for (std::size_t i = 0; i < 200; ++i) {
        Pool::Piece& piece = pool.take(1 + i * 20'000);
        Lease lease = view.find(piece.range, true).lease;
        if (!lease || !device.live().contains(lease.remote_key())) ++faults;
        if (i % 2 == 0) lease.reset();
        pool.give_back(piece);
      }
    }
  };
  {
    std::vector<std::jthread> threads;
    for (const std::uint64_t domain : {0, 1, 1, 2}) threads.emplace_back(work, domain);
  }
  CHECK(faults == 0);
  CHECK(device.live().empty());
}

}  // namespace heddle::detail
