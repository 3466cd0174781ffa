// Revoking a region, whatever its keys' holders are doing.
#include <algorithm>
#include <thread>

#include "conformance/side.hpp"

namespace heddle::test {
namespace {

// More than a loopback socket holds, so that a transfer stalls when either side stops.
constexpr std::size_t huge = 24 << 20;

/// Where the device would finish a transfer by itself, its size proves nothing.
std::size_t stalling_size(const Side& side) { return side.peer.info().target_free ? large : huge; }

bool is_zero(Bytes bytes) { return are_equal(bytes, Pages(bytes.size()).bytes()); }

/// The holder starts a put, and makes no more progress. Returns once some of it has landed.
void await_stalled_put(Side& side, Region& region) {
  side.trade_keys(region.key_for(side.peer));
  side.sync_idle();
  side.progress_until([&] { return (latest(region.bytes().front()) | latest(region.bytes().back())) != std::byte{0}; });
}

Operation<> start_put(Side& side, Buffer& data) {
  const Key key = side.trade_keys({});
  auto put = side.peer.put(data.bytes(), key);
  side.linger();
  side.sync_idle();
  return put;
}

}  // namespace

TEST_CASE("a revoke spares the connection and other regions, and can be repeated") {
  run_both([](Side& side) {
    Buffer kept(100);
    Region other = side.worker->expose(kept.bytes(), Access::write);
    const Key other_key = side.trade_keys(other.key_for(side.peer));
    Buffer data(100, 1);
    Buffer target(100);
    Region region = side.worker->expose(target.bytes(), Access::write);
    const Key key = side.trade_keys(region.key_for(side.peer));
    CHECK(side.peer.put(data.bytes(), key).wait() == Code::ok);
    CHECK(side.peer.flush().wait() == Code::ok);
    side.sync();

    (void)region.revoke();
    CHECK(region.revoke().wait() == Code::ok);
    CHECK(region.revoke().status() == Code::ok);
    CHECK(thrown_by([&] { (void)region.key_for(side.peer); }) == Mentions{"has been revoked"});
    CHECK(target.fault(1) == "");
    CHECK(Region().revoke().status() == Code::invalid_argument);
    side.sync();

    const std::array batch = {Put{data.bytes(), other_key}, Put{data.bytes(), key}};
    for (const Status& status : {side.peer.put(data.bytes(), key).wait(), side.peer.put_batch(batch).wait()}) {
      CHECK(status == Code::access_denied);
      CHECK(status == Mentions{"has revoked or destroyed its region number 2"});
    }
    CHECK(side.peer.put(data.bytes(), other_key).wait() == Code::ok);
    CHECK(side.peer.flush().wait() == Code::ok);
    side.sync();
    CHECK(kept.fault(1) == "");
  });
}

TEST_CASE("a revoke under a stream of transfers fails only those, and nothing lands after it") {
  run_pair(
      [](Side& side) {
        const Pages target(4 * large);
        for (int round = 0; round < 6; ++round) {
          Region region = side.worker->expose(target.bytes(), Access::read_write, {.device_atomics = round % 2 == 0});
          side.trade_keys(region.key_for(side.peer));
          const volatile std::byte* last = &target.bytes().back();
          side.progress_until([&] { return *last != std::byte{0}; });
          CHECK(region.revoke().wait() == Code::ok);
          wipe(target.bytes());
          side.sync();
          CHECK(is_zero(target.bytes()));
        }
      },
      [](Side& side) {
        const Zeros out(4 * large);
        const Zeros in(4 * large);
        wipe(out.bytes(), std::byte{1});
        for (int round = 0; round < 6; ++round) {
          const Key key = side.trade_keys({});
          const std::array list = {in.bytes().first(100), in.bytes().subspan(100)};
          for (int denied = 0; denied < 4;) {
            auto add = side.peer.fetch_add(key, 0, 1);
            std::array transfers = {side.peer.put(out.bytes(), key), side.peer.get(Scatter(list), key),
                                    side.peer.put(out.bytes().first(8), key, 8)};
            denied = 0;
            for (const Status& status : {add.wait(), transfers[0].wait(), transfers[1].wait(), transfers[2].wait()}) {
              if (!status.ok()) REQUIRE(status == Mentions{"has revoked"});
              denied += status.ok() ? 0 : 1;
            }
          }
          CHECK(side.peer.flush().wait() == Code::ok);
          side.sync();
        }
      });
}

TEST_CASE("a holder that is silent through a revoke keeps its connection, if it hears before it uses the key") {
  run_pair(
      [](Side& side) {
        Buffer target(1000);
        Region region = side.worker->expose(target.bytes(), Access::write);
        side.trade_keys(region.key_for(side.peer));
        side.sync_idle();
        auto revoke = region.revoke();
        CHECK_FALSE(revoke.ready());
        CHECK(revoke.wait() == Code::ok);
        auto send = side.peer.send(1, {});
        side.sync();
        CHECK(send.wait() == Code::ok);
      },
      [](Side& side) {
        const Key key = side.trade_keys({});
        side.sync_idle();
        // The server's token comes only once its revoke has ended.
        side.sync_idle();
        CHECK(side.peer.recv(1, {}).wait() == Code::ok);
        CHECK(side.peer.put(bytes_of(key), key).wait() == Code::access_denied);
      },
      {{"peer.grace", "50ms"}});
}

TEST_CASE("C6: a late put lands nowhere after a revoke, though the memory is exposed again") {
  run_pair(
      [](Side& side) {
        Buffer target(1000);
        Region region = side.worker->expose(target.bytes(), Access::write);
        side.trade_keys(region.key_for(side.peer));
        side.sync_idle();
        CHECK(region.revoke({.timeout = 1ms}).wait() == Code::ok);
        // An mlx5 key's low byte is all that varies, so this brings the first key back.
        for (int i = 0; i < 256; ++i) {
          region = {};
          region = side.worker->expose(target.bytes(), Access::write);
          (void)region.key_for(side.peer);
        }
        side.sync_idle();
        CHECK(!side.ending().ok());
        CHECK(target.is_blank());
      },
      [](Side& side) {
        const Key key = side.trade_keys({});
        side.sync_idle();
        side.sync_idle();
        Buffer data = Buffer::on_host(1000, 1);
        auto put = side.peer.put(data.bytes(), key);
        CHECK(!side.peer.close().wait().ok());
        (void)side.ending();
      },
      {{"close.timeout", "1s"}});
}

TEST_CASE("a put that is under way lands no more once its region is revoked or destroyed, or its sender has died") {
  enum class Way : std::uint8_t { revoked, destroyed, destroyed_after_death };
  for (const Way way : {Way::revoked, Way::destroyed, Way::destroyed_after_death}) {
    run_pair(
        [&](Side& side) {
          const Zeros target(stalling_size(side));
          Region region = side.worker->expose(target.bytes(), Access::write);
          await_stalled_put(side, region);
          if (way == Way::destroyed_after_death) {
            side.sync_idle();
            // With no progress, so that the rest of the put is still on its way.
            std::this_thread::sleep_for(50ms);
          }
          if (way == Way::revoked) {
            CHECK(region.revoke({.timeout = 10ms}).wait() == Code::ok);
          } else {
            region = {};
          }
          wipe(target.bytes());
          if (way != Way::destroyed_after_death) side.sync();
          side.linger();
          CHECK(is_zero(target.bytes()));
          side.peer.abort();
          (void)side.ending();
        },
        [&](Side& side) {
          Buffer data(stalling_size(side), 1);
          auto put = start_put(side, data);
          side.sync_idle();
          if (way == Way::destroyed_after_death) die();
          (void)put.wait();
          (void)side.ending();
        });
  }
}

TEST_CASE("a get that is under way sees nothing that is written after its region has gone") {
  run_pair(
      [](Side& side) {
        Buffer source(stalling_size(side), 1);
        Region region = side.worker->expose(source.bytes(), Access::read);
        side.trade_keys(region.key_for(side.peer));
        side.sync();
        side.linger();
        region = {};
        fill(source.bytes(), 2);
        side.sync_idle();
        side.sync();
        side.peer.abort();
        (void)side.ending();
      },
      [](Side& side) {
        const Key key = side.trade_keys({});
        Buffer in(key.size());
        auto get = side.peer.get(in.bytes(), key);
        side.sync_idle();
        side.sync_idle();
        if (get.wait().ok()) CHECK(in.fault(1) == "");
        side.sync();
        (void)side.ending();
      });
}

TEST_CASE("a revoke succeeds at once, though a holder has died or the worker has gone") {
  run_pair(
      [](Side& side) {
        Buffer target(1000);
        Region first = side.worker->expose(target.bytes(), Access::write);
        Region last = side.worker->expose(target.bytes(), Access::write);
        for (Region* region : {&first, &last}) (void)region->key_for(side.peer);
        side.sync();
        (void)side.ending();
        CHECK(first.revoke().status() == Code::ok);
        side.worker.reset();
        CHECK(last.revoke().status() == Code::ok);
      },
      [](Side& side) {
        side.sync_idle();
        die();
      });
}

TEST_CASE("a transfer to a region that was destroyed harms no other connection between the same workers") {
  for (const bool is_put : {true, false}) {
    run_pair(
        [](Side& side) {
          Endpoint doomed = side.listener.accept().get();
          Buffer target(1000);
          Region region = side.worker->expose(target.bytes(), Access::read_write);
          side.trade_keys(region.key_for(doomed));
          side.sync_idle();
          region = {};
          side.sync_idle();
          // So that the message is right behind the transfer when that is refused.
          side.sync_idle();
          CHECK(side.peer.recv(1, {}, {.timeout = 20s}).wait() == Code::ok);
          CHECK(target.is_blank());
          side.sync();
        },
        [&](Side& side) {
          Endpoint doomed = side.worker->connect(side.address).get();
          const Key key = side.trade_keys({});
          Buffer data = Buffer::on_host(1000, 1);
          side.sync_idle();
          side.sync_idle();
          auto transfer = is_put ? doomed.put(data.bytes(), key) : doomed.get(data.bytes(), key);
          auto send = side.peer.send(1, {});
          side.linger();
          side.sync_idle();
          CHECK(send.wait() == Code::ok);
          if (is_put || (doomed.info().one_sided && !has_device_buffers(true))) CHECK(!doomed.closed().wait().ok());
          if (!is_put) CHECK(!transfer.wait().ok());
          side.sync();
        });
  }
}

}  // namespace heddle::test
