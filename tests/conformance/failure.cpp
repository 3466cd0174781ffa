// Peers that go, and operations that are given up.
#include <algorithm>

#include "conformance/side.hpp"

namespace heddle::test {
namespace {

void check_carries_on(Side& side, Endpoint& from, Operation<Received>& receive, Tag tag) {
  auto send = from.send(tag, {});
  CHECK(receive.wait() == Code::ok);
  CHECK(receive.result().sender != side.peer.id());
  CHECK(send.wait() == Code::ok);
}

void die_when_told(Side& side) {
  side.sync();
  side.sync_idle();
  die();
}

}  // namespace

TEST_CASE("C1: a killed peer fails each of its operations once, queued ones too, and other peers carry on") {
  run_pair(
      [](Side& side) {
        auto [dialled, accepted] = side.dial_self();
        auto from_anyone = side.worker->recv(7, {});
        auto from_peer = side.peer.recv(7, {});
        Buffer out(large, 1);
        side.sync();
        std::vector<Status> endings;
        const auto record = [&](const Status& status) { endings.push_back(status); };
        for (int i = 0; i < 1100; ++i) side.peer.send(1, out.bytes().first(i < 2 ? large : 20000)).then(record);
        side.peer.flush().then(record);
        side.sync();

        CHECK(from_peer.wait() == Code::peer_lost);
        side.progress_until([&] { return endings.size() >= 1101; });
        side.linger();
        CHECK(endings.size() == 1101);
        CHECK(std::ranges::count(endings, Code::peer_lost, &Status::code) == 1101);
        CHECK(endings.front() == Mentions{side.peer.info().peer_address});
        CHECK(side.ending() == Code::peer_lost);
        CHECK(side.peer.send(1, {}).status() == Code::peer_lost);
        CHECK(side.peer.writable().status() == Code::peer_lost);
        CHECK(side.peer.close().status() == Code::peer_lost);
        check_carries_on(side, dialled, from_anyone, 7);
      },
      die_when_told, {{"protocol.rendezvous_threshold", "0"}});
}

TEST_CASE("C1: a peer that is killed while we sleep on a receive wakes us") {
  run_pair(
      [](Side& side) {
        side.sync();
        CHECK(side.peer.recv(1, {}).wait() == Code::peer_lost);
        CHECK(side.ending() == Code::peer_lost);
      },
      [](Side& side) {
        side.sync();
        side.linger();
        die();
      });
}

TEST_CASE("transfers to a killed peer end") {
  run_pair(
      [](Side& side) {
        const Key key = side.trade_keys({});
        Buffer out(large, 1);
        Buffer in(large);
        side.sync();
        side.sync_idle();
        std::vector<Operation<>> transfers;
        for (int i = 0; i < 8; ++i) {
          transfers.push_back(side.peer.put(out.bytes(), key));
          transfers.push_back(side.peer.get(in.bytes(), key));
        }
        // The kernel may take the peer's region away a moment before its connection.
        const Status cause = side.ending();
        if (cause != Code::peer_lost) CHECK(cause == Mentions{"its process is ending"});
        for (auto& transfer : transfers) {
          if (!transfer.wait().ok()) CHECK(transfer.status() == cause.code());
        }
      },
      [](Side& side) {
        Buffer target(large);
        Region region = side.worker->expose(target.bytes(), Access::read_write);
        side.trade_keys(region.key_for(side.peer));
        die_when_told(side);
      });
}

TEST_CASE("C1: a peer that is killed in mid-rendezvous ends every kind of operation once") {
  run_pair(
      [](Side& side) {
        Window window(side, large);
        Buffer in(8 * large);
        CHECK(side.peer.probe(1).wait() == Code::ok);
        side.sync();
        side.sync_idle();
        std::vector<Code> endings;
        const auto record = [&](const Status& status, auto&&...) { endings.push_back(status.code()); };
        const std::vector<Put> puts(2000, {window.memory.bytes().first(1000), window.key});
        const std::vector<Get> gets(2000, {window.memory.bytes().last(1000), window.key});
        side.peer.recv(1, in.bytes()).then(record);
        side.peer.probe(2).then(record);
        side.peer.fetch_add(window.key, Window::aligned, 1).then(record);
        side.peer.put_batch(puts, {.notify = 1}).then(record);
        side.peer.get_batch(gets, {.timeout = 1h}).then(record);
        side.peer.send_active(1, {}, window.memory.bytes(), {.after_prior = true}).then(record);
        side.peer.flush({.timeout = 1h}).then(record);
        side.sync_idle();
        const Status cause = side.ending();
        if (cause != Code::peer_lost) CHECK(cause == Mentions{"its process is ending"});
        side.linger();
        CHECK(endings.size() == 7);
        // A card may have finished the receive, and the two batches.
        CHECK(std::ranges::count(endings, cause.code()) >= 4);
        CHECK(std::ranges::count(endings, cause.code()) + std::ranges::count(endings, Code::ok) == 7);
        CHECK(side.peer.counters().backlog == 0);
      },
      [](Side& side) {
        const Window window = Window::for_atomics(side, large);
        Buffer out(8 * large, 1);
        side.peer.send(1, out.bytes()).detach();
        side.sync();
        side.sync_idle();
        side.sync_idle();
        die();
      });
}

TEST_CASE("whole messages outlive their sender, and a lost one between them is not passed over in silence") {
  run_pair(
      [](Side& side) {
        side.sync_idle();
        CHECK(side.ending() == Code::peer_lost);
        Buffer in(8);
        CHECK(side.peer.recv(any_tag, in.bytes()).get().tag == 1);
        CHECK(in.fault(1) == "");
        auto lost = side.peer.recv(any_tag, {});
        CHECK(lost.status() == Code::peer_lost);
        CHECK(lost.result().tag == 2);
        CHECK(side.worker->recv(any_tag, {}).get().tag == 3);
        CHECK(side.worker->recv(any_tag, {}).status() == Code::pending);
      },
      [](Side& side) {
        Buffer out(large, 1);
        side.sync();
        side.peer.send(1, out.bytes().first(8)).detach();
        side.peer.send(2, out.bytes()).detach();
        CHECK(side.peer.send(3, {}).wait() == Code::ok);
        side.peer.send(4, out.bytes()).detach();
        // A card may hold a message that has ended, and it dies with its process.
        for (int i = 0; i < 6; ++i) side.linger();
        die();
      },
      {{"protocol.rendezvous_threshold", "auto"}});
}

TEST_CASE("abort ends operations on both sides, each with its own cause") {
  run_both([](Side& side) {
    Buffer out(large, 1);
    auto send = side.peer.send(1, out.bytes());
    auto receive = side.peer.recv(2, {});
    side.sync();
    if (side.is_server) side.peer.abort();
    const Code cause = side.is_server ? Code::aborted : Code::peer_lost;
    CHECK(send.wait() == cause);
    CHECK(receive.wait() == cause);
    CHECK(side.ending() == cause);
  });
}

TEST_CASE("once a get's handle is destroyed, nothing writes its buffer, and the connection carries on") {
  run_pair(
      [](Side& side) {
        Buffer source(8 * large, 1);
        Region region = side.worker->expose(source.bytes(), Access::read);
        side.trade_keys(region.key_for(side.peer));
        side.sync();
      },
      [](Side& side) {
        const Key key = side.trade_keys({});
        Buffer in(8 * large);
        (void)side.peer.get(in.bytes(), key);
        Buffer blank(8 * large);
        overwrite(in.bytes(), blank.bytes());
        CHECK(side.peer.flush().wait() == Code::prior_failed);
        CHECK(side.peer.get(blank.bytes(), key).wait() == Code::ok);
        CHECK(blank.fault(1) == "");
        CHECK(in.is_blank());
        side.sync();
      });
}

TEST_CASE("a flush that fails still ends after the get before it") {
  run_pair(
      [](Side& side) {
        Buffer source(4 * large, 1);
        Region region = side.worker->expose(source.bytes(), Access::read);
        side.trade_keys(region.key_for(side.peer));
        CHECK(side.ending() == Code::peer_lost);
      },
      [](Side& side) {
        const Key key = side.trade_keys({});
        Buffer in(4 * large);
        auto get = side.peer.get(in.bytes(), key);
        auto flush = side.peer.flush();
        side.peer.abort();
        CHECK(flush.wait() == Code::aborted);
        CHECK(get.ready());
        CHECK(side.ending() == Code::aborted);
      });
}

TEST_CASE("once closed() has ended, a live peer's put that had begun no longer reaches the region") {
  constexpr std::size_t size = 16 * large;
  run_pair(
      [](Side& side) {
        Buffer target(size);
        Buffer blank(size);
        Region region = side.worker->expose(target.bytes(), Access::write);
        side.trade_keys(region.key_for(side.peer));
        side.progress_until([&] { return latest(target.bytes()[0]) != latest(blank.bytes()[0]); });
        side.peer.abort();
        CHECK(side.ending() == Code::aborted);
        overwrite(target.bytes(), blank.bytes());
        side.sync();
        side.linger();
        CHECK(target.is_blank());
      },
      [](Side& side) {
        Buffer out(size, 1);
        const Key key = side.trade_keys({});
        auto put = side.peer.put(out.bytes(), key);
        CHECK(side.ending() == Code::peer_lost);
        CHECK(put.ready());
        side.sync();
      });
}

TEST_CASE("destroying a worker ends its operations and tells its peers, and its handles stay safe to use") {
  run_pair(
      [](Side& side) {
        side.trade_keys({});
        CHECK(side.ending() == Code::peer_lost);
      },
      [](Side& side) {
        Buffer out(large, 1);
        Region region = side.worker->expose(out.bytes(), Access::read);
        side.trade_keys(region.key_for(side.peer));
        auto send = side.peer.send(1, out.bytes());
        auto receive = side.worker->recv(1, {});
        auto accept = side.listener.accept();
        const auto witness = std::make_shared<int>(0);
        side.worker->recv(2, {}).then([witness](const Status&, Received) { ++*witness; });
        side.worker.reset();
        CHECK(send.status() == Code::cancelled);
        CHECK(receive.status() == Code::cancelled);
        CHECK(accept.status() == Code::cancelled);
        CHECK(*witness == 0);
        CHECK(witness.use_count() == 1);
        CHECK(side.peer.send(1, {}).wait() == Code::cancelled);
        CHECK(side.peer.close().wait() == Code::cancelled);
        CHECK(side.listener.accept().wait() == Code::cancelled);
        CHECK(thrown_by([&] { (void)region.key_for(side.peer); }) == Code::cancelled);
      });
}

TEST_CASE("a send that was never received ends with its worker, after an abort or a shutdown that timed out") {
  for (const bool aborts : {true, false}) {
    run_pair(
        [](Side& side) {
          side.sync_idle();
          side.sync_idle();
          CHECK(!side.ending().ok());
        },
        [&](Side& side) {
          Buffer out(large, 1);
          side.sync_idle();
          auto send = side.peer.send(1, out.bytes());
          auto flush = side.peer.flush();
          side.linger();
          if (aborts) side.peer.abort();
          if (!aborts) CHECK(side.worker->shutdown({.timeout = 10ms}).wait() == Code::timed_out);
          side.linger();
          side.worker.reset();
          const bool have_ended = send.ready() && flush.ready();
          CHECK(have_ended);
          // The destructor would wait for ever.
          if (!have_ended) die();
          CHECK(send.status() == (aborts ? Code::aborted : Code::timed_out));
          side.sync_idle();
        });
  }
}

TEST_CASE("withdraw ends what has not started, and lets the rest finish") {
  run_pair(
      [](Side& side) {
        Buffer spare(8);
        auto withdrawn = side.worker->recv(any_tag, spare.bytes());
        withdrawn.cancel();
        CHECK(withdrawn.status() == Code::cancelled);
        side.sync();
        Buffer in(large);
        CHECK(side.worker->recv(any_tag, in.bytes()).get().tag == 1);
        CHECK(in.fault(1) == "");
        for (int i = 0; i < 40; ++i) CHECK(side.worker->recv(any_tag, {}).get().tag == 2);
        CHECK(side.worker->recv(any_tag, {}).get().tag == 4);
        CHECK(spare.is_blank());
      },
      [](Side& side) {
        Buffer out(large, 1);
        std::vector<Operation<>> sends;
        sends.push_back(side.peer.send(1, out.bytes()));
        side.linger();
        for (int i = 0; i < 40; ++i) sends.push_back(side.peer.send(2, {}));
        auto queued = side.peer.send(3, {});
        sends.push_back(side.peer.send(4, {}));
        CHECK_FALSE(sends.front().withdraw());
        CHECK(queued.withdraw());
        CHECK(queued.status() == Code::cancelled);
        side.sync();
        finish_all(sends);
      },
      {{"protocol.unexpected_budget", "4KiB"}, {"protocol.offers", "8"}});
}

}  // namespace heddle::test
