// The rails of tcp, between two network namespaces.
#include <unistd.h>

#include "faults/dice.hpp"
#include "faults/link.hpp"
#include "rails/shares.hpp"
#include "rails/traffic.hpp"
#include "support/processes.hpp"

namespace heddle::test {
namespace {

/// The link, whose wire is left for the control socket, and the rails r1 and r2 beside it.
struct Links : Link {
  /// With `is_crossed`, r1 at each end leads to r2 at the other, and all are on one subnet.
  explicit Links(bool is_crossed = false) {
    for (const int rail : {1, 2}) {
      run_at(0, "ip link add name r" + std::to_string(rail) + " type veth peer name r" +
                    std::to_string(is_crossed ? 3 - rail : rail) + " netns " + std::to_string(::getpid()));
    }
    for (const int end : {0, 1}) {
      for (const int rail : {1, 2}) {
        const std::string name = "r" + std::to_string(rail);
        const std::string address = is_crossed ? "10.1.0." + std::to_string(2 * end + rail) : host(rail, end);
        run_at(end, ("ip address add " + address).append("/24 dev ").append(name));
        run_at(end, "ip link set up dev " + name);
      }
    }
  }

  static std::string host(int rail, int end) { return "10." + std::to_string(rail) + ".0." + std::to_string(end + 1); }

  /// Its packets vanish, with no word to either side.
  void silence(int rail) const {
    for (const int end : {0, 1}) {
      run_at(end, "nft 'table inet cut { chain in { type filter hook input priority 0; iifname r" +
                      std::to_string(rail) + " drop; }; }'");
    }
  }

  [[nodiscard]] PairOptions pair(Settings settings, const std::string& listener = host(1, 0)) const {
    settings.set("provider", "tcp").set("security.open", "true").set("tcp.interfaces", "r1, r2");
    return {{settings, settings}, listener, [this](int number) { enter(number); }};
  }
};

/// The control socket's own rail is one of them.
void check_failovers(const Settings& settings, std::size_t count) {
  const Links links;
  run_pair(links.pair(Settings(settings).set("rails.silence", "25ms")), [&](BondSide& side) {
    MixedTraffic traffic(side, 1);
    for (std::size_t round = 0; side.is_dialler() && round < count; ++round) {
      const int rail = 1 + static_cast<int>(round % 2);
      const std::string name = "r" + std::to_string(rail);
      const bool is_silent = round % 4 < 2;
      side.until([&] { return side.rails() == 2; }, "both rails");
      traffic.await_headway();
      const std::uint64_t before = side.peer.counters().rail_failures;
      is_silent ? links.silence(rail) : links.run_at(0, "ip link set dev " + name + " down");
      side.until([&] { return side.peer.counters().rail_failures > before; }, "a failover");
      traffic.await_headway();
      is_silent ? links.mend() : links.run_at(0, "ip link set dev " + name + " up");
    }
    traffic.finish();
    CHECK(side.peer.counters().rail_failures >= count);
    CHECK(side.log == Mentions{"carries on without it"});
    side.close();
  });
}

}  // namespace

TEST_CASE("tcp survives the loss of either rail, and uses it again") { check_failovers(Settings(), sized(200, 8)); }

TEST_CASE("tcp's rails are encrypted if the connection is") {
  check_failovers(Settings().set("security.secret", "the secret of this test"), 2);
}

TEST_CASE("tcp spreads sends, puts and gets over its rails, rather than over a control socket that is not one") {
  for (const bool is_crossed : {false, true}) {
    CAPTURE(is_crossed);
    const Links links(is_crossed);
    run_pair(links.pair(Settings(), Link::addresses[0]), [&](BondSide& side) {
      side.open_lanes(3);
      CHECK(side.rails() == 2);
      for (const RailInfo& rail : side.peer.rails()) {
        if (rail.device == "r1") CHECK(rail.peer_device == (is_crossed ? "r2" : "r1"));
      }
      for (const Way way : {Way::send, Way::put, Way::get}) {
        Shares shares = stream(side, way, 30);
        // A first slice may go before the other lanes have had their keys.
        if (counts(side, way)) CHECK(shares[Link::addresses.at(side.number)] < std::min(shares["r1"], shares["r2"]));
      }
      side.close();
    });
  }
}

TEST_CASE("a slow link of tcp gets less") {
  const Links links;
  for (const int end : {0, 1}) links.run_at(end, "tc qdisc add dev r2 root tbf rate 80mbit burst 64k latency 100ms");
  run_pair(links.pair(Settings()), [](BondSide& side) {
    side.open_lanes(2);
    for (const Way way : {Way::send, Way::put}) {
      Shares shares = stream(side, way, 60);
      if (counts(side, way)) CHECK(shares["r2"] * 2 < shares["r1"]);
    }
    side.close();
  });
}

TEST_CASE("tcp has one rail unless both sides name theirs, and says which name is wrong") {
  const Links links;
  PairOptions options = links.pair(Settings());
  SUBCASE("the listener names none") { options.settings[0].set("tcp.interfaces", ""); }
  SUBCASE("the dialler names one that it lacks") { options.settings[1].set("tcp.interfaces", "r1,r9"); }
  run_pair(options, [&](BondSide& side) {
    stream(side, Way::send, 4);
    CHECK(side.rails() == 1);
    if (side.context.settings().get("tcp.interfaces") == "r1,r9")
      CHECK(side.log == Mentions{"tcp.interfaces names r9"});
    side.close();
  });
}

TEST_CASE("a peer that dies is lost at once, however many rails tcp has") {
  const Links links;
  run_pair(links.pair(Settings()), [](BondSide& side) {
    side.open_lanes(2);
    if (!side.is_dialler()) die();
    CHECK(side.peer.closed().wait() == Code::peer_lost);
    CHECK(side.peer.counters().rail_failures == 0);
  });
}

}  // namespace heddle::test
