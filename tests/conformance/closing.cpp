// Connecting and closing.
#include <deque>

#include "conformance/side.hpp"
#include "support/stranger.hpp"

namespace heddle::test {

TEST_CASE("C3: a close that succeeds has delivered everything, even if the sender then vanishes") {
  constexpr std::uint64_t count = 1000;
  run_pair(
      [](Side& side) {
        Buffer target(large);
        Region region = side.worker->expose(target.bytes(), Access::write);
        side.trade_keys(region.key_for(side.peer));
        if (side.has_eager_sends()) CHECK(side.ending() == Code::ok);
        for (std::uint64_t i = 0; i < count; ++i) {
          Buffer in(64);
          REQUIRE(side.peer.recv(any_tag, in.bytes()).get().tag == i);
          REQUIRE(in.fault(1) == "");
        }
        CHECK(side.ending() == Code::ok);
        CHECK(target.fault(1) == "");
        CHECK(side.peer.recv(any_tag, {}).status() == Code::closed);
        CHECK(side.peer.send(0, {}).status() == Code::closed);
      },
      [](Side& side) {
        const Key key = side.trade_keys({});
        Buffer out(large, 1);
        for (std::uint64_t i = 0; i < count; ++i) side.peer.send(i, out.bytes().first(64)).detach();
        side.peer.put(out.bytes(), key).detach();
        auto close = side.peer.close();
        CHECK(side.peer.send(0, {}).status() == Code::closed);
        CHECK(close.wait() == Code::ok);
        CHECK(!(side.log == Mentions{"a detached operation failed"}));
        die();
      });
}

TEST_CASE("C3: both sides may close at once, with large messages under way") {
  run_both([](Side& side) {
    Buffer out(large, 1);
    Buffer in(large);
    auto send = side.peer.send(1, out.bytes());
    auto receive = side.peer.recv(1, in.bytes());
    auto unmatched = side.peer.recv(2, {});
    side.sync_idle();
    CHECK(side.peer.close().wait() == Code::ok);
    CHECK(send.status() == Code::ok);
    CHECK(receive.status() == Code::ok);
    CHECK(in.fault(1) == "");
    CHECK(unmatched.status() == Code::closed);
    CHECK(side.peer.close().status() == Code::ok);
  });
}

TEST_CASE("a close fails at its deadline if a message was never taken") {
  run_pair([](Side& side) { CHECK(side.ending() == Code::peer_lost); },
           [](Side& side) {
             Buffer out(large, 1);
             auto send = side.peer.send(1, out.bytes());
             const Status outcome = side.peer.close().wait();
             CHECK(outcome == Code::timed_out);
             CHECK(outcome == Mentions{"close.timeout"});
             CHECK(send.wait() == Code::timed_out);
             CHECK(side.ending() == Code::timed_out);
           },
           {{"close.timeout", "200ms"}});
}

TEST_CASE("C3: a close fails when the peer dies before it has taken everything") {
  run_pair(
      [](Side& side) {
        CHECK(side.peer.probe(1).wait() == Code::ok);
        side.sync();
        die();
      },
      [](Side& side) {
        Buffer out(large, 1);
        auto send = side.peer.send(1, out.bytes());
        auto close = side.peer.close();
        side.sync();
        CHECK(close.wait() == Code::peer_lost);
        CHECK(send.wait() == Code::peer_lost);
        CHECK(side.ending() == Code::peer_lost);
      });
}

TEST_CASE(
    "a rank that shuts down long after its peer succeeds if all was delivered, and the peer says that it was busy") {
  enum class LastWord : std::uint8_t { none, flushed_puts, early_send_and_put, notified_puts };
  for (const LastWord last :
       {LastWord::none, LastWord::flushed_puts, LastWord::early_send_and_put, LastWord::notified_puts}) {
    CAPTURE(last);
    const auto work = [last](Side& side, Window& window) {
      Buffer out(large, 1);
      Buffer in(large);
      auto send = side.peer.send(1, out.bytes());
      CHECK(side.peer.recv(1, in.bytes()).wait() == Code::ok);
      CHECK(send.wait() == Code::ok);
      if (last == LastWord::notified_puts) {
        auto notice = side.peer.recv(2, {});
        CHECK(side.peer.put(out.bytes().first(8), window.key, {.notify = 2}).wait() == Code::ok);
        CHECK(notice.wait() == Code::ok);
      } else if (last == LastWord::flushed_puts) {
        side.peer.put(out.bytes().first(8), window.key).detach();
        CHECK(side.peer.flush().wait() == Code::ok);
      }
      side.sync();
      side.sync_idle();
    };
    run_pair(
        [&](Side& late) {
          Window window(late, 8);
          work(late, window);
          late.sync_idle();
          const bool is_early_word_due = last == LastWord::early_send_and_put && late.has_eager_sends();
          if (is_early_word_due) CHECK(late.peer.recv(3, {}).wait() == Code::ok);
          if (last == LastWord::flushed_puts) window.region = {};
          CHECK(late.worker->shutdown().wait() == Code::ok);
          CHECK(late.ending() == Code::ok);
          if (is_early_word_due) CHECK(window.memory.fault(3) == "");
        },
        [&](Side& early) {
          Window window(early, 8);
          work(early, window);
          if (last == LastWord::early_send_and_put && early.has_eager_sends()) {
            CHECK(early.peer.send(3, {}).wait() == Code::ok);
            CHECK(early.peer.put(Buffer(8, 3).bytes(), window.key).wait() == Code::ok);
          }
          const Status outcome = early.worker->shutdown({.timeout = 200ms}).wait();
          CHECK(outcome == Code::timed_out);
          CHECK(outcome == Mentions{"The peer is busy or out of reach"});
          CHECK(outcome == Mentions{"All our data has"});
          early.worker.reset();
          early.sync_idle();
        });
  }
}

TEST_CASE("a rank that posts anything after its peer has given up waiting does not close in good order") {
  for (const bool puts : {false, true}) {
    run_pair(
        [&](Side& late) {
          const Window window(late, 8);
          Buffer out(8, 1);
          late.sync();
          late.sync_idle();
          late.sync_idle();
          (puts ? late.peer.put(out.bytes(), window.key) : late.peer.send(1, {})).detach();
          const Status outcome = late.peer.close().wait();
          CHECK(outcome == Code::peer_lost);
          CHECK(outcome == Mentions{"did not wait for this side to close"});
          (void)late.ending();
        },
        [](Side& early) {
          const Window window(early, 8);
          early.sync();
          early.sync_idle();
          CHECK(early.peer.close({.timeout = 100ms}).wait() == Code::timed_out);
          early.worker.reset();
          early.sync_idle();
        });
  }
}

TEST_CASE("dropping the last handle closes in good order") {
  run_pair(
      [](Side& side) {
        CHECK(side.peer.recv(1, {}).wait() == Code::ok);
        CHECK(side.ending() == Code::ok);
        side.sync();
      },
      [](Side& side) {
        const EndpointId id = side.peer.id();
        Endpoint copy = std::exchange(side.peer, {});
        auto send = copy.send(1, {});
        copy = {};
        CHECK(!side.worker->endpoint(id));
        side.sync();
        CHECK(send.status() == Code::ok);
      });
}

TEST_CASE("a connection needs no accept, carries its greeting, and keeps early messages") {
  run_pair(
      [](Side& side) {
        side.sync();
        Endpoint second = side.listener.accept().get();
        CHECK(second.info().greeting == std::string("a\0b", 3));
        CHECK(second.info().peer_address.starts_with("127.0.0.1:"));
        CHECK(second.id() != side.peer.id());
        CHECK(second.recv(4, {}).wait() == Code::ok);
        CHECK(second.closed().wait() == Code::ok);
      },
      [](Side& side) {
        Endpoint second = side.worker->connect(side.address, {.greeting = std::string("a\0b", 3)}).get();
        auto send = second.send(4, {});
        side.linger();
        side.sync();
        CHECK(second.close().wait() == Code::ok);
      });
}

TEST_CASE("strangers that fill a listener's places with silence or garbage keep no dialler out") {
  run_pair(
      [](Side& side) {
        std::deque<Stranger> strangers;
        for (int i = 0; i < 12; ++i) strangers.emplace_back(side.listener, i % 4 == 3 ? "?" : "");
        side.sync_idle();
        Endpoint second = side.listener.accept().get();
        CHECK(strangers[0].answer(side) == Mentions{"silent"});
        CHECK(strangers[3].answer(side) == Mentions{second.info().authenticated ? "has none" : "does not speak"});
        CHECK(second.closed().wait() == Code::ok);
      },
      [](Side& side) {
        side.sync();
        CHECK(side.worker->connect(side.address).get().close().wait() == Code::ok);
      },
      {{"listen.pending", "2"}, {"listen.silence", "1h"}});
}

TEST_CASE("connections that come and go, closed or aborted, leave no descriptor behind") {
  run_both([](Side& side) {
    std::size_t baseline = 0;
    for (std::uint64_t round = 0; round < 12; ++round) {
      Endpoint peer = side.is_server ? side.listener.accept().get() : side.worker->connect(side.address).get();
      Buffer out(100, round);
      Buffer in(100);
      auto send = peer.send(round, out.bytes());
      REQUIRE(peer.recv(any_tag, in.bytes()).get().tag == round);
      REQUIRE(in.fault(round) == "");
      REQUIRE(send.wait() == Code::ok);
      side.sync();
      if (round % 2 && side.is_server) peer.abort();
      CHECK((round % 2 ? peer.closed() : peer.close()).wait().ok() == (round % 2 == 0));
      side.sync();
      if (round > 1) continue;
      side.linger();
      baseline = open_descriptors();
      side.sync();
    }
    side.progress_until([&] { return open_descriptors() <= baseline; });
  });
}

}  // namespace heddle::test
