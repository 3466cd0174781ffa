// Fetch-add, swap and compare-swap, by the owner's worker and by its device.
#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>
#include <thread>

#include "conformance/side.hpp"

namespace heddle::test {
namespace {

constexpr std::uint64_t lopsided = 0x0102030405060708;  // shows a wrong byte order

/// Three words, exposed from an odd address so that the middle one is at offset 5.
struct Words {
  Words(Side& side, bool by_device)
      : region(side.worker->expose(std::as_writable_bytes(std::span(values)).subspan(3), Access::read_write,
                                   {.device_atomics = by_device})),
        key(side.trade_keys(region.key_for(side.peer))) {}

  static constexpr std::uint64_t middle = 5;
  std::array<std::uint64_t, 3> values = {1, lopsided, 3};
  Region region;
  Key key;
};

void change_words(Side& side, bool by_device) {
  Words words(side, by_device);
  const Key& key = words.key;
  CHECK(key.has_device_atomics() == (by_device && side.peer.info().device_atomics));
  CHECK(side.peer.fetch_add(key, Words::middle, 0xf8).get() == lopsided);
  CHECK(side.peer.compare_swap(key, Words::middle, lopsided, 7).get() == lopsided + 0xf8);
  CHECK(side.peer.compare_swap(key.slice(4, 9), 1, lopsided + 0xf8, ~lopsided).get() == lopsided + 0xf8);
  CHECK(side.peer.swap(key, Words::middle, ~std::uint64_t{0}).get() == ~lopsided);
  CHECK(side.peer.fetch_add(key, Words::middle, 1).get() == ~std::uint64_t{0});

  // More than may be unanswered at once. Every value that was ever in the word is seen exactly once.
  constexpr std::uint64_t count = 100;
  for (const bool swaps : {false, true}) {
    std::vector<Operation<std::uint64_t>> changes;
    for (std::uint64_t i = 1; i <= count; ++i) {
      changes.push_back(swaps ? side.peer.swap(key, Words::middle, i) : side.peer.fetch_add(key, Words::middle, 1));
      if (swaps && i % 10 == 0) (void)changes.back().wait();
    }
    std::vector<std::uint64_t> seen;
    seen.reserve(count + 1);
    for (auto& change : changes) seen.push_back(change.get());
    seen.push_back(side.peer.swap(key, Words::middle, 0).get());
    std::ranges::sort(seen);
    for (std::uint64_t i = 0; i <= count; ++i) REQUIRE(seen[i] == i);
  }

  side.peer.fetch_add(key, Words::middle, lopsided).detach();
  auto done = side.peer.send(1, {}, {.after_prior = true});
  CHECK(side.peer.recv(1, {}).wait() == Code::ok);
  CHECK(words.values == std::array<std::uint64_t, 3>{1, lopsided, 3});
  CHECK(done.wait() == Code::ok);
  side.sync();
}

}  // namespace

TEST_CASE("atomics yield the old value and change one word, by the worker or the device") {
  run_both([](Side& side) {
    change_words(side, false);
    change_words(side, true);
  });
  run_both([](Side& side) { change_words(side, true); }, {{"protocol.one_sided", "false"}});
}

TEST_CASE("a worker's atomics are atomic against the owner's threads, and a device's need no progress") {
  constexpr std::uint64_t count = 300;
  run_both([](Side& side) {
    Words shared(side, false);
    Words by_device(side, true);
    if (side.is_server) {
      std::uint64_t own = 0;
      {
        const std::jthread rival([&](const std::stop_token& stop) {
          for (; !stop.stop_requested(); ++own) {
            ++std::atomic_ref(shared.values[1]);
            if (own % 4096 == 0) std::this_thread::yield();
          }
        });
        side.sync();
      }
      CHECK(shared.values[1] == lopsided + own + count);
      by_device.key.has_device_atomics() ? side.sync_idle() : side.sync();
      CHECK(by_device.values[1] == 5);
    } else {
      for (std::uint64_t i = 0; i < count; ++i) side.peer.fetch_add(shared.key, Words::middle, 1).detach();
      CHECK(side.peer.flush().wait() == Code::ok);
      side.sync();
      CHECK(side.peer.swap(by_device.key, Words::middle, 5).get() == lopsided);
      side.sync();
    }
  });
}

TEST_CASE("an atomic needs an aligned word within a key that allows both rights, and a live region") {
  run_both([](Side& side) {
    Words words(side, false);
    CHECK(side.peer.fetch_add(words.key, 8, 1).status() == Mentions{"3 past a multiple of 8"});
    CHECK(side.peer.fetch_add(words.key.slice(0, 12), Words::middle, 1).status() == Mentions{"covers 12 bytes"});
    const MutableBytes memory = std::as_writable_bytes(std::span(words.values));
    for (const auto& [access, lack] : {std::pair{Access::read, "writing"}, {Access::write, "reading"}}) {
      Region region = side.worker->expose(memory, access);
      CHECK(side.peer.swap(side.trade_keys(region.key_for(side.peer)), 0, 1).status() == Mentions{lack});
      CHECK(thrown_by([&, rights = access] { (void)side.worker->expose(memory, rights, {.device_atomics = true}); }) ==
            Code::invalid_argument);
    }
    if (side.is_server) CHECK(words.region.revoke().wait() == Code::ok);
    side.sync();
    if (!side.is_server) CHECK(side.peer.swap(words.key, Words::middle, 1).wait() == Code::access_denied);
    side.sync();
    CHECK(words.values[1] == lopsided);
  });
}

}  // namespace heddle::test
