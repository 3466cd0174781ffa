// Two rails on the kernel's RDMA stack. It runs in the Soft-RoCE guest, once its rails have been added.
#include <cstdlib>

#include "rails/shares.hpp"
#include "rails/traffic.hpp"

namespace heddle::test {
namespace {

void set_rail(const std::string& what, char rail) {
  // NOLINTNEXTLINE(cert-env33-c, concurrency-mt-unsafe)
  REQUIRE(std::system(("\"$SOFTROCE_RAILS\" " + what + " " + rail).c_str()) == 0);
}

}  // namespace

TEST_CASE("two Soft-RoCE devices stripe, and either may fail and come back") {
  const auto with_gid = [](const char* index) {
    return Settings().set("provider", "verbs").set("verbs.gid_index", index);
  };
  run_pair({.settings = {with_gid("3"), with_gid("2")}}, [](BondSide& side) {
    side.open_lanes(2);
    for (const Way way : {Way::send, Way::put, Way::get}) {
      const Shares shares = stream(side, way, 4, 600'001);
      CHECK(shares.size() == 2);
      for (const auto& [device, bytes] : shares) CHECK((bytes != 0) == counts(side, way));
    }
    MixedTraffic traffic(side, 5);
    for (const std::size_t place : {0, 1}) {
      if (!side.is_dialler()) break;
      const std::string device = side.peer.rails().at(place).device;
      const char rail = device.at(device.find('/') - 1);
      const std::uint64_t before = side.peer.counters().rail_failures;
      set_rail(place == 0 ? "down" : "drop", rail);
      side.until([&] { return side.peer.counters().rail_failures > before; }, "a failover");
      traffic.await_headway();
      set_rail("restore", rail);
      side.until([&] { return side.rails() == 2; }, "the rail to come back");
    }
    traffic.finish();
    side.close();
  });
}

}  // namespace heddle::test
