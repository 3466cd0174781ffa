// The wait descriptor, and asynchronous events.
#include <algorithm>
#include <chrono>
#include <random>
#include <thread>

#include "rig.hpp"
#include "spy.hpp"

namespace heddle::test {
namespace {

using namespace std::chrono_literals;

void fall_asleep(Node& node) {
  run_until({&node}, [&] { return node.arm(); });
}

TEST_CASE("C5: no wake-up is lost, whenever a message comes around the arming, and an idle transport stays asleep") {
  for (const std::string& path : paths()) {
    INFO(path);
    Node near(path);
    Node far(path);
    const Link link = connect(near, far);
    std::minstd_rand random(5);
    for (std::size_t round = 0; round < 1500; ++round) {
      if (random() % 2) fall_asleep(far);
      run_until({&near}, [&] { return link.near.inject(pattern(24, round)) == HEDDLE_OK; });
      if (random() % 2) std::this_thread::sleep_for(1us * (random() % 150));
      if (random() % 2 && far.arm()) REQUIRE(readable(far.descriptor(), 20'000));
      run_until({&far}, [&] { return link.far.messages.size() > round; });
    }
    // The event of the last message may still be on its way.
    readable(far.descriptor(), 100);
    fall_asleep(far);
    CHECK_FALSE(readable(far.descriptor(), 100));
  }
}

TEST_CASE("a disconnect wakes a transport that was already armed") {
  for (const std::string& path : paths()) {
    Node node(path);
    End& end = node.create();
    fall_asleep(node);
    end.disconnect();
    CHECK(readable(node.descriptor(), 0));
  }
}

TEST_CASE("steady polling seldom looks for asynchronous events") {
  for (const std::string& path : paths()) {
    Node node(path);
    exchange(node, node, connect(node, node));
    const Spy spy;
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < 200'000; ++i) node.poll();
    CHECK(spy.looks <= 1 + (std::chrono::steady_clock::now() - start) / 10ms);
  }
}

TEST_CASE("a program that seldom polls hears of the device's death at its next poll") {
  for (const std::string& path : paths()) {
    Node node(path);
    const Link link = connect(node, node);
    Spy spy;
    spy.unplugged = true;
    std::this_thread::sleep_for(30ms);
    node.poll();
    REQUIRE(link.near.error);
    CHECK(std::string(link.near.error->message) == Mentions{"has failed or was removed"});
  }
}

TEST_CASE("tearing many connections down destroys a few a poll, and does not look for events at each") {
  for (const std::string& path : paths()) {
    INFO(path);
    Node node(path);
    std::vector<End*> ends(200);
    for (End*& end : ends) end = &node.create();
    Spy spy;
    for (End* end : ends) end->disconnect();
    const auto start = std::chrono::steady_clock::now();
    for (int polls = 0; !std::ranges::all_of(ends, &End::released); ++polls) {
      REQUIRE(polls < 1000);
      spy.destroyed = 0;
      node.poll();
      REQUIRE(spy.destroyed <= 4);
    }
    CHECK(spy.looks <= 1 + (std::chrono::steady_clock::now() - start) / 1ms);
  }
}

TEST_CASE("an event that another transport reads reaches its own, and wakes it" * doctest::test_suite("softnic")) {
  for (const std::string& path : paths()) {
    INFO(path);
    Node culprit(path);
    Node victim(path);
    const Link link = connect(culprit, victim);
    fall_asleep(victim);
    const std::uint64_t word = 0;
    REQUIRE(culprit.table->inject_write(link.near.connection, &word, sizeof word, 4096, 0x7777, 0) == HEDDLE_OK);
    run_until({&culprit}, [&] { return link.near.error.has_value(); });
    link.near.disconnect();  // its teardown reads the events of both
    run_until({&culprit}, [&] { return link.near.released; });

    CHECK(readable(victim.descriptor(), 20'000));
    run_until({&victim}, [&] { return link.far.error.has_value(); });
    CHECK(std::string(link.far.error->message) ==
          Mentions{"the peer used a key, range or right that it was not given"});
    CHECK(link.near.error->cause == HEDDLE_CAUSE_ACCESS);
    CHECK(link.far.error->cause == HEDDLE_CAUSE_TRESPASS);
    link.far.disconnect();
    run_until({&victim}, [&] { return link.far.released; });
    CHECK(victim.warnings == "");
  }
}

}  // namespace
}  // namespace heddle::test
