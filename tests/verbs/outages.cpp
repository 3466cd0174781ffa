// A port that goes down, and a device that fails, through the public API.
#include <cstdlib>
#include <future>

#include "host.hpp"

namespace heddle::test {
namespace {

using namespace std::chrono_literals;

/// Waits on another thread for a message that never comes, from a peer that makes no progress and so tells it nothing.
class Sleeper {
 public:
  Sleeper(const std::string& device, const std::string& path, const std::string& peer_device, const Overrides& settings)
      : host_(device, path, settings), peer_(peer_device, "auto"), pair_(Pair::connected(host_, peer_)) {
    outcome_ = std::async(std::launch::async, [this] { return pair_.from.recv(any_tag, {}).wait_for(40s); });
  }

  /// Well before its own time is up.
  Status woken_by() {
    REQUIRE(outcome_.wait_for(20s) == std::future_status::ready);
    return outcome_.get();
  }

 private:
  Host host_;
  Host peer_;
  Pair pair_;
  std::future<Status> outcome_;
};

/// `fault` begins the names of devices in outages.toml.
void check_outage(const std::string& fault, const std::string& words) {
  const Overrides impatient{{"verbs.ack_timeout", "11"}};
  for (const std::string kind : {"mlx5", "generic", "unshared"}) {
    const std::string device = std::string(fault).append("_").append(kind);
    const std::string path = kind == "mlx5" ? kind : "generic";
    const Mentions cause{device + words};
    INFO(device);
    const NoLeaks no_leaks;
    Sleeper sleeper(device, path, "sound", impatient);
    Host server("sound", "auto");
    Host client(device, path, impatient);
    Pair pair = Pair::connected(client, server);
    Traffic traffic(pair);
    traffic.post(100);
    auto closed = pair.from.closed();
    auto told = pair.to.closed();
    CHECK(pair.finish(closed) == Code::provider_error);
    CHECK(pair.finish(told) == cause);
    drive({&client}, [&] { return traffic.has_ended(); });
    const std::vector<Status> failures = traffic.failures();
    CHECK((failures.size() > 100 && failures.size() < 300));  // so it struck in mid-traffic
    for (const Status& failure : failures) REQUIRE(failure == cause);
    CHECK(sleeper.woken_by() == cause);

    CHECK(Pair(client, server).dial() == cause);
    CHECK(Pair(server, client).dial() == cause);
    Host later(device, path);
    const Status refusal = Pair(later, server).dial();
    CHECK(refusal == Mentions{device});
    CHECK(refusal == Mentions{fault == "fatal" ? "has probably failed" : "the link is down"});
    Pair::connected(server, server).check_messages();
  }
}

TEST_SUITE("host-outages") {
  TEST_CASE("a port that goes down ends each operation once, wakes a sleeper and refuses connections, all by name") {
    check_outage("port_down", " port 1 has gone down");
  }

  TEST_CASE("so does a device that fails") { check_outage("fatal", " has failed or was removed"); }
}

// On the devices of softroce.sh.
TEST_CASE("a connection outlives a short outage but not a long one, after which its worker connects again" *
          doctest::test_suite("host-links")) {
  const auto set_link = [](const std::string& state) {
    REQUIRE(std::system(("ip link set narrow0 " + state).c_str()) == 0);
  };
  Host server("wide", "generic");
  Host client("narrow", "generic");
  Pair patient = Pair::connected(client, server);
  Host hasty_client("narrow", "generic", {{"verbs.ack_timeout", "12"}});
  Pair hasty = Pair::connected(hasty_client, server);

  set_link("down");
  client.worker.progress();
  auto closed = hasty.from.closed();
  CHECK(closed.wait_for(30s) == Mentions{"narrow port 1 has gone down"});
  CHECK(hasty.dial() == Mentions{"narrow port 1 has gone down"});
  client.worker.progress();
  set_link("up");

  drive({&client}, [&] { return hasty.dial().ok(); });
  hasty.check_messages();
  patient.check_messages();
}

}  // namespace
}  // namespace heddle::test
