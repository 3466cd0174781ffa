// Connections with receive queues of their own. The spy hides the shared one, so that these run on Soft-RoCE too.
#include <array>
#include <thread>

#include "rig.hpp"
#include "spy.hpp"

namespace heddle::test {
namespace {

using namespace std::chrono_literals;

struct Unshared {
  Unshared() { spy.lacks_shared_receives = true; }

  Spy spy;
  const Overrides eight_slots{{"verbs.receive_queue", "16"}, {"verbs.completion_queue", "64"}};
};

TEST_CASE_FIXTURE(Unshared,
                  "H7: connections without a shared queue wrap their slots, and are torn down in mid-traffic") {
  Node near("auto", eight_slots);
  Node far("auto", eight_slots);
  CHECK(std::string(near.capabilities.path) == "generic");
  CHECK(near.log_text == Mentions{"has no shared receive queue"});
  for (std::size_t cycle = 0; cycle < 12; ++cycle) {
    const Link link = connect(near, far);
    for (std::size_t i = 0; i < 20; ++i) exchange(near, far, link, 16 + i);
    for (std::size_t i = 0; i < cycle; ++i) (void)link.near.inject(pattern(24, i));
    link.far.disconnect();
    link.near.disconnect();
    run_until({&near, &far}, [&] { return link.near.released && link.far.released; });
  }
  CHECK(near.warnings + far.warnings == "");
}

TEST_CASE_FIXTURE(Unshared, "H7: a message stays readable when its connection is released in the same batch") {
  Node near("generic");
  Node far("generic");
  const Link link = connect(near, far);
  for (std::size_t i = 0; i < 8; ++i) run_until({&near}, [&] { return link.near.inject(pattern(40, i)) == HEDDLE_OK; });
  run_until({&near}, [&] { return near.table->flush(link.near.connection, &near) == HEDDLE_OK; });
  run_until({&near}, [&] { return !link.near.completed.empty(); });
  spy.unplugged = true;  // so that teardown does not wait for the slots
  link.far.disconnect();
  std::this_thread::sleep_for(20ms);
  REQUIRE(far.poll() == 7);

  std::array<heddle_event, 64> events{};
  REQUIRE(far.table->poll(far.transport, events.data(), events.size()) == 2);
  CHECK(events[1].kind == HEDDLE_EVENT_RELEASED);
  const auto* bytes = static_cast<const std::uint8_t*>(events[0].data);
  CHECK(Data(bytes, bytes + events[0].length) == pattern(40, 7));
}

TEST_CASE_FIXTURE(Unshared,
                  "H7: the completion queue holds every flushed receive of as many connections as it admits") {
  Node node("generic", eight_slots);
  Node other("generic");
  std::array<End*, 5> ends{};
  for (End*& end : ends) end = &connect(node, other).near;
  const End& refused = node.create();
  REQUIRE(refused.error);
  CHECK(std::string(refused.error->message) == Mentions{"serves 5 at most. Raise verbs.completion_queue"});
  for (End* end : ends) {
    while (end->table->flush(end->connection, end) == HEDDLE_OK) {
    }
    end->disconnect();
  }
  std::this_thread::sleep_for(50ms);
  for (const End* end : ends) run_until({&node}, [&] { return end->released; });
  exchange(node, other, connect(node, other));
  CHECK(node.warnings == "");
}

}  // namespace
}  // namespace heddle::test
