// Memory that the peer maps, and what becomes of it when that peer is stopped or killed in the middle of a copy.
#include <algorithm>
#include <atomic>
#include <thread>

#include "shm/offer.hpp"

namespace heddle::test {
namespace {

const Overrides without_attach = {{"shm.cross_memory", "off"}};

/// Puts 8 KiB, and runs `action` when it has copied some.
Status put_with_a_stop(Side& side, const Key& key, std::function<void()> action) {
  const auto page = static_cast<std::size_t>(::getpagesize());
  const Pages data(2 * page);
  fill(data.bytes(), 2);
  on_touching(data.bytes().data() + page, std::move(action));
  return side.peer.put(data.bytes().subspan(page - 4096, 8192), key).wait();
}

}  // namespace

TEST_CASE("puts and gets of a whole segment need no progress from its owner") {
  run_pair(
      [](Side& side) {
        const Offered offered(side, 3 * large, Access::read_write);
        side.sync_idle();
        CHECK(has_pattern(offered.memory.bytes().subspan(7, 2 * large), 3));
        CHECK(has_pattern(offered.memory.bytes().last(8), 4));
      },
      [](Side& side) {
        const Key key = take_offer(side);
        Buffer in(key.size());
        CHECK(side.peer.get(in.bytes(), key).wait_for(30s) == Code::ok);
        CHECK(in.fault(1) == "");
        CHECK(side.peer.put(Buffer(2 * large, 3).bytes(), key, 7).wait_for(30s) == Code::ok);
        CHECK(side.peer.put(Buffer(8, 4).bytes(), key, key.size() - 8).status() == Code::ok);
        CHECK(side.peer.flush().wait_for(30s) == Code::ok);
        side.sync_idle();
      },
      without_attach);
}

TEST_CASE("a put from allocated memory to a mapped segment ends in its call, and never once the key is revoked") {
  run_pair(
      [](Side& side) {
        Offered offered(side, large, Access::read_write);
        side.sync_idle();
        CHECK(has_pattern(offered.memory.bytes().subspan(3, 70'001), 5));
        offered.region.revoke({.timeout = 1ms}).get();
        side.sync_idle();
        CHECK(side.ending() == Code::access_denied);
        CHECK(has_pattern(offered.memory.bytes().subspan(3, 70'001), 5));
      },
      [](Side& side) {
        const Key key = take_offer(side);
        const Memory memory = side.context.allocate(70'001);
        CHECK(side.peer.put(memory.bytes(), key).wait_for(30s) == Code::ok);
        fill(memory.bytes(), 5);
        CHECK(side.peer.put(memory.bytes(), key, 3).status() == Code::ok);
        CHECK(side.peer.put(memory.bytes(), key, key.size() - 70'000).status() == Code::access_denied);
        side.sync_idle();
        side.sync_idle();
        fill(memory.bytes(), 6);
        side.peer.put(memory.bytes(), key, 3).detach();
        CHECK(side.ending() == Code::access_denied);
      },
      without_attach);
}

TEST_CASE("a peer maps no segment that a region covers in part, one for reading only so, and none after a revoke") {
  run_pair(
      [](Side& side) {
        Offered offered(side, 10'000, Access::read);
        side.sync();
        Region part = side.worker->expose(offered.memory.bytes().first(9999), Access::read_write);
        side.trade_keys(part.key_for(side.peer));
        CHECK(offered.region.revoke().wait() == Code::ok);
        CHECK(side.peer.flush().wait() == Code::ok);
        side.sync();
        side.sync();
      },
      [](Side& side) {
        (void)take_offer(side);
        REQUIRE(mappings_of("heddle-segment").size() == 1);
        CHECK(mappings_of("heddle-segment").front().rights == "r--s");
        side.sync();
        const Key part = take_offer(side);
        CHECK(mappings_of("heddle-segment").empty());
        Buffer in(part.size());
        CHECK(side.peer.get(in.bytes(), part).wait() == Code::ok);
        CHECK(in.fault(1) == "");
        side.sync();
      });
}

TEST_CASE("more segments than a connection can map are all reached") {
  run_both([](Side& side) {
    std::vector<std::pair<Memory, Region>> own(70);
    for (auto& [memory, region] : own) {
      memory = side.context.allocate(100, {.kind = MemoryKind::shared});
      region = side.worker->expose(memory.bytes(), Access::read_write);
      const Key key = side.trade_keys(region.key_for(side.peer));
      CHECK(side.peer.put(Buffer(100, 1).bytes(), key).wait() == Code::ok);
    }
    CHECK(side.peer.flush().wait() == Code::ok);
    side.sync();
    for (const auto& [memory, region] : own) CHECK(has_pattern(memory.bytes(), 1));
    CHECK(std::ranges::count(mappings_of("heddle-segment"), "rw-s", &Mapped::rights) == own.size() + 64);
    side.sync();
  });
}

TEST_CASE("C6: a writer that is stopped in a copy cannot change a segment after a revoke or an abort") {
  for (const bool revokes : {true, false}) {
    CAPTURE(revokes);
    run_pair(
        [revokes](Side& side) {
          Offered offered(side, large, Access::read_write);
          const MutableBytes target = offered.memory.bytes().first(8192);
          const MutableBytes rest = offered.memory.bytes().subspan(8192, large - 8192 - 4099);
          auto& counter = *reinterpret_cast<std::atomic<std::uint64_t>*>(rest.data() + rest.size());
          fill(rest, 5);
          counter = 0;
          std::uint64_t counted = 0;
          side.sync_idle();
          {
            const std::jthread counting([&](const std::stop_token& stop) {
              for (; !stop.stop_requested(); ++counted) ++counter;
            });
            while (counter == 0) std::this_thread::yield();
            revokes ? offered.region.revoke({.timeout = 1ms}).get() : side.peer.abort();
          }
          CHECK(!offered.is_shared());
          CHECK(counter == counted);
          CHECK(has_pattern(rest, 5));
          fill(target, 3);
          side.sync_idle();
          side.sync();
          CHECK(!side.ending().ok());
          CHECK(has_pattern(target, 3));
        },
        [](Side& side) {
          (void)put_with_a_stop(side, take_offer(side), [&] {
            side.sync_idle();
            side.sync_idle();
          });
          CHECK(!side.peer.flush().wait().ok());
          side.sync();
          CHECK(!side.ending().ok());
        });
  }
}

TEST_CASE("a put that is in a copy when its segment turns private lands all the same, as do other peers' later") {
  run_pair(
      [](Side& side) {
        Offered offered(side, 20'000, Access::read_write);
        Region second = side.worker->expose(offered.memory.bytes(), Access::write);
        // A worker of its own, which is in its copy and so cannot let go of the segment.
        Worker other(side.context);
        const auto finish = [&](auto operation) {
          side.progress_until([&] { return other.progress(), operation.ready(); });
          return operation;
        };
        Endpoint dialled = finish(other.connect(side.listener.address())).get();
        Endpoint accepted = side.listener.accept().get();
        const Key key = second.key_for(accepted);
        CHECK(finish(accepted.flush()).status() == Code::ok);
        side.sync_idle();
        // The stopped peer's own region stays, so only the move itself can tell it.
        const Pages data(8192);
        Region doomed = side.worker->expose(offered.memory.bytes(), Access::read_write);
        const Key doomed_key = doomed.key_for(accepted);
        CHECK(finish(accepted.flush()).status() == Code::ok);
        on_touching(data.bytes().data(), [&] { doomed = {}; });
        (void)dialled.put(data.bytes().first(100), doomed_key, 10'000);
        CHECK(!offered.is_shared());
        CHECK(!finish(dialled.closed()).status().ok());

        auto [later, its_peer] = side.dial_self();
        CHECK(later.put(Buffer(100, 4).bytes(), second.key_for(its_peer), key.size() - 100).wait() == Code::ok);
        CHECK(later.flush().wait() == Code::ok);
        CHECK(has_pattern(offered.memory.bytes().last(100), 4));
        side.sync_idle();
        side.sync();
        const auto page = static_cast<std::size_t>(::getpagesize());
        Buffer sent(2 * page, 2);
        CHECK(std::ranges::equal(offered.memory.bytes().first(8192), sent.bytes().subspan(page - 4096, 8192)));
      },
      [](Side& side) {
        const auto stop = [&] {
          side.sync_idle();
          side.sync_idle();
        };
        CHECK(put_with_a_stop(side, take_offer(side), stop) == Code::ok);
        CHECK(side.peer.flush().wait() == Code::ok);
        side.sync();
      });
}

TEST_CASE("a writer that is killed in a copy leaves the segment shared") {
  run_pair(
      [](Side& side) {
        const Offered offered(side, 10'000, Access::read_write);
        side.sync_idle();
        // Its sockets close in no set order, so both are given time to.
        std::this_thread::sleep_for(300ms);
        CHECK(side.ending() == Code::peer_lost);
        CHECK(offered.is_shared());
      },
      [](Side& side) {
        (void)put_with_a_stop(side, take_offer(side), [&] {
          side.sync_idle();
          die();
        });
      });
}

TEST_CASE("a reader that is stopped in a copy gets nothing that was written after a revoke") {
  run_pair(
      [](Side& side) {
        Offered offered(side, 100'000, Access::read);
        side.sync_idle();
        CHECK(offered.region.revoke({.timeout = 1ms}).wait() == Code::ok);
        std::ranges::fill(offered.memory.bytes(), std::byte{0xee});
        side.sync_idle();
        CHECK(side.ending() == Code::access_denied);
      },
      [](Side& side) {
        const Key key = take_offer(side);
        const Memory in = side.context.allocate(key.size());  // ordinary memory would be checked, and refused
        on_touching(in.bytes().data(), [&] {
          side.sync_idle();
          side.sync_idle();
        });
        CHECK(side.peer.get(in.bytes(), key).wait() == Code::access_denied);
        CHECK(std::ranges::count(in.bytes(), std::byte{0xee}) == 0);
        (void)side.ending();
      });
}

TEST_CASE("a segment that is freed keeps no pages, though a peer has it mapped") {
  run_pair(
      [](Side& side) {
        {
          const Offered offered(side, 1 << 20, Access::read);
          side.sync_idle();
        }
        side.sync_idle();
        side.sync_idle();
      },
      [](Side& side) {
        (void)take_offer(side);
        const MutableBytes mapped = mappings_of("heddle-segment").at(0).bytes.first(1 << 20);
        CHECK(resident_bytes(mapped) == mapped.size());
        side.sync_idle();
        side.sync_idle();
        CHECK(resident_bytes(mapped) == 0);
        side.sync_idle();
      });
}

TEST_CASE("only allocation makes a segment, and it gives back its descriptor") {
  const Context context;
  Buffer own(100);
  CHECK(thrown_by([&] { (void)context.register_memory(own.bytes(), {.kind = MemoryKind::shared}); }) ==
        Mentions{"only Context::allocate"});
  const std::size_t before = open_descriptors();
  CHECK(context.allocate(1, {.kind = MemoryKind::shared}).bytes().size() == 1);
  CHECK(open_descriptors() == before);
  CHECK(mappings_of("heddle-segment").empty());
}

}  // namespace heddle::test
