// The cards of unequal.toml.
#include "rails/cards.hpp"
#include "rails/shares.hpp"
#include "rails/traffic.hpp"

namespace heddle::test {

TEST_CASE("rails are paired by proof, a slow one gets less, and a card may die for good") {
  // Short retries end the first handshake's wrong pairs, which would otherwise take 2.5 s each.
  run_pair(on_cards("3").set("verbs.ack_timeout", "14").set("verbs.retries", "3"), [](BondSide& side) {
    side.open_lanes(3);
    for (const RailInfo& rail : side.peer.rails()) CHECK((rail.peer_device.empty() || rail.peer_device == rail.device));
    for (const Way way : {Way::send, Way::put, Way::get}) {
      Shares shares = stream(side, way, 40);
      if (counts(side, way)) CHECK(shares["mlx5_2/1"] * 3 < std::min(shares["mlx5_0/1"], shares["mlx5_1/1"]));
    }
    MixedTraffic traffic(side, 3);
    if (side.is_dialler()) {
      traffic.await_headway();
      set_fault(card_of(side.peer.rails().front()), "fatal");
      side.until([&] { return side.peer.counters().rail_failures != 0; }, "a failover");
      for (int round = 0; round < 10; ++round) traffic.await_headway();
    }
    traffic.finish();
    CHECK(side.rails() == 2);
    side.close();
  });
}

}  // namespace heddle::test
