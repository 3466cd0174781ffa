// Failures that no handle is left to report. ordering_moves.cpp mixes these at random.
#include <sys/mman.h>

#include "conformance/side.hpp"

namespace heddle::test {
namespace {

Operation<> put_from_unreadable_memory(Side& side, const Key& key) {
  const Pages source(1 << 20);
  // Not by mprotect, since Linux 6.1 pins such pages for a card all the same.
  source.unmap_last_page();
  // The tests' own provider may claim to register memory, and yet not look at it.
  const bool is_checked = !side.peer.info().one_sided || !side.peer.info().provider.starts_with("unruly");
  Operation<> put = side.peer.put(source.bytes(), key, is_checked ? 0 : key.size());
  REQUIRE(put.ready());
  return put;
}

void lose_a_put(Side& side, const Key& key) { put_from_unreadable_memory(side, key).detach(); }

/// Each ends a flush, or leaves it, with no caller told of an earlier failure.
using Evasion = void (*)(Endpoint& peer, Operation<>& kept);
constexpr auto evasions = std::to_array<Evasion>({
    [](Endpoint& peer, Operation<>&) { CHECK(peer.flush({.timeout = 1ms}).wait() == Code::timed_out); },
    [](Endpoint& peer, Operation<>& kept) {
      kept = peer.flush({.timeout = 1h});
      kept.cancel();
      CHECK(kept.status() == Code::cancelled);
    },
    [](Endpoint& peer, Operation<>&) { peer.flush().cancel(); },
    [](Endpoint& peer, Operation<>&) { (void)peer.flush(); },
    [](Endpoint& peer, Operation<>&) { peer.flush().detach(); },
    [](Endpoint& peer, Operation<>& kept) {
      kept = peer.flush();
      CHECK(kept.wait_for(1ms) == Code::pending);
    },
});

/// The client loses a put behind a send that waits, and lets a flush go unheard.
void evade_a_flush(Side& side, Evasion evasion, Operation<>& kept) {
  Window window(side, large);
  Buffer data(large, 1);
  if (side.is_server) {
    side.sync();
    CHECK(side.peer.recv(1, data.bytes()).wait() == Code::ok);
    return;
  }
  auto waiting = side.peer.send(1, data.bytes());
  lose_a_put(side, window.key);
  evasion(side.peer, kept);
  side.sync();
  CHECK(waiting.wait() == Code::ok);
}

void check_close_fails(Side& side, const std::string& cause) {
  const Status closed = side.peer.close().wait();
  CHECK(closed == Code::prior_failed);
  CHECK(closed == Mentions{cause});
  CHECK(side.ending() == Code::prior_failed);
}

}  // namespace

TEST_CASE("a lost put fails each flush, and each message that depends on it, until a caller has been told") {
  run_both([](Side& side) {
    for (const Evasion& evasion : evasions) {
      CAPTURE(&evasion - evasions.data());
      Operation<> kept;
      evade_a_flush(side, evasion, kept);
      if (side.is_server) continue;
      CHECK(side.peer.send(2, {}, {.after_prior = true}).status() == Code::prior_failed);
      const Status verdict = side.peer.flush().wait();
      CHECK(verdict == Code::prior_failed);
      CHECK(verdict == Mentions{"cannot put"});
      CHECK(side.peer.flush().wait() == Code::ok);
    }
    side.sync();
  });
}

TEST_CASE("no close succeeds, on either side, after a put was lost") {
  for (const Evasion evasion : {evasions[0], evasions[2], evasions[5]}) {
    run_both([&](Side& side) {
      Operation<> kept;
      evade_a_flush(side, evasion, kept);
      check_close_fails(side, "cannot put");
    });
  }
}

TEST_CASE("no close succeeds after a send was detached from a full backlog, or dropped before it had started") {
  for (const bool is_dropped : {false, true}) {
    run_both(
        [&](Side& side) {
          Buffer data(large, 1);
          std::vector<Operation<>> sends;
          if (!side.is_server) {
            // The last of these are queued.
            for (int i = 0; i < (is_dropped ? 39 : 40); ++i) sends.push_back(side.peer.send(1, data.bytes()));
            auto last = side.peer.send(2, data.bytes());
            if (!is_dropped) last.detach();
          }
          side.sync();
          for (int i = 0; side.is_server && i < (is_dropped ? 39 : 40); ++i)
            CHECK(side.peer.recv(1, {}).wait() == Code::truncated);
          finish_all(sends);
          check_close_fails(side, is_dropped ? "handle was destroyed" : "backlog is full");
        },
        {{"protocol.backlog", "40"}, {"protocol.offers", "20"}});
  }
}

TEST_CASE("a shutdown fails if a put was lost, though the endpoint has no handle left") {
  run_pair(
      [](Side& side) {
        const Window window(side, large);
        CHECK(side.ending() == Code::prior_failed);
      },
      [](Side& side) {
        const Window window(side, large);
        lose_a_put(side, window.key);
        side.peer = {};
        CHECK(side.worker->shutdown().wait() == Code::prior_failed);
      });
}

TEST_CASE("a shutdown fails for a put that was lost on an endpoint that has ended, unless its caller was told") {
  enum class Way : std::uint8_t { kept, dropped, unread_until_the_end, told };
  for (const Way way : {Way::kept, Way::dropped, Way::unread_until_the_end, Way::told}) {
    run_pair(
        [](Side& side) {
          const Window window(side, large);
          side.sync();
          (void)side.peer.close().wait();
          (void)side.ending();
          side.sync();
        },
        [&](Side& side) {
          const Window window(side, large);
          Operation<> put = put_from_unreadable_memory(side, window.key);
          if (way != Way::unread_until_the_end) put.detach();
          side.sync();
          side.sync();
          side.progress_until([&] { return side.peer.closed().ready(); });
          put = {};
          if (way == Way::told) CHECK(side.ending() == Code::prior_failed);
          side.has_seen_ending = true;
          if (way == Way::dropped) side.peer = {};
          CHECK(side.worker->shutdown().wait() == (way == Way::told ? Code::ok : Code::prior_failed));
        });
  }
}

TEST_CASE("a message is held back until the caller has seen a failure, in its handle or in a flush's callback") {
  run_both([](Side& side) {
    const Window window(side, large);
    const auto follow = [&] { return side.peer.send(1, {}, {.after_prior = true}).status(); };
    Operation<> put = put_from_unreadable_memory(side, window.key);
    CHECK(side.peer.flush().wait() == Code::ok);
    CHECK(follow() == Code::prior_failed);
    put.detach();
    Operation<> flush = side.peer.flush();
    side.progress_until([&] { return flush.ready(); });
    Status told;
    flush.then([&](const Status& status) { told = status; });
    CHECK(follow() == Code::prior_failed);
    side.progress_until([&] { return told == Code::prior_failed; });
    auto receive = side.peer.recv(2, {});
    CHECK(side.peer.send(2, {}, {.after_prior = true}).wait() == Code::ok);
    CHECK(receive.wait() == Code::ok);
  });
}

TEST_CASE("a long buffer that messages carry fails its own operation if it is bad") {
  run_both(
      [](Side& side) {
        const Window window(side, large);
        const Pages bad(large);
        REQUIRE(::mprotect(bad.bytes().data(), large, PROT_NONE) == 0);
        CHECK(side.peer.put(bad.bytes(), window.key).wait() == Code::invalid_argument);
        CHECK(side.peer.get(bad.bytes(), window.key).wait() == Code::invalid_argument);
        CHECK(side.peer.send(1, bad.bytes()).wait() == Code::invalid_argument);
        Buffer out(large, 1);
        Buffer in(large);
        const Pages read_only(large);
        read_only.make_read_only();
        auto send = side.peer.send(1, out.bytes());
        CHECK(side.peer.recv(1, read_only.bytes()).wait() == Code::invalid_argument);
        CHECK(side.peer.recv(1, in.bytes()).wait() == Code::ok);
        CHECK(in.fault(1) == "");
        CHECK(send.wait() == Code::ok);
      },
      {{"protocol.one_sided", "false"}});
}

TEST_CASE("a close fails if a detached send came too late for a peer that had closed") {
  run_pair(
      [](Side& side) {
        CHECK(side.ending() == Code::ok);
        side.peer.send(1, {}).detach();
        CHECK(side.peer.close().wait() == Code::prior_failed);
      },
      [](Side&) {});
}

TEST_CASE("a flush that has timed out or been cancelled holds no place in the backlog") {
  run_pair(
      [](Side& side) {
        Buffer in(large);
        side.sync_idle();
        side.sync_idle();
        CHECK(side.peer.recv(1, in.bytes()).wait() == Code::ok);
        CHECK(side.peer.recv(2, {}).wait() == Code::ok);
      },
      [](Side& side) {
        side.sync_idle();
        // This one has started, and unless a card answers it, it waits for the server.
        (void)side.peer.flush({.timeout = 1ms}).wait();
        CHECK(side.peer.counters().backlog == 0);
        Buffer out(large, 1);
        std::vector<Operation<>> sends;
        sends.push_back(side.peer.send(1, out.bytes()));
        for (int i = 0; i < 7; ++i) CHECK(side.peer.flush({.timeout = 1ms}).wait() == Code::timed_out);
        for (int i = 0; i < 7; ++i) side.peer.flush({.timeout = 1h}).cancel();
        CHECK(side.peer.counters().backlog == 1);
        sends.push_back(side.peer.send(2, {}, {.timeout = 1h}));
        side.sync_idle();
        finish_all(sends);
      },
      {{"protocol.backlog", "8"}});
}

}  // namespace heddle::test
