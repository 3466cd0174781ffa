// The device's atomics.
#include <algorithm>
#include <array>
#include <utility>

#include "rig.hpp"
#include "spy.hpp"

namespace heddle::test {
namespace {

/// Words that a node has registered.
template <std::size_t Count>
struct Words {
  Words(Node& node, std::uint32_t access)
      : key(node.pin({reinterpret_cast<std::uint8_t*>(values.data()), sizeof values}, access)) {}

  /// Work on one of the peer's words, whose old value is to go to `values[index]`.
  heddle_work fetching(std::size_t index, const heddle_registration& peer, std::size_t word, std::uint32_t flags = 0) {
    std::uint64_t* result = &values.at(index);
    return {result, sizeof *result, key, peer.remote_address + word * sizeof *result, peer.remote_key, result, flags};
  }

  std::array<std::uint64_t, Count> values{};
  const heddle_registration* key;
};

TEST_CASE("atomics take and give values in the host's byte order, change one word, and need no help from the target") {
  struct Step {
    heddle_atomic_kind kind;
    std::uint64_t operand;
    std::uint64_t expected;
    std::uint64_t after;
  };
  constexpr std::uint64_t start = 0x0102'0304'ffff'ffff;
  constexpr std::array steps{
      Step{HEDDLE_ATOMIC_FETCH_ADD, 2, 99, 0x0102'0305'0000'0001},  // carries into the upper half
      Step{HEDDLE_ATOMIC_COMPARE_SWAP, 7, start, 0x0102'0305'0000'0001},
      Step{HEDDLE_ATOMIC_COMPARE_SWAP, 0xf1e2'd3c4'b5a6'9788, 0x0102'0305'0000'0001, 0xf1e2'd3c4'b5a6'9788},
      Step{HEDDLE_ATOMIC_FETCH_ADD, ~std::uint64_t{0}, 0, 0xf1e2'd3c4'b5a6'9787}};
  for (const std::string& path : paths()) {
    INFO(path);
    Node near(path);
    Node far(path);
    REQUIRE((near.capabilities.flags & HEDDLE_CAP_ATOMICS) != 0);
    const Link link = connect(near, far);
    Words<3> results(near, HEDDLE_ACCESS_LOCAL_WRITE);
    Words<3> target(far, HEDDLE_ACCESS_REMOTE_ATOMIC | HEDDLE_ACCESS_REMOTE_ONLY);
    std::uint64_t before = target.values[1] = start;
    const heddle_work work = results.fetching(1, *target.key, 1);
    for (const Step& step : steps) {
      REQUIRE(near.table->atomic(link.near.connection, &work, step.kind, step.operand, step.expected) == HEDDLE_OK);
      run_until({&near}, [&] { return !link.near.completed.empty() || link.near.error; });
      CHECK(std::exchange(link.near.completed, {}) == std::vector<const void*>{work.context});
      CHECK(results.values == std::array<std::uint64_t, 3>{0, std::exchange(before, step.after), 0});
      CHECK(target.values == std::array<std::uint64_t, 3>{0, step.after, 0});
    }
  }
}

TEST_CASE("more adds than a ring or the read depth holds, from two connections, each see another old value") {
  constexpr std::size_t each = 100;
  const Overrides short_ring{{"verbs.send_queue", "16"}};
  Node first(paths().front(), short_ring);
  Node second("generic", short_ring);
  Node far("generic");
  const std::array ends{&connect(first, far).near, &connect(second, far).near};
  Words<2 * each> results(first, HEDDLE_ACCESS_LOCAL_WRITE);
  Words<1> counter(far, HEDDLE_ACCESS_REMOTE_ATOMIC);
  for (std::size_t i = 0; i < 2 * each; ++i) {
    const End& end = *ends.at(i % 2);
    const heddle_work work = results.fetching(i, *counter.key, 0, i % 10 < 8 ? HEDDLE_POST_MORE : 0);
    run_until({&first, &second},
              [&] { return end.table->atomic(end.connection, &work, HEDDLE_ATOMIC_FETCH_ADD, 1, 0) == HEDDLE_OK; });
  }
  run_until({&first, &second}, [&] { return ends[0]->completed.size() + ends[1]->completed.size() == 2 * each; });
  std::ranges::sort(results.values);
  for (std::size_t i = 0; i < 2 * each; ++i) REQUIRE(results.values.at(i) == i);
}

TEST_CASE("an atomic on memory that is open only to reads and writes is refused, and changes nothing") {
  for (const std::string& path : paths()) {
    INFO(path);
    Node near(path);
    Node far(path);
    const Link link = connect(near, far);
    Words<1> result(near, HEDDLE_ACCESS_LOCAL_WRITE);
    Words<1> target(far, HEDDLE_ACCESS_REMOTE_READ | HEDDLE_ACCESS_REMOTE_WRITE);
    const heddle_work work = result.fetching(0, *target.key, 0);
    REQUIRE(near.table->atomic(link.near.connection, &work, HEDDLE_ATOMIC_FETCH_ADD, 1, 0) == HEDDLE_OK);
    run_until({&near}, [&] { return !link.near.returned.empty(); });
    CHECK(link.near.error->cause == HEDDLE_CAUSE_ACCESS);
    CHECK(target.values[0] == 0);
  }
}

TEST_CASE("memory that is open to atomics is never relaxed") {
  Node node("generic", {{"memory.relaxed_ordering", "true"}});
  Spy spy;
  unsigned flags = 0;
  spy.on_register = [&](unsigned access) {
    flags = access;
    return 0;
  };
  Words<1> word(node, HEDDLE_ACCESS_REMOTE_ATOMIC | HEDDLE_ACCESS_RELAXED);
  CHECK(flags == (IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_LOCAL_WRITE));
}

}  // namespace
}  // namespace heddle::test
