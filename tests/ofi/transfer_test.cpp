#include <doctest/doctest.h>
#include <poll.h>

#include <future>
#include <random>
#include <set>
#include <thread>

#include "rig.hpp"

using namespace rig;

namespace {

constexpr uint32_t every_right = HEDDLE_ACCESS_LOCAL_WRITE | HEDDLE_ACCESS_REMOTE_READ | HEDDLE_ACCESS_REMOTE_WRITE;

// Keeps within the receiver's slots, and takes a credit back as early as the ABI allows.
void stream(Link& from, Link& to, const std::vector<std::string>& messages) {
  to.messages.clear();
  for (size_t i = 0; i < messages.size(); ++i) {
    until([&] { return i - to.messages.size() < to.node.capabilities.receive_slots; });
    from.send(messages[i]);
  }
  until([&] { return to.messages.size() == messages.size() && from.is_idle(); });
  CHECK((to.messages == messages));
}

// Each side answers the other's last message after a random pause, and waits only by sleeping.
void volley(Link& link, size_t rounds, bool serves) {
  std::minstd_rand random{serves ? 1U : 2U};
  const auto wait_for = [&](const auto& done) {
    while (!done()) link.node.poll_or_sleep();
  };
  for (size_t round = 0; round < rounds; ++round) {
    wait_for([&] { return link.messages.size() >= round + (serves ? 0 : 1); });
    if (random() % 4 == 0) std::this_thread::sleep_for(std::chrono::microseconds{random() % 100});
    wait_for([&] { return link.try_send(std::to_string(round)) != HEDDLE_FULL; });
  }
  wait_for([&] { return link.messages.size() == rounds && link.is_idle(); });
}

}  // namespace

TEST_CASE("messages of every size arrive whole and in order, both ways") {
  Node a;
  Node b;
  const auto [ab, ba] = join(a, b);
  const size_t most = a.capabilities.max_message;
  const size_t sizes[] = {1, most, 16, 129, most - 1, 2, 4096};
  std::vector<std::string> messages;
  messages.reserve(300);
  for (size_t i = 0; i < 300; ++i) messages.push_back(pattern(std::min(most, sizes[i % std::size(sizes)]), i));
  stream(ab, ba, messages);
  stream(ba, ab, messages);
  CHECK(ab.completed == messages.size());
}

TEST_CASE("connections between one pair of transports, and from a transport to itself, stay apart") {
  Node a;
  Node b;
  const std::vector<Pair> pairs{join(a, b), join(a, b), join(b, a), join(a, a)};
  for (size_t i = 0; i < pairs.size(); ++i) {
    pairs[i].dialler.send("there " + std::to_string(i));
    pairs[i].listener.send("back " + std::to_string(i));
  }
  for (size_t i = 0; i < pairs.size(); ++i) {
    until([&] { return !pairs[i].listener.messages.empty() && !pairs[i].dialler.messages.empty(); });
    CHECK(pairs[i].listener.messages == std::vector{"there " + std::to_string(i)});
    CHECK(pairs[i].dialler.messages == std::vector{"back " + std::to_string(i)});
  }

  pairs[0].dialler.disconnect();
  pairs[0].listener.disconnect();
  until([&] { return pairs[0].dialler.released && pairs[0].listener.released; });
  stream(pairs[1].dialler, pairs[1].listener, {"the other one lives on"});
}

TEST_CASE("many peers with all their credits in use overrun nothing") {
  Node server;
  Node clients;
  std::vector<Pair> pairs;
  pairs.reserve(12);
  for (int i = 0; i < 12; ++i) pairs.push_back(join(clients, server));
  std::vector<std::string> messages;
  for (size_t i = 0; i < server.capabilities.receive_slots; ++i) {
    messages.push_back(pattern(100, i));
    for (const Pair& pair : pairs) pair.dialler.send(messages.back());
  }
  for (const Pair& pair : pairs) {
    until([&] { return pair.listener.messages.size() == messages.size() && pair.dialler.is_idle(); });
    CHECK((pair.listener.messages == messages));
  }
}

TEST_CASE("a message after a write finds it landed, and a read brings it back") {
  Node a;
  Node b;
  const auto [ab, ba] = join(a, b);
  for (const size_t size : {size_t{1}, size_t{65537}, (size_t{2} << 20) + 1}) {
    CAPTURE(size);
    Memory source{a, pattern(size, 1), 0};
    Memory target{b, pattern(size, 2), every_right};
    ba.messages.clear();
    ab.write(source, target.key());
    if (!a.has(HEDDLE_CAP_SEND_AFTER_WRITE)) until([&] { return ab.is_idle(); });
    ab.send("written");
    until([&] { return !ba.messages.empty(); });
    CHECK((target.view() == source.view()));

    Memory copy{a, pattern(size, 3), HEDDLE_ACCESS_LOCAL_WRITE};
    ab.read(copy, target.key());
    until([&] { return ab.is_idle(); });
    CHECK((copy.view() == source.view()));
  }
  CHECK(ab.returned == 0);
}

TEST_CASE("a burst beyond the send queue is refused as full, and then accepted") {
  Node a;
  Node b;
  const auto [ab, ba] = join(a, b);
  Memory source{a, "8 bytes!", 0};
  Memory target{b, "........", every_right};
  for (int i = 0; i < 1000; ++i) ab.write(source, target.key());
  until([&] { return ab.is_idle() && target.view() == source.view(); });
  CHECK(ab.completed == 1000);
}

TEST_CASE("keys do not repeat") {
  Node node;
  std::deque<Memory> regions;
  std::set<uint64_t> keys;
  for (int i = 0; i < 200; ++i) keys.insert(regions.emplace_back(node, "x", every_right).key().key);
  CHECK(keys.size() == regions.size());
}

TEST_CASE("a send that has completed arrives though its sender never polls again") {
  Node a{{.settings = {{"ofi.receive_slots", "4096"}}}};
  Node b{{.settings = {{"ofi.receive_slots", "4096"}}}};
  const auto [ab, ba] = join(a, b);
  // Until the socket is full, since the receiver does not poll.
  const std::string message = pattern(4000, 0);
  for (size_t i = 0; i < b.capabilities.receive_slots && ab.try_send(message) == HEDDLE_OK; ++i) a.poll();
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds{10};
  while (ba.messages.size() < ab.completed && std::chrono::steady_clock::now() < deadline) b.poll();
  CHECK(ba.messages.size() >= ab.completed);
  until([&] { return ab.is_idle(); });
}

TEST_CASE("C5: sides that only sleep lose no wake-up, and an idle descriptor goes quiet") {
  constexpr size_t rounds = 500;
  Node a;
  Node b;
  Link& ab = a.create(true);
  Link& ba = b.create(false);
  ba.connect(ab.address);
  ab.connect(ba.address);
  const auto connect = [](Link& link) {
    while (!link.connected) link.node.poll_or_sleep();
  };
  auto other = std::async(std::launch::async, connect, std::ref(ba));
  connect(ab);
  other.get();

  other = std::async(std::launch::async, volley, std::ref(ba), rounds, false);
  volley(ab, rounds, true);
  other.get();
  CHECK(ab.messages == ba.messages);

  pollfd waiter{.fd = plugin().wait_descriptor(a.transport), .events = POLLIN};
  until([&] { return plugin().arm(a.transport) == 1 && ::poll(&waiter, 1, 20) == 0; });
}
