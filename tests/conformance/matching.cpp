// Which receive gets which message.
#include <random>

#include "conformance/side.hpp"

namespace heddle::test {
namespace {

/// Sends each tag as an empty message, and waits for them all.
Script send_tags(const std::vector<Tag>& tags) {
  return [tags](Side& side) {
    side.sync();
    std::vector<Operation<>> sends;
    sends.reserve(tags.size());
    for (const Tag tag : tags) sends.push_back(side.peer.send(tag, {}));
    finish_all(sends);
    side.sync();
  };
}

}  // namespace

TEST_CASE("messages match in the order sent, whatever their sizes") {
  run_both([](Side& side) {
    std::mt19937 random(7);  // NOLINT(cert-msc51-cpp): both sides need the same sizes
    std::vector<Buffer> out;
    std::vector<Operation<>> sends;
    out.reserve(200);
    for (std::uint64_t i = 0; i < 200; ++i) {
      const std::size_t bound = std::size_t{2} << random() % 18;
      sends.push_back(side.peer.send(5, out.emplace_back(random() % bound, i).bytes()));
    }
    for (std::uint64_t i = 0; i < out.size(); ++i) {
      CAPTURE(i);
      Buffer in(out[i].bytes().size());
      REQUIRE(side.worker->recv(i % 2 ? Match(5) : any_tag, in.bytes()).get().length == in.bytes().size());
      REQUIRE(in.fault(i) == "");
    }
    finish_all(sends);
  });
}

TEST_CASE("a message takes the oldest receive that selects it, masked or exact") {
  run_pair(
      [](Side& side) {
        auto other = side.worker->recv({0x200, 0xf00}, {});
        auto masked = side.worker->recv({0x100, 0xf00}, {});
        auto exact = side.worker->recv(0x101, {});
        auto any = side.worker->recv(any_tag, {});
        auto top = side.worker->recv(~Tag{0}, {});
        side.sync();
        CHECK(masked.get().tag == 0x101);
        CHECK(exact.get().tag == 0x101);
        CHECK(any.get().tag == 0x102);
        CHECK(top.get().tag == ~Tag{0});
        CHECK(other.status() == Code::pending);
        side.sync();
      },
      send_tags({0x101, 0x101, 0x102, ~Tag{0}}));
}

TEST_CASE("a receive takes the oldest waiting message that it selects") {
  run_pair(
      [](Side& side) {
        side.sync();
        CHECK(side.worker->recv(9, {}).get().tag == 9);
        CHECK(side.worker->recv({0x20, 0xf0}, {}).get().tag == 0x21);
        CHECK(side.worker->recv(any_tag, {}).get().tag == 0x11);
        CHECK(side.worker->recv(any_tag, {}).get().tag == 0x22);
        side.sync();
      },
      send_tags({0x11, 0x21, 0x22, 9}));
}

TEST_CASE("a receive from one peer passes over another's message") {
  run_pair(
      [](Side& side) {
        auto [dialled, accepted] = side.dial_self();
        auto posted_early = side.peer.recv(1, {});
        auto first = dialled.send(1, {});
        auto marker = dialled.send(2, {});
        CHECK(accepted.recv(2, {}).get().sender == accepted.id());
        auto posted_late = side.peer.recv(1, {});
        side.sync();
        CHECK(posted_early.get().sender == side.peer.id());
        CHECK(posted_late.get().sender == side.peer.id());
        const EndpointId sender = side.worker->recv(1, {}).get().sender;
        CHECK(sender == accepted.id());
        CHECK(side.worker->endpoint(sender).id() == accepted.id());
        CHECK(first.wait() == Code::ok);
        CHECK(marker.wait() == Code::ok);
        side.sync();
      },
      send_tags({1, 1}));
}

TEST_CASE("a probe tells of a message of any size, before or after it comes, and leaves it for a receive") {
  run_both([](Side& side) {
    CHECK(!side.worker->probe(any_tag).ready());
    auto early = side.worker->probe(2);
    auto elsewhere = side.dial_self().first.probe(any_tag);
    side.sync();
    Buffer out(large, 1);
    std::vector<Operation<>> sends;
    sends.push_back(side.peer.send(1, out.bytes().first(8)));
    sends.push_back(side.peer.send(2, out.bytes()));
    CHECK(early.get().length == large);
    CHECK(early.result().sender == side.peer.id());
    CHECK(elsewhere.wait() == Code::closed);
    for (const Tag tag : {1, 2}) {
      auto probe = side.peer.probe(any_tag);
      REQUIRE(probe.ready());
      Buffer in(probe.get().length);
      CHECK(side.worker->recv(probe.result().tag, in.bytes()).get().tag == tag);
      CHECK(in.fault(1) == "");
    }
    finish_all(sends);
  });
}

TEST_CASE("a message that does not fit gives its first bytes and its full length, and the next one is whole") {
  run_both([](Side& side) {
    for (const auto& [size, room] : {std::pair<std::size_t, std::size_t>{9, 8},
                                     {9, 0},
                                     {30000, 29999},
                                     {large, 0},
                                     {large, 5},
                                     {large, large - 1}}) {
      Buffer out(size, size);
      Buffer in(room);
      auto send = side.peer.send(1, out.bytes());
      auto receive = side.worker->recv(1, in.bytes());
      CHECK(receive.wait() == Code::truncated);
      CHECK(receive.status() == Mentions{std::to_string(size) + " bytes"});
      CHECK(receive.result().length == size);
      CHECK(in.fault(size) == "");
      CHECK(send.wait() == Code::ok);
    }
    Buffer out(100, 1);
    Buffer in(100);
    auto send = side.peer.send(1, out.bytes());
    CHECK(side.worker->recv(1, in.bytes()).wait() == Code::ok);
    CHECK(in.fault(1) == "");
    CHECK(send.wait() == Code::ok);
  });
}

TEST_CASE("a send at the rendezvous threshold waits for its receive, and a shorter one does not") {
  run_both([](Side& side) {
    const std::size_t threshold = side.peer.info().rendezvous_threshold;
    Buffer out(threshold, 1);
    Buffer in(side.trade(threshold));
    auto waiting = side.peer.send(1, out.bytes());
    if (threshold > 0) CHECK(side.peer.send(2, out.bytes().first(threshold - 1)).wait() == Code::ok);
    side.linger();
    CHECK(waiting.status() == Code::pending);
    side.sync();
    CHECK(side.worker->recv(1, in.bytes()).wait() == Code::ok);
    CHECK(waiting.wait() == Code::ok);
  });
}

}  // namespace heddle::test
