// Receives from a peer that has yet to connect.
#include <array>
#include <memory>
#include <vector>

#include "api/node.hpp"

namespace heddle::test {
namespace {

/// Connects a node to itself. Returns the dialled end, and then the accepted one.
std::pair<Endpoint, Endpoint> connect_named(Node& node, const char* greeting, const char* peer_name) {
  Endpoint dialled = node.worker.connect(node.listener.address(), {.greeting = greeting, .peer_name = peer_name}).get();
  return {dialled, node.listener.accept().get()};
}

/// The immediate of what a receive gets, which these tests use to number their messages.
std::uint32_t number_received(Node& node, Operation<Received>& receive) {
  node.progress_until([&] { return receive.ready(); });
  return receive.get().immediate;
}

}  // namespace

TEST_CASE("an expected peer is the connection that greets with its name, or is dialled under it") {
  Node node;
  ExpectedPeer caller(node.worker, "caller");
  ExpectedPeer called(node.worker, "called");
  std::array<std::byte, 4> in{};
  const std::array<MutableBytes, 2> halves{std::span(in).first(2), std::span(in).last(2)};
  auto from_caller = caller.recv(1, Scatter(halves));
  auto from_called = called.recv({0x10, 0xf0}, MutableBytes());

  auto [stranger, its_host] = connect_named(node, "another", "");
  stranger.send(1, {}).get();
  CHECK(its_host.probe(1).wait_for(60s) == Code::ok);
  CHECK_FALSE(caller.endpoint());
  CHECK_FALSE(called.endpoint());

  auto [dialled, accepted] = connect_named(node, "caller", "called");
  CHECK(caller.endpoint().id() == accepted.id());
  CHECK(called.endpoint().id() == dialled.id());
  const std::array out{std::byte{1}, std::byte{2}, std::byte{3}, std::byte{4}};
  dialled.send(1, out, {.immediate = 1}).get();
  accepted.send(0x12, {}, {.immediate = 2}).get();
  CHECK(number_received(node, from_caller) == 1);
  CHECK(in == out);
  CHECK(number_received(node, from_called) == 2);

  (void)connect_named(node, "caller", "called");
  CHECK(caller.endpoint().id() == accepted.id());
}

TEST_CASE("receives from an expected peer keep their place among the worker's others") {
  Node node;
  ExpectedPeer peer(node.worker, "peer");
  std::vector<Operation<Received>> receives;
  const auto post_one_of_each = [&] {
    receives.push_back(node.worker.recv(1, MutableBytes()));
    receives.push_back(peer.recv(1, MutableBytes()));
  };
  post_one_of_each();
  post_one_of_each();
  auto [dialled, accepted] = connect_named(node, "peer", "");
  post_one_of_each();
  for (std::uint32_t number = 0; number < receives.size(); ++number) dialled.send(1, {}, {.immediate = number}).get();
  for (std::uint32_t number = 0; number < receives.size(); ++number)
    CHECK(number_received(node, receives[number]) == number);
}

TEST_CASE("a receive from an expected peer can be cancelled, before it connects and after") {
  Node node;
  ExpectedPeer peer(node.worker, "peer");
  auto before = peer.recv(1, MutableBytes());
  auto after = peer.recv(1, MutableBytes());
  auto kept = peer.recv(1, MutableBytes());
  before.cancel();
  CHECK(before.status() == Code::cancelled);
  auto [dialled, accepted] = connect_named(node, "peer", "");
  CHECK(after.withdraw());
  CHECK(after.status() == Code::cancelled);
  dialled.send(1, {}, {.immediate = 5}).get();
  CHECK(number_received(node, kept) == 5);
}

TEST_CASE("giving up on a peer fails its receives and frees its name, unless it has connected") {
  Node node;
  ExpectedPeer absent(node.worker, "peer");
  CHECK(thrown_by([&] { const ExpectedPeer twin(node.worker, "peer"); }) == Code::invalid_argument);
  CHECK(thrown_by([&] { const ExpectedPeer nameless(node.worker, ""); }) == Code::invalid_argument);
  auto waiting = absent.recv(1, MutableBytes());
  absent.give_up({Code::peer_lost, "it never came"});
  CHECK(waiting.status() == Code::peer_lost);
  CHECK(absent.recv(1, MutableBytes()).status() == Mentions{"it never came"});

  ExpectedPeer present(node.worker, "peer");
  auto receive = present.recv(1, MutableBytes());
  auto [dialled, accepted] = connect_named(node, "peer", "");
  CHECK_FALSE(absent.endpoint());
  present.give_up(Status(Code::peer_lost));
  dialled.send(1, {}, {.immediate = 5}).get();
  CHECK(number_received(node, receive) == 5);
}

TEST_CASE("destroying an expected peer cancels only the receives that wait for its connection") {
  Node node;
  auto peer = std::make_unique<ExpectedPeer>(node.worker, "peer");
  auto waiting = peer->recv(1, MutableBytes());
  peer.reset();
  CHECK(waiting.status() == Code::cancelled);

  peer = std::make_unique<ExpectedPeer>(node.worker, "peer");
  auto handed_on = peer->recv(1, MutableBytes());
  auto [dialled, accepted] = connect_named(node, "peer", "");
  peer.reset();
  dialled.send(1, {}, {.immediate = 5}).get();
  CHECK(number_received(node, handed_on) == 5);
}

TEST_CASE("an expected peer may outlive its worker") {
  auto node = std::make_unique<Node>();
  ExpectedPeer peer(node->worker, "peer");
  auto waiting = peer.recv(1, MutableBytes());
  node.reset();
  CHECK(waiting.status() == Code::cancelled);
  CHECK(peer.recv(1, MutableBytes()).status() == Operation<Received>().status().code());
}

}  // namespace heddle::test
