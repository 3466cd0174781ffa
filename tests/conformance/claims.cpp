// Probes that take their message.
#include "conformance/side.hpp"

namespace heddle::test {

TEST_CASE("a claim takes its message from other receives, whether it comes before that or after") {
  run_pair(
      [](Side& side) {
        for (const std::size_t size : {std::size_t{0}, std::size_t{100}, large}) {
          auto early = side.worker->claim({0x10, 0xf0});
          auto behind = side.peer.recv(0x11, {});
          side.sync();
          CHECK(behind.get().length == 0);
          CHECK(side.peer.probe(0x12).wait() == Code::ok);
          auto late = side.peer.claim(0x12);
          CHECK(late.ready());
          CHECK(side.worker->probe(any_tag).status() == Code::pending);
          for (auto [claim, tag] : {std::pair{&late, 0x12}, {&early, 0x11}}) {
            Message message = claim->get();
            CHECK(message.tag() == tag);
            CHECK(message.size() == size);
            CHECK(message.sender().id() == side.peer.id());
            Buffer in(size);
            CHECK(message.receive_into(in.bytes()).get().tag == tag);
            CHECK(in.fault(size) == "");
          }
          CHECK(side.peer.counters().unexpected_bytes == 0);
        }
      },
      [](Side& side) {
        for (const std::size_t size : {std::size_t{0}, std::size_t{100}, large}) {
          Buffer out(size, size);
          side.sync();
          std::vector<Operation<>> sends;
          sends.push_back(side.peer.send(0x11, out.bytes()));
          sends.push_back(side.peer.send(0x11, {}));
          sends.push_back(side.peer.send(0x12, out.bytes()));
          finish_all(sends);
        }
      });
}

TEST_CASE("a claimed message that is dropped is refused, and one that is kept outlives its worker") {
  run_pair(
      [](Side& side) {
        CHECK(side.peer.claim(1, {.timeout = 1ms}).wait() == Code::timed_out);
        side.sync();
        CHECK(side.peer.claim(1).wait() == Code::ok);
        Message whole;
        side.peer.claim(2).then([&](const Status&, Message message) { whole = std::move(message); });
        side.progress_until([&] { return bool(whole); });
        Message offered = side.peer.claim(3).get();
        side.sync();
        side.worker.reset();
        CHECK(has_pattern(whole.payload().value(), 1));
        CHECK(offered.receive_into({}).status() == Code::peer_lost);
        (void)side.ending();
      },
      [](Side& side) {
        Buffer out(large, 1);
        side.sync();
        CHECK(side.peer.send(1, out.bytes()).wait() == Code::refused);
        CHECK(side.peer.send(2, out.bytes().first(50)).wait() == Code::ok);
        auto lost = side.peer.send(3, out.bytes());
        side.sync();
        CHECK(lost.wait() == Code::peer_lost);
        (void)side.ending();
      },
      {{"protocol.rendezvous_threshold", "auto"}});
}

}  // namespace heddle::test
