#include <doctest/doctest.h>

#include <algorithm>
#include <cstring>

#include "rig.hpp"

using namespace rig;

namespace {

// In a connection's address, the secret and the endpoint's name lie here.
constexpr size_t secret_offset = 16;
constexpr size_t name_offset = 32;

void check_works(const Pair& pair) {
  Node& target = pair.listener.node;
  Memory remote{target, pattern(100'000, 1), HEDDLE_ACCESS_REMOTE_READ};
  std::deque<Memory> copies;
  for (int i = 0; i < 4; ++i) {
    pair.dialler.read(copies.emplace_back(pair.dialler.node, pattern(100'000, 2), HEDDLE_ACCESS_LOCAL_WRITE),
                      remote.key());
  }
  pair.listener.messages.clear();
  pair.dialler.send("still here");
  until([&] { return pair.dialler.is_idle() && !pair.listener.messages.empty(); });
  for (const Memory& copy : copies) CHECK((copy.view() == remote.view()));
  CHECK(pair.listener.messages == std::vector<std::string>{"still here"});
  CHECK_FALSE(pair.dialler.failure);
}

// Leaves a read, a write and as many of the largest messages as are taken with a peer that has been stopped.
struct Backlog {
  Backlog(Node& node, Peer& peer)
      : sink{node, pattern(8000, 1), HEDDLE_ACCESS_LOCAL_WRITE}, source{node, pattern(8000, 2), 0} {
    peer.stop();
    peer.link.read(sink, peer.key);
    peer.link.write(source, peer.key);
    const std::string message = pattern(node.capabilities.max_message, 3);
    for (size_t i = 0; i < node.capabilities.receive_slots && peer.link.try_send(message) == HEDDLE_OK; ++i) continue;
  }
  Memory sink;
  Memory source;
};

}  // namespace

TEST_CASE("a garbled address is refused") {
  Node a;
  Node b;
  const heddle_address good = b.create(false).address;
  const auto check_refused = [&](const heddle_address& address) {
    Link& link = a.create(true);
    CHECK_THROWS_WITH_AS(link.connect(address), doctest::Contains("the peer's ofi address"), Refusal);
    link.disconnect();
    until([&] { return link.released; });
  };
  for (const uint32_t length : {0U, 31U, good.length - 1, good.length + 1, 513U, UINT32_MAX}) {
    heddle_address address = good;
    address.length = length;
    check_refused(address);
  }
  for (const size_t offset : {0, 4, 5, 6, 7}) {
    heddle_address address = good;
    address.bytes[offset] ^= 0x40;
    check_refused(address);
  }
  heddle_address shorter = good;
  --shorter.length;
  --shorter.bytes[6];
  check_refused(shorter);
  check_refused(a.create(true).address);  // another dialler
  if (a.has(HEDDLE_CAP_ADDRESS_BOUND)) {
    heddle_address portless = good;
    std::memset(portless.bytes + name_offset + 2, 0, 2);
    check_refused(portless);
  }
}

TEST_CASE("a dialler with the wrong token is kept out, and the right one gets in afterwards") {
  Node a;
  Node b;
  Link& stranger = a.create(true);
  Link& dialler = a.create(true);
  Link& listener = b.create(false);
  listener.connect(dialler.address);
  heddle_address wrong = listener.address;
  wrong.bytes[secret_offset] ^= 1;
  stranger.connect(wrong);
  if (std::string_view{a.capabilities.path} == "msg") until([&] { return stranger.failure.has_value(); });
  settle();
  CHECK_FALSE(listener.connected);

  dialler.connect(listener.address);
  until([&] { return dialler.connected && listener.connected; });
  CHECK_FALSE(stranger.connected);
  check_works({dialler, listener});
}

TEST_CASE("a late message does not reach the connection that came next") {
  Node a;
  Node b;
  const Pair old = join(a, b);
  old.listener.disconnect();
  until([&] { return old.listener.released; });
  const Pair next = join(a, b);
  old.dialler.send("late");
  settle();
  CHECK(next.listener.messages.empty());
  check_works(next);
}

TEST_CASE("a connection can be dropped at every step of its making") {
  Node a;
  Node b;
  for (int polls = -2; polls < 8; ++polls) {
    Link& dialler = a.create(true);
    Link& listener = b.create(false);
    if (polls >= -1) listener.connect(dialler.address);
    if (polls >= 0) dialler.connect(listener.address);
    for (int i = 0; i < polls; ++i) (i % 2 == 0 ? a : b).poll();
    dialler.disconnect();
    listener.disconnect();
    until([&] { return dialler.released && listener.released; });
  }
  check_works(join(a, b));
}

TEST_CASE("a wrong key fails the connection and reads nothing") {
  Node a;
  Node b;
  const auto [ab, ba] = join(a, b);
  const Memory secret{b, "secret", HEDDLE_ACCESS_REMOTE_READ};
  Memory copy{a, "......", HEDDLE_ACCESS_LOCAL_WRITE};
  ab.read(copy, {secret.key().address, secret.key().key ^ 0x5500});
  until([&] { return ab.failure && ab.is_idle(); });
  CHECK(ab.returned == 1);
  CHECK(copy.view() == "......");
  CHECK(ab.failure->message == doctest::Contains("peer"));
  if (a.has(HEDDLE_CAP_TARGET_FREE) || poses_as("efa") || poses_as("cxi"))
    CHECK(ab.failure->cause == HEDDLE_CAUSE_ACCESS);
  CHECK(ab.try_send("more") == HEDDLE_FAILED);
}

TEST_CASE("C1: a killed peer's work comes back, and other peers carry on") {
  Node node;
  Node friendly;
  const Pair other = join(node, friendly);
  Peer peer{node};
  const Backlog backlog{node, peer};
  check_works(other);
  peer.kill();
  // A card has served the stopped peer's part, and only the hang-up is left to report.
  while (!peer.link.failure) node.poll_or_sleep();
  CHECK(peer.link.failure->cause == HEDDLE_CAUSE_PEER_LOST);
  peer.link.disconnect();
  while (!peer.link.released) node.poll_or_sleep();
  check_works(other);
}

TEST_CASE("C2: a stopped peer's work comes back once nobody else needs the transport") {
  Node node;
  Peer peer{node};
  const Backlog backlog{node, peer};
  peer.link.disconnect();
  // Where registrations are tied to the endpoint it cannot be replaced, and only the peer's end helps.
  if (poses_as("cxi")) peer.kill();
  while (!peer.link.released) node.poll_or_sleep();
  Node friendly;
  check_works(join(friendly, node));
}

TEST_CASE("a disconnect in the middle of a read harms no other connection") {
  Node node;
  Node friendly;
  const Pair other = join(node, friendly);
  const Pair doomed = join(node, friendly);
  constexpr size_t size = size_t{16} << 20;
  const Memory remote{friendly, std::string(size, 'r'), HEDDLE_ACCESS_REMOTE_READ};
  Memory sink{node, std::string(size, '.'), HEDDLE_ACCESS_LOCAL_WRITE};
  doomed.dialler.read(sink, remote.key());
  until([&] { return sink.view().front() == 'r'; });
  doomed.dialler.disconnect();
  // An abort must not need the peer.
  while (node.has(HEDDLE_CAP_ABORT) && !doomed.dialler.released) node.poll_or_sleep();
  until([&] { return doomed.dialler.released; });

  const std::string afterwards{sink.view()};
  check_works(other);
  CHECK((sink.view() == afterwards));
}

TEST_CASE("stopped peers starve no other, and a connection that no slot is left for is refused" *
          doctest::test_suite("rdm")) {
  Node node;
  Node friendly;
  Node sleeper;
  const Pair other = join(node, friendly);
  const Memory remote{sleeper, "12345678", HEDDLE_ACCESS_REMOTE_READ};
  Memory sink{node, "........", HEDDLE_ACCESS_LOCAL_WRITE};
  std::vector<Link*> stuck(24);
  for (Link*& link : stuck) link = &join(node, sleeper).dialler;
  sleeper.stopped = true;
  for (Link* link : stuck) {
    for (int i = 0; i < 300 && link->try_read(sink, remote.key()) == HEDDLE_OK; ++i) continue;
  }
  check_works(other);
  for (Link* link : stuck) link->disconnect();
  check_works(other);
  check_works(join(friendly, node));

  std::optional<Refusal> refusal;
  for (int i = 0; i < 4096 && !refusal; ++i) {
    try {
      node.create(true);
    } catch (const Refusal& thrown) {
      refusal = thrown;
    }
  }
  size_t held = 0;
  for (const Link* link : stuck) held += link->pending.size();
  REQUIRE(refusal);
  CHECK(refusal->cause == HEDDLE_CAUSE_LIMIT);
  CHECK(refusal->what() == doctest::Contains(("do not answer hold " + std::to_string(held) + ",").c_str()));
  check_works(other);

  sleeper.stopped = false;
  until([&] { return std::ranges::all_of(stuck, &Link::released); });
  check_works(join(node, friendly));
}

// These need the shim, posing as a provider that has RDM endpoints and can replace them.
TEST_SUITE("faults") {
  TEST_CASE("a message that the fabric loses fails its connection, and nothing after it is delivered") {
    Node a;
    Node b;
    const Pair other = join(a, b);
    const Pair pair = join(a, b);
    pair.dialler.send("first");
    const Fault fault{"lose-send"};
    pair.dialler.send("lost");
    pair.dialler.send("third");
    until([&] { return pair.listener.failure.has_value(); });
    CHECK(pair.listener.failure->message == doctest::Contains("lost message"));
    CHECK(pair.listener.messages == std::vector<std::string>{"first"});
    check_works(other);
  }

  TEST_CASE("work that the fabric never gives back is returned once the last live peer has left") {
    Node node;
    Node friendly;
    const Pair other = join(node, friendly);
    Peer peer{node};
    const Backlog backlog{node, peer};
    const Fault fault{"swallow-errors"};
    peer.kill();
    peer.link.disconnect();
    check_works(other);
    CHECK_FALSE(peer.link.released);
    other.dialler.disconnect();
    until([&] { return peer.link.released; });
    CHECK(peer.link.returned >= 2);
    check_works(join(node, friendly));
  }
}
