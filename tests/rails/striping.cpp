// When lanes open, and how bytes divide over four equal cards.
#include "rails/cards.hpp"
#include "rails/shares.hpp"
#include "rails/traffic.hpp"

namespace heddle::test {

TEST_CASE_FIXTURE(Cards, "an idle peer has one lane, and the first large transfer opens a second rail") {
  run_pair(on_cards(), [](BondSide& side) {
    stream(side, Way::put, 20, 100'000);
    CHECK(side.lanes() == 1);
    side.open_lanes(2);
    stream(side, Way::get, 8);
    CHECK(side.rails() == 2);
    CHECK(side.lanes() == 2);
    side.close();
    CHECK(side.log == "");
  });
}

TEST_CASE_FIXTURE(Cards, "bytes divide within a tenth over four equal rails") {
  run_pair(on_cards("4"), [](BondSide& side) {
    side.open_lanes(4);
    for (const Way way : {Way::send, Way::put, Way::get}) {
      constexpr std::size_t count = 100;
      constexpr std::size_t size = 1'000'003;
      std::array<std::uint64_t, 4> carried{};
      for (const std::size_t number : {0, 1, 2, 3}) carried.at(number) = bytes_carried(card(number));
      side.meet();
      const Shares shares = stream(side, way, count, size);
      const auto even = doctest::Approx(count * size / 4.0).epsilon(0.09);
      CHECK(shares.size() == 4);
      for (const auto& [device, bytes] : shares) {
        if (counts(side, way)) CHECK(static_cast<double>(bytes) == even);
      }
      // Each card is at one end of two lanes.
      for (const std::size_t number : {0, 1, 2, 3})
        CHECK(static_cast<double>(bytes_carried(card(number)) - carried.at(number)) / 2 == even);
      side.meet();
    }
    side.close();
  });
}

TEST_CASE_FIXTURE(Cards, "keys serve every rail while their owner makes no progress") {
  run_pair(on_cards(), [](BondSide& side) {
    Buffer memory(2'000'000, 3);
    Region early = side.worker.expose(memory.bytes(), Access::read_write);
    Region late = side.worker.expose(memory.bytes(), Access::read_write);
    std::array<Key::Serialized, 2> keys{early.key_for(side.peer).serialize()};
    side.open_lanes(2);
    keys[1] = late.key_for(side.peer).serialize();
    if (!side.is_dialler()) {
      REQUIRE(side.peer.send(1, std::as_bytes(std::span(keys))).wait() == Code::ok);
      side.meet(true);
    } else {
      REQUIRE(side.peer.recv(1, std::as_writable_bytes(std::span(keys))).wait() == Code::ok);
      for (const Key::Serialized& bytes : keys) {
        const std::vector<RailInfo> before = side.peer.rails();
        Buffer copy(memory.bytes().size());
        for (int round = 0; round < 4; ++round) {
          CHECK(side.peer.get(copy.bytes(), Key::parse(bytes)).wait() == Code::ok);
          CHECK(side.peer.put(copy.bytes(), Key::parse(bytes)).wait() == Code::ok);
        }
        CHECK(copy.fault(3) == "");
        for (const std::size_t rail : {0, 1})
          CHECK(side.peer.rails().at(rail).striped_bytes > before.at(rail).striped_bytes);
      }
      side.meet();
    }
    side.close();
  });
}

TEST_CASE_FIXTURE(Cards, "a bond's notes do not fill the receive queue of a peer that makes no progress") {
  using namespace std::chrono_literals;
  const Settings settings = quick(on_cards()).set("verbs.receive_queue", "64").set("verbs.receive_slots", "4");
  run_pair(settings, [](BondSide& side) {
    Buffer memory(200'000, 1);
    Region region = side.worker.expose(memory.bytes(), Access::read);
    std::vector<std::pair<Endpoint, Key::Serialized>> peers;
    side.open_lanes(2);
    for (int count = 0; count < 80; ++count) {
      if (count != 0) side.connect();
      Key::Serialized bytes = region.key_for(side.peer).serialize();
      REQUIRE((side.is_dialler() ? side.peer.recv(1, bytes).wait() : side.peer.send(1, bytes).wait()) == Code::ok);
      peers.emplace_back(side.peer, bytes);
    }
    side.meet();
    if (side.is_dialler()) {
      side.worker.timer(50ms).wait();
      std::vector<Region> many;
      for (int count = 0; count < 100; ++count) {
        many.push_back(side.worker.expose(memory.bytes(), Access::read));
        (void)many.back().key_for(peers.front().first);
      }
      for (int round = 0; round < 3; ++round) {
        for (auto& [peer, bytes] : peers)
          REQUIRE(peer.get(memory.bytes(), Key::parse(bytes), {.timeout = 20s}).wait() == Code::ok);
        side.worker.timer(20ms).wait();
      }
    }
    side.meet(true);
  });
}

TEST_CASE_FIXTURE(Cards, "with one rail at either side there is no bond") {
  for (const int single : {0, 1}) {
    PairOptions options{.settings = {on_cards(), on_cards()}};
    single == 0 ? options.settings[0].set("rails.count", "1") : options.settings[1].set("verbs.device", "mlx5_2");
    run_pair(options, [](BondSide& side) {
      stream(side, Way::send, 8);
      stream(side, Way::put, 8);
      CHECK(side.rails() == 1);
      CHECK(side.peer.rails().at(0).striped_bytes == 0);
      side.close();
    });
  }
}

TEST_CASE_FIXTURE(Cards, "a fast port has several lanes, as many as both sides ask for") {
  const Settings settings = on_cards("1");
  run_pair({.settings = {Settings(settings).set("verbs.lanes", "3"), Settings(settings).set("verbs.lanes", "4")}},
           [](BondSide& side) {
             side.open_lanes(3);
             MixedTraffic traffic(side, 2);
             for (int round = 0; round < 20; ++round) traffic.await_headway();
             traffic.finish();
             CHECK(side.rails() == 1);
             CHECK(side.lanes() == 3);
             side.close();
           });
}

}  // namespace heddle::test
