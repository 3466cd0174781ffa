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
        CHECK(strangers[3].answer(side) == Mentions{"does not speak"});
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
