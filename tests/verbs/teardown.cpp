// Ending connections, and sharing a completion queue among them.
#include <algorithm>
#include <array>

#include "rig.hpp"

namespace heddle::test {
namespace {

const Overrides small_shared_queues{{"verbs.receive_queue", "16"}, {"verbs.completion_queue", "64"}};

/// Flushes until the connection is full, each with a context of its own.
std::vector<const void*> fill(const End& end) {
  static std::array<char, 1024> contexts;
  std::vector<const void*> posted;
  while (end.table->flush(end.connection, &contexts.at(posted.size())) == HEDDLE_OK) {
    posted.push_back(&contexts.at(posted.size()));
  }
  return posted;
}

std::vector<const void*> ended(const End& end) {
  std::vector<const void*> all = end.completed;
  all.insert(all.end(), end.returned.begin(), end.returned.end());
  return all;
}

/// Sends as many messages as `far` should have slots, none of which it takes until all are acknowledged.
void check_slots(Node& near, Node& far) {
  constexpr std::size_t slots = 16;
  const Link link = connect(near, far);
  far.poll();
  for (std::size_t i = 0; i < slots; ++i) {
    run_until({&near}, [&] { return link.near.inject(pattern(40, i)) == HEDDLE_OK; });
  }
  run_until({&near}, [&] { return near.table->flush(link.near.connection, &near) == HEDDLE_OK; });
  run_until({&near}, [&] { return !link.near.completed.empty(); });
  run_until({&far}, [&] { return link.far.messages.size() == slots; });
  for (std::size_t i = 0; i < slots; ++i) CHECK(link.far.messages[i] == pattern(40, i));
}

TEST_CASE("connections torn down in mid-traffic lose no receive slot, and leave nothing to their successors") {
  for (const std::string& path : paths()) {
    INFO(path);
    Data source = pattern(8000, 9);
    Node near(path, small_shared_queues);
    Node far(path, small_shared_queues);
    const heddle_work work{.data = source.data(), .length = 8000, .registration = near.pin(source, 0), .context = &far};
    for (std::size_t cycle = 0; cycle < 60; ++cycle) {
      const Link link = connect(near, far);
      exchange(near, far, link, 16 + cycle);
      std::size_t sends = 0;
      for (std::size_t i = 0; i < cycle % 12; ++i) {
        sends += near.table->send(link.near.connection, &work) == HEDDLE_OK;
        (void)link.near.inject(pattern(24, i), i % 2 ? HEDDLE_POST_MORE : 0);
      }
      (cycle % 2 ? link.near : link.far).disconnect();
      (cycle % 2 ? link.far : link.near).disconnect();
      run_until({&near, &far}, [&] { return link.near.released && link.far.released; });
      CHECK(ended(link.near).size() == sends);
    }
    check_slots(near, far);
    CHECK(near.warnings + far.warnings == "");
  }
}

TEST_CASE("a receive that ends in an error gives its slot back") {
  for (const std::string& path : paths()) {
    INFO(path);
    Data source = pattern(1000, 4);
    Node near(path);
    Node far(path, {{"verbs.receive_queue", "16"}, {"verbs.message_size", "512"}});
    const heddle_work work{.data = source.data(), .length = 1000, .registration = near.pin(source, 0), .context = &far};
    for (int cycle = 0; cycle < 20; ++cycle) {
      const Link link = connect(near, far);
      REQUIRE(near.table->send(link.near.connection, &work) == HEDDLE_OK);
      run_until({&near, &far}, [&] { return link.far.error.has_value(); });
      CHECK(std::string(link.far.error->message) == Mentions{"on the receive queue"});
      // Soft-RoCE gives another status, which does not show whose fault it was.
      const bool is_too_long = std::string(link.far.error->message) == Mentions{"local length error"};
      CHECK(link.far.error->cause == (is_too_long ? HEDDLE_CAUSE_NONSENSE : HEDDLE_CAUSE_OTHER));
      CHECK(link.far.messages.empty());
      link.near.disconnect();
      link.far.disconnect();
      run_until({&near, &far}, [&] { return link.near.released && link.far.released; });
    }
    check_slots(near, far);
  }
}

TEST_CASE("a connection may be dropped before it is connected, or before it has said so") {
  for (const std::string& path : paths()) {
    Node node(path);
    End& fresh = node.create();
    End& half = node.create();
    heddle_error error{};
    REQUIRE(node.table->connect(half.connection, &fresh.address, &error) == HEDDLE_OK);
    fresh.disconnect();
    half.disconnect();
    run_until({&node}, [&] { return fresh.released && half.released; });
    CHECK_FALSE(half.connected);
    CHECK(node.warnings == "");
  }
}

TEST_CASE("dropping a connection leaves the events of another with the same owner") {
  Node node("generic");
  End& kept = node.create();
  const heddle_connection_params params{.size = sizeof params, .owner = &kept};
  heddle_connection* twin = nullptr;
  heddle_address address{};
  heddle_error error{};
  REQUIRE(node.table->create_connection(node.transport, &params, &twin, &address, &error) == HEDDLE_OK);
  REQUIRE(node.table->connect(kept.connection, &address, &error) == HEDDLE_OK);
  node.table->disconnect(twin);
  run_until({&node}, [&] { return kept.released; });  // the twin's event
  CHECK(kept.connected);
}

TEST_CASE("stuck peers leave room for a live one, and when all fail at once each operation ends once") {
  for (const std::string& path : paths()) {
    INFO(path);
    Node node(path, {{"verbs.receive_queue", "16"}, {"verbs.completion_queue", "128"}, {"verbs.ack_timeout", "22"}});
    Node other(path);
    std::vector<End*> stuck;
    std::vector<std::vector<const void*>> posted;
    for (int i = 0; i < 32; ++i) {
      const Link link = connect(node, other);
      link.far.disconnect();
      run_until({&other}, [&] { return link.far.released; });
      stuck.push_back(&link.near);
      posted.push_back(fill(link.near));
      CHECK_FALSE(posted.back().empty());
    }
    const Link live = connect(node, other);
    for (int i = 0; i < 20; ++i) exchange(node, other, live);

    for (End* end : stuck) end->disconnect();
    run_until({&node}, [&] { return std::ranges::all_of(stuck, &End::released); });
    for (std::size_t i = 0; i < stuck.size(); ++i) CHECK(stuck[i]->returned == posted[i]);
    exchange(node, other, live);
    CHECK(node.warnings == "");
  }
}

TEST_CASE("idle connections give their completion slots back to a busy one") {
  for (const std::string& path : paths()) {
    INFO(path);
    Node node(path, {{"verbs.receive_queue", "16"}, {"verbs.completion_queue", "256"}});
    Node other(path);
    for (int i = 0; i < 24; ++i) {
      const Link idle = connect(node, other);
      for (int j = 0; j < 6; ++j) exchange(node, other, idle);
    }
    const Link busy = connect(node, other);
    std::size_t depth = 0;
    for (int round = 0; round < 2000 && depth < 48; ++round) {
      busy.near.completed.clear();
      depth = fill(busy.near).size();
      run_until({&node}, [&] { return busy.near.completed.size() == depth; });
      for (int i = 0; i < 1024; ++i) node.poll();
    }
    CHECK(depth >= 48);
  }
}

TEST_CASE("one connection more than the completion queue serves is refused, naming the setting") {
  Node node("generic", small_shared_queues);
  int count = 0;
  const End* end = nullptr;
  while (!(end = &node.create())->error) REQUIRE(++count <= 64);
  CHECK(count == 24);
  CHECK(end->error->cause == HEDDLE_CAUSE_LIMIT);
  CHECK(std::string(end->error->message) == Mentions{"Raise verbs.completion_queue"});
}

TEST_CASE("a peer that does not answer is reported as lost") {
  for (const std::string& path : paths()) {
    Node node(path, {{"verbs.ack_timeout", "10"}, {"verbs.retries", "1"}});
    const heddle_error error = send_to_lost_peer(node);
    CHECK(error.cause == HEDDLE_CAUSE_PEER_LOST);
    CHECK(std::string(error.message) == Mentions{"does not answer"});
  }
}

}  // namespace
}  // namespace heddle::test
