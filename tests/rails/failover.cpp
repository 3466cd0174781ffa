// Four equal cards that fail.
#include "faults/dice.hpp"
#include "rails/cards.hpp"
#include "rails/traffic.hpp"
#include "support/buffer.hpp"
#include "support/processes.hpp"

namespace heddle::test {
namespace {

using namespace std::chrono_literals;

/// Each fault lasts until a lane has been lost, or else only for a moment, which the lane may survive.
void fail_and_restore(BondSide& side, MixedTraffic& traffic, Dice& dice) {
  constexpr std::array faults{"port_down", "port_down", "lose_packets", "lose_acks", "delay_packets"};
  std::vector<RailInfo> rails = side.peer.rails();
  std::erase_if(rails, [](const RailInfo& rail) { return rail.lanes == 0; });
  const std::uint64_t before = side.peer.counters().rail_failures;
  std::vector victims{rails.empty() ? card(0) : card_of(rails.at(dice.below(rails.size())))};
  if (dice.one_in(4)) victims.push_back(card(dice.below(4)));
  for (const std::string& victim : victims) {
    set_fault(victim, faults.at(dice.below(faults.size())));
    for (std::uint64_t turns = dice.below(50); turns != 0; --turns) side.worker.progress();
  }
  if (!rails.empty() && !dice.one_in(10))
    side.until([&] { return side.peer.counters().rail_failures > before; }, "a failover");
  if (dice.one_in(8)) traffic.await_headway();
  for (const std::string& victim : victims) set_fault(victim, "restore");
}

}  // namespace

TEST_CASE_FIXTURE(Cards, "rails fail and come back under mixed traffic, and nothing is lost, repeated or late") {
  const char* const given = std::getenv("HEDDLE_TEST_SEED");
  const std::uint64_t seed = given ? std::stoull(given) : 1;
  std::uint64_t count = sized(1000, 100);
  bool on_gpu = false;
  Settings settings = quick(on_cards("4"));
  SUBCASE("on four rails, by the mlx5 path") {}
  SUBCASE("on two of the four, by the generic path") { settings.set("rails.count", "2").set("verbs.path", "generic"); }
  SUBCASE("with buffers on a GPU") {
    on_gpu = true;
    count /= 4;
  }
  run_pair(settings, [&](BondSide& side) {
    std::optional<OnDevice> on_device;
    if (on_gpu) on_device.emplace(side.context);
    MixedTraffic traffic(side, seed);
    Dice dice(seed, 99);
    for (std::uint64_t round = 0; side.is_dialler() && round < 3 * count; ++round) {
      if (round >= count && side.peer.counters().rail_failures >= count) break;
      fail_and_restore(side, traffic, dice);
    }
    if (side.is_dialler()) {
      const std::size_t wanted = std::stoul(side.context.settings().get("rails.count"));
      side.until([&] { return side.rails() >= wanted; }, "the rails to come back");
      traffic.await_headway();
      MESSAGE(side.peer.counters().rail_failures, " lanes and ", traffic.lost_atomics, " atomics were lost");
    }
    traffic.finish();
    if (side.is_dialler()) CHECK(side.peer.counters().rail_failures >= count);
    side.close();
  });
}

TEST_CASE_FIXTURE(Cards, "a connection that has only short messages outlives its first rail") {
  for (const char* fault : {"port_down", "lose_packets"}) {
    for (const int sender : {0, 1}) {
      CAPTURE(fault);
      CAPTURE(sender);
      run_pair(quick(on_cards("4")).set("verbs.ack_timeout", "22"), [&](BondSide& side) {
        // A card that cannot even reach itself takes seconds to fail its self-test, so all are opened first.
        side.open_lanes(4);
        side.close();
        side.meet();
        side.connect();
        CHECK(side.lanes() == 1);
        side.meet();
        if (side.is_dialler()) set_fault(card_of(side.peer.rails().front()), fault);
        side.meet();
        Buffer message = side.number == sender ? Buffer(100, 5) : Buffer(100);
        CHECK((side.number == sender ? side.peer.send(1, message.bytes()).wait()
                                     : side.peer.recv(1, message.bytes()).wait()) == Code::ok);
        CHECK(message.fault(5) == "");
        side.close();
        CHECK(side.peer.rails().front().failures == 1);
      });
      const Cards restored;
    }
  }
}

TEST_CASE_FIXTURE(Cards, "no rail is dropped while none answers, or the peer is merely busy") {
  run_pair(on_cards().set("rails.silence", "50ms").set("verbs.ack_timeout", "16"), [](BondSide& side) {
    side.open_lanes(2);
    const auto set_all = [](const char* fault) {
      for (const std::uint64_t number : {0, 1, 2, 3}) set_fault(card(number), fault);
    };
    Buffer message(100, 5);
    if (side.is_dialler()) {
      set_all("lose_packets");
      CHECK(side.peer.send(1, message.bytes()).wait() == Code::ok);
      side.worker.timer(200ms).wait();
      CHECK(side.peer.counters().rail_failures == 0);
      side.meet();
      set_all("restore");
      side.worker.timer(600ms).wait();
      CHECK(side.peer.counters().rail_failures == 0);
      side.meet();
    } else {
      side.meet();
      side.meet(true);
      CHECK(side.peer.recv(1, message.bytes()).wait() == Code::ok);
    }
    side.close();
  });
}

TEST_CASE_FIXTURE(Cards, "a connection that loses every rail ends with the cause") {
  run_pair(quick(on_cards()).set("verbs.ack_timeout", "10"), [](BondSide& side) {
    side.open_lanes(2);
    if (side.is_dialler()) {
      for (const std::uint64_t number : {0, 1, 2, 3}) set_fault(card(number), "port_down");
    }
    const Status end = side.peer.closed().wait();
    CHECK(end != Code::ok);
    CHECK(end == Mentions{"No other rail works"});
  });
}

TEST_CASE_FIXTURE(Cards, "an access that was refused is not tried on another rail") {
  for (const std::size_t size : {8, 1'000'000}) {
    CAPTURE(size);
    run_pair(on_cards(), [&](BondSide& side) {
      side.open_lanes(2);
      Buffer memory = side.is_dialler() ? Buffer(size, 1) : Buffer(size);
      Region region = side.worker.expose(memory.bytes(), Access::write);
      Key::Serialized bytes = region.key_for(side.peer).serialize();
      REQUIRE((side.is_dialler() ? side.peer.recv(1, bytes).wait() : side.peer.send(1, bytes).wait()) == Code::ok);
      side.meet();
      side.meet(true);  // so that the holder does not hear of the region's end
      if (side.is_dialler()) {
        side.meet(true);
        side.peer.put(memory.bytes(), Key::parse(bytes)).detach();
        side.peer.flush().wait();
        CHECK(side.peer.closed().wait() == Code::access_denied);
      } else {
        region = {};
        side.meet(true);
        CHECK(side.peer.closed().wait() != Code::ok);
        CHECK(memory.is_blank());
      }
      CHECK(side.peer.counters().rail_failures == 0);
    });
  }
}

TEST_CASE_FIXTURE(Cards, "a worker can be destroyed in the middle of a failover") {
  for (const int turns : {0, 30, 300, 3000}) {
    run_pair(quick(on_cards()), [&](BondSide& side) {
      side.open_lanes(2);
      MixedTraffic traffic(side, turns);
      if (!side.is_dialler()) {
        CHECK(side.peer.closed().wait() != Code::ok);
        return;
      }
      traffic.await_headway();
      set_fault(card_of(side.peer.rails().front()), "port_down");
      for (int turn = 0; turn < turns; ++turn) side.worker.progress();
      side.peer.abort();
    });
    const Cards restored;
  }
}

TEST_CASE_FIXTURE(Cards,
                  "a region with two holders keeps its atomics on one card, and they fail while it is out of reach") {
  run_pair(quick(on_cards("4")), [](BondSide& side) {
    Endpoint other = side.peer;
    side.open_lanes(4);
    side.connect();
    std::array<std::uint64_t, 2> words{0, 7};
    Region region =
        side.worker.expose(std::as_writable_bytes(std::span(words)), Access::read_write, {.device_atomics = true});
    CHECK(region.key_for(side.peer).has_device_atomics());
    Key::Serialized bytes = region.key_for(other).serialize();
    REQUIRE((side.is_dialler() ? other.recv(1, bytes).wait() : other.send(1, bytes).wait()) == Code::ok);
    if (side.is_dialler()) {
      const Key key = Key::parse(bytes);
      CHECK(other.fetch_add(key, 0, 1).get() == 0);
    }
    side.meet();
    const std::string home = card_of(other.rails().front());
    if (!side.is_dialler()) set_fault(home, "port_down");
    side.until([&] { return other.rails().front().failures != 0; }, "a failover");
    if (side.is_dialler()) {
      CHECK(other.fetch_add(Key::parse(bytes), 0, 1).wait() == Mentions{"it was not carried out"});
      CHECK(other.flush().wait() == Code::ok);
    }
    side.meet();
    if (!side.is_dialler()) set_fault(home, "restore");
    side.peer = other;
    side.open_lanes(4);
    if (side.is_dialler()) CHECK(other.fetch_add(Key::parse(bytes), 0, 1).get() == 1);
    // The main lane is now on another card.
    bytes = region.key_for(other, 8, 8).serialize();
    REQUIRE((side.is_dialler() ? other.recv(1, bytes).wait() : other.send(1, bytes).wait()) == Code::ok);
    if (side.is_dialler()) CHECK(other.fetch_add(Key::parse(bytes), 0, 1).get() == 7);
    side.close();
  });
}

}  // namespace heddle::test
