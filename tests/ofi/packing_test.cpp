// Whether a send joins a pack depends on how soon it follows the last, so each case tries until one has.
#include <doctest/doctest.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <thread>
#include <utility>

#include "rig.hpp"

using namespace rig;

namespace {

using Messages = std::vector<std::string>;

// Lets what has been sent arrive, without a poll of its sender's.
void listen_only(const Pair& pair) {
  pair.dialler.node.stopped = true;
  settle();
  pair.dialler.node.stopped = false;
}

// Sends a burst whose end waits in a pack. Returns all its messages, the first of which have arrived.
Messages leave_pack_waiting(const Pair& pair) {
  Messages burst{pattern(20, 1), pattern(300, 2), pattern(17, 3), pattern(40, 4)};
  until([&] {
    settle();
    pair.listener.messages.clear();
    // The shim says that it is full now and then.
    if (pair.dialler.try_burst(burst) != burst.size()) return false;
    listen_only(pair);
    return pair.listener.messages.size() < burst.size();
  });
  return burst;
}

std::string entry(uint32_t length, std::string_view message) {
  return std::string(reinterpret_cast<const char*>(&length), sizeof length).append(message);
}

// A message that ends in these bytes leaves as a pack of that many.
struct Forgery {
  std::string bytes;
  uint16_t count = 0;
} forgery;
bool sockets_are_broken = false;

}  // namespace

// libfabric finds these before libc's.
ssize_t send(int socket, const void* data, size_t length, int flags) {
  if (forgery.count == 0 || !std::string_view(static_cast<const char*>(data), length).ends_with(forgery.bytes)) {
    iovec piece{const_cast<void*>(data), length};
    const msghdr message{.msg_iov = &piece, .msg_iovlen = 1};
    return sendmsg(socket, &message, flags);
  }
  std::string forged(static_cast<const char*>(data), length);
  // The count is the last field of the envelope.
  std::memcpy(&forged[length - forgery.bytes.size() - sizeof forgery.count], &forgery.count, sizeof forgery.count);
  return ::sendto(socket, forged.data(), length, flags, nullptr, 0);
}

ssize_t sendmsg(int socket, const msghdr* message, int flags) {
  if (!sockets_are_broken) return ::syscall(SYS_sendmsg, socket, message, flags);
  errno = EPIPE;
  return -1;
}

TEST_SUITE("tcp") {
  TEST_CASE("the end of a burst waits for the next poll, and is not complete before it has left") {
    Node a;
    Node b;
    const Pair pair = join(a, b);
    const Messages burst = leave_pack_waiting(pair);
    CHECK_FALSE(pair.listener.messages.empty());
    CHECK(pair.dialler.pending.size() == burst.size());
    a.poll();
    listen_only(pair);
    CHECK(pair.listener.messages == burst);
    until([&] { return pair.dialler.is_idle(); });
    CHECK(pair.dialler.returned == 0);
  }

  TEST_CASE("a pack also leaves before a sleep, a later send, a write or a disconnect") {
    Node a;
    Node b;
    const Pair pair = join(a, b);
    Memory source{a, "x", 0};
    const Memory target{b, ".", HEDDLE_ACCESS_LOCAL_WRITE | HEDDLE_ACCESS_REMOTE_WRITE};
    Messages expected = leave_pack_waiting(pair);
    pollfd waiter{.fd = plugin().wait_descriptor(a.transport), .events = POLLIN};
    SUBCASE("sleep") { CHECK((plugin().arm(a.transport) == 0 || ::poll(&waiter, 1, 0) == 1)); }
    SUBCASE("send") { pair.dialler.send(expected.emplace_back(pattern(30, 5))); }
    SUBCASE("write") { pair.dialler.write(source, target.key()); }
    SUBCASE("disconnect") { pair.dialler.disconnect(); }
    listen_only(pair);
    CHECK(pair.listener.messages == expected);
    until([&] { return pair.dialler.is_idle(); });
  }

  TEST_CASE("a lone send never waits: not after a pause, a poll, an arm or the core's credits") {
    Node a;
    Node b;
    const Pair pair = join(a, b);
    const std::string message = pattern(24, 0);
    const std::string credits = pattern(sizeof(heddle_header), 0);
    // More than once, since a slow first try would pass for a pause.
    for (int round = 0; round < 3; ++round) {
      pair.listener.messages.clear();
      pair.dialler.try_burst({message, message}, [] { std::this_thread::sleep_for(std::chrono::milliseconds{1}); });
      listen_only(pair);
      pair.dialler.try_burst({message, message}, [&] { a.poll(); });
      listen_only(pair);
      pair.dialler.try_burst({message, message}, [&] { plugin().arm(a.transport); });
      listen_only(pair);
      pair.dialler.try_burst({credits, message});
      listen_only(pair);
      CHECK(pair.listener.messages.size() == 8);
      until([&] { return pair.dialler.is_idle(); });
    }
  }

  TEST_CASE("a lone send does not wait after a poll that has sent an old pack") {
    Node a;
    Node b;
    const Pair pair = join(a, b);
    for (int round = 0; round < 10; ++round) {
      Messages expected = leave_pack_waiting(pair);
      const std::string lone = expected.emplace_back(pattern(24, 5));
      a.poll();
      pair.dialler.try_burst({lone});
      listen_only(pair);
      CHECK(pair.listener.messages == expected);
      until([&] { return pair.dialler.is_idle(); });
    }
  }

  TEST_CASE("bursts of mixed sizes arrive in order, though the receiver's buffers are smaller than the sender's") {
    Node a;
    Node b{{.settings = {{"ofi.message_size", "1000"}}}};
    const auto [ab, ba] = join(a, b);
    const size_t sizes[] = {17, 400, 16, 90, 1000, 24, 996, 997, 480, 480, 480, 1};
    Messages burst;
    for (size_t round = 0; round < 50; ++round) {
      burst.clear();
      for (size_t i = 0; i < 30; ++i) burst.push_back(pattern(sizes[(round + i) % std::size(sizes)], round + i));
      REQUIRE(ab.try_burst(burst) == burst.size());
      until([&] { return ba.failure || (ba.messages.size() == burst.size() && ab.is_idle()); });
      REQUIRE((std::exchange(ba.messages, {}) == burst));
    }
  }

  TEST_CASE("a malformed pack fails its connection, and none of it is delivered") {
    const std::string sound = entry(5, "first") + entry(6, "second");
    const std::pair<uint16_t, std::string> packs[] = {
        {2, sound},
        {1, sound},
        {3, sound},
        {UINT16_MAX, sound},
        {3, sound + "xyz"},
        {3, sound + entry(0, "")},
        {3, sound + entry(6, "third")},
        {3, sound + entry(UINT32_MAX, "third")},
    };
    Node a;
    Node b;
    for (const auto& [count, bytes] : packs) {
      CAPTURE(count);
      CAPTURE(bytes.size());
      const auto [ab, ba] = join(a, b);
      forgery = {bytes, count};
      ab.send(bytes);
      until([&] { return ba.failure || !ba.messages.empty(); });
      forgery = {};
      if (count == 2) {
        CHECK(ba.messages == Messages{"first", "second"});
        continue;
      }
      CHECK(ba.messages.empty());
      REQUIRE(ba.failure);
      CHECK(ba.failure->cause == HEDDLE_CAUSE_NONSENSE);
      CHECK(ba.failure->message == doctest::Contains("malformed pack"));
    }
  }

  TEST_CASE("when the socket breaks under a pack, each of its sends comes back undone") {
    Node a;
    Node b;
    const Pair pair = join(a, b);
    const Messages burst = leave_pack_waiting(pair);
    const size_t waiting = burst.size() - pair.listener.messages.size();
    sockets_are_broken = true;
    a.poll();
    sockets_are_broken = false;
    until([&] { return pair.dialler.failure && pair.dialler.is_idle(); });
    CHECK(pair.dialler.returned == waiting);
  }

  TEST_CASE("a transport that has been busy still wakes for a message, and for a send of its own") {
    Node a;
    Node b;
    const auto [ab, ba] = join(a, b);
    pollfd waiter{.fd = plugin().wait_descriptor(a.transport), .events = POLLIN};
    for (Link* sender : {&ab, &ba}) {
      for (int round = 0; round < 100; ++round) {
        ab.send("busy");
        until([&] { return ab.is_idle() && !ba.messages.empty(); });
        ba.messages.clear();
      }
      until([&] { return plugin().arm(a.transport) == 1 && ::poll(&waiter, 1, 0) == 0; });
      sender->send("wake up");
      CHECK(::poll(&waiter, 1, 5000) == 1);
      settle();
      ba.messages.clear();
    }
  }
}

// Off an RDMA card, psm3 packs too.
TEST_CASE("a pack that libfabric refuses goes on waiting, and its sends come back at the disconnect" *
          doctest::skip(!poses_as("psm3"))) {
  Node a;
  Node b;
  const Pair pair = join(a, b);
  const Messages burst = leave_pack_waiting(pair);
  const size_t waiting = burst.size() - pair.listener.messages.size();
  bool breaks = false;
  SUBCASE("as full") {}
  SUBCASE("as broken") { breaks = true; }
  const Fault fault{breaks ? "break-sends" : "refuse-sends"};
  settle();
  CHECK(pair.dialler.failure.has_value() == breaks);
  CHECK(pair.dialler.pending.size() == waiting);
  pair.dialler.disconnect();
  until([&] { return pair.dialler.released; });
  CHECK(pair.dialler.returned == waiting);
}
