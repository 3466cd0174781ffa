// Revoking a region, whatever its keys' holders are doing.
#include <algorithm>

#include "conformance/side.hpp"

namespace heddle::test {
namespace {

// More than a loopback socket holds, so that a transfer stalls when either side stops.
constexpr std::size_t huge = 24 << 20;

/// Only then does a revoke have to ask the holders.
bool lets_transfers_run_on(const Side& side) { return !side.peer.info().revocable; }

/// Where the device would finish a transfer by itself, its size proves nothing.
std::size_t stalling_size(const Side& side) { return side.peer.info().target_free ? large : huge; }

/// Otherwise a later piece may meet the void key, which breaks the connection.
bool is_one_transfer(const Side& side) { return stalling_size(side) <= side.peer.info().transfer_limit; }

/// The holder starts a put, and makes no more progress. Returns once some of it has landed.
void await_stalled_put(Side& side, Region& region) {
  side.trade_keys(region.key_for(side.peer));
  side.sync_idle();
  const volatile std::byte* bytes = region.bytes().data();
  const std::size_t size = region.bytes().size();
  side.progress_until([&] { return bytes[0] != std::byte{0} || bytes[size - 1] != std::byte{0}; });
}

Operation<> start_put(Side& side, Buffer& data) {
  const Key key = side.trade_keys({});
  auto put = side.peer.put(data.bytes(), key);
  side.linger();
  side.sync_idle();
  return put;
}

bool is_zero(Bytes bytes) {
  return bytes[0] == std::byte{0} && std::equal(bytes.begin() + 1, bytes.end(), bytes.begin());
}

/// Whether the memory stays as it is, now that it is the owner's again.
bool is_left_alone(Side& side, MutableBytes memory) {
  std::ranges::fill(memory, std::byte{0});
  side.sync();
  side.linger();
  return is_zero(memory);
}

}  // namespace

TEST_CASE("a revoke spares the connection and other regions, and can be repeated or left to run") {
  run_both([](Side& side) {
    Buffer kept(100);
    Region other = side.worker->expose(kept.bytes(), Access::write);
    const Key other_key = side.trade_keys(other.key_for(side.peer));
    Buffer data(100, 1);
    Buffer target(100);
    Region region = side.worker->expose(target.bytes(), Access::write);
    CHECK(side.peer.put(data.bytes(), side.trade_keys(region.key_for(side.peer))).wait() == Code::ok);
    CHECK(side.peer.flush().wait() == Code::ok);
    side.sync();

    (void)region.revoke();
    CHECK(region.revoke().wait() == Code::ok);
    CHECK(region.revoke().status() == Code::ok);
    CHECK(thrown_by([&] { (void)region.key_for(side.peer); }) == Mentions{"has been revoked"});
    CHECK(target.fault(1) == "");
    CHECK(Region().revoke().status() == Code::invalid_argument);

    // More than may be unanswered at once, from both sides.
    std::vector<Operation<>> revokes;
    for (int i = 0; i < 100; ++i) {
      Region brief = side.worker->expose(target.bytes(), Access::read);
      (void)brief.key_for(side.peer);
      revokes.push_back(brief.revoke());
    }
    finish_all(revokes);
    CHECK(side.peer.put(data.bytes(), other_key).wait() == Code::ok);
    CHECK(side.peer.flush().wait() == Code::ok);
    side.sync();
    CHECK(kept.fault(1) == "");
  });
}

TEST_CASE("C6: a late put lands nowhere after a revoke, though the memory is exposed again") {
  run_pair(
      [](Side& side) {
        Buffer target(1000);
        Region region = side.worker->expose(target.bytes(), Access::write);
        side.trade_keys(region.key_for(side.peer));
        CHECK(region.revoke().wait() == Code::ok);
        // An mlx5 key's low byte is all that varies, so this brings the first key back.
        for (int i = 0; i < 256; ++i) {
          region = {};
          region = side.worker->expose(target.bytes(), Access::write);
          (void)region.key_for(side.peer);
        }
        side.sync();
        CHECK(!side.ending().ok());
        CHECK(target.is_blank());
      },
      [](Side& side) {
        const Key key = side.trade_keys({});
        side.sync();
        Buffer data(1000, 1);
        auto put = side.peer.put(data.bytes(), key);
        CHECK(!side.peer.close().wait().ok());
        (void)side.ending();
      },
      {{"close.timeout", "1s"}});
}

TEST_CASE("a put that is under way lands before a revoke ends, or never") {
  run_pair(
      [](Side& side) {
        const Pages target(stalling_size(side));
        Region region = side.worker->expose(target.bytes(), Access::write);
        await_stalled_put(side, region);
        auto revoke = region.revoke();
        if (lets_transfers_run_on(side)) CHECK(revoke.status() == Code::pending);
        side.sync_idle();
        if (revoke.wait().ok()) {
          CHECK(is_left_alone(side, target.bytes()));
        } else {
          CHECK((!is_one_transfer(side) && !side.peer.info().abortable));
          CHECK(revoke.status() == Mentions{"may still land"});
          side.sync();
        }
        side.peer.abort();
        (void)side.ending();
      },
      [](Side& side) {
        Buffer data(stalling_size(side), 1);
        auto put = start_put(side, data);
        side.sync_idle();
        side.sync();
        (void)side.ending();
      });
}

TEST_CASE("a get that is under way sees nothing that is written after a revoke has ended") {
  run_pair(
      [](Side& side) {
        Buffer source(stalling_size(side), 1);
        Region region = side.worker->expose(source.bytes(), Access::read);
        side.trade_keys(region.key_for(side.peer));
        side.sync();
        side.linger();
        auto revoke = region.revoke();
        side.sync_idle();
        CHECK(revoke.wait() == Code::ok);
        fill(source.bytes(), 2);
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

TEST_CASE("a revoke does not wait for a silent holder beyond its deadline, and says if the memory is not safe") {
  run_pair(
      [](Side& side) {
        const Pages target(stalling_size(side));
        Region region = side.worker->expose(target.bytes(), Access::write);
        await_stalled_put(side, region);
        const Status outcome = region.revoke().wait();
        if (lets_transfers_run_on(side) && !side.peer.info().abortable) {
          CHECK(outcome == Mentions{"Keep the memory"});
          if (is_one_transfer(side)) CHECK(outcome == Code::timed_out);
          CHECK(outcome == Mentions{side.peer.info().peer_address});
          side.sync();
        } else {
          CHECK(outcome == Code::ok);
          CHECK(is_left_alone(side, target.bytes()));
        }
        if (lets_transfers_run_on(side) && is_one_transfer(side))
          CHECK(side.ending() == Mentions{"did not answer a revoke"});
        side.worker.reset();
      },
      [](Side& side) {
        Buffer data(stalling_size(side), 1);
        auto put = start_put(side, data);
        side.sync_idle();
        (void)side.ending();
      },
      {{"revoke.timeout", "200ms"}});
}

TEST_CASE("a revoke ends when a holder has died, closed or been forgotten, or when the worker goes") {
  run_pair(
      [](Side& side) {
        Buffer target(1000);
        Region writable = side.worker->expose(target.bytes(), Access::write);
        Region readable = side.worker->expose(target.bytes(), Access::read);
        Region of_closed = side.worker->expose(target.bytes(), Access::write);
        Region unanswered = side.worker->expose(target.bytes(), Access::write);
        for (Region* region : {&writable, &readable, &unanswered}) (void)region->key_for(side.peer);
        side.sync();
        auto before_the_news = readable.revoke();
        (void)side.ending();
        CHECK(before_the_news.wait() == Code::ok);

        // Enough later holders that the dead one is no longer listed.
        const bool asks = lets_transfers_run_on(side);
        for (int i = 0; i < (asks ? 20 : 1); ++i) {
          auto [dialled, accepted] = side.dial_self();
          for (Region* region : {&writable, &of_closed}) (void)region->key_for(accepted);
          CHECK(dialled.close().wait() == Code::ok);
        }
        CHECK(of_closed.revoke().wait() == Code::ok);
        CHECK(writable.revoke().wait() == (asks && !side.peer.info().abortable ? Code::peer_lost : Code::ok));

        auto cut_short = unanswered.revoke();
        side.worker.reset();
        CHECK(cut_short.status() == (asks ? Code::cancelled : Code::ok));
        CHECK(unanswered.revoke().status() == Code::ok);
      },
      [](Side& side) {
        side.sync_idle();
        die();
      });
}

}  // namespace heddle::test
