// Which card, port and GID each connection takes, and with which options. The devices are those of subnets.toml,
// fabrics.toml and placement.toml.
#include <algorithm>
#include <cstdlib>
#include <set>
#include <thread>

#include "host.hpp"

namespace heddle::test {
namespace {

using Names = std::vector<std::string>;

const Overrides few_retries{{"verbs.ack_timeout", "10"}};
const std::string any_device;

std::string detail_of(const Endpoint& endpoint, const std::string& name) {
  const std::vector<Detail>& details = endpoint.info().details;
  const auto found = std::ranges::find(details, name, &Detail::name);
  return found == details.end() ? "" : found->value;
}

std::size_t occurrences(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

Pair dial_at(Host& client, Host& server, const std::string& address) {
  server.listener = server.worker.listen(address + ":0");
  return Pair::connected(client, server);
}

/// Has the client's device finish 100 WQEs, unless its connection breaks first.
void keep_busy(Pair& pair) {
  Buffer word(8);
  Region region = pair.server.worker.expose(word.bytes(), Access::read);
  const Key key = region.key_for(pair.to);
  Buffer copy(8);
  for (int i = 0; i < 100; ++i) {
    auto got = pair.from.get(copy.bytes(), key);
    if (!pair.finish(got).ok()) return;
  }
}

TEST_SUITE("host-subnets") {
  TEST_CASE("each client of one worker gets the card and the GID that it dialled") {
    Host server(any_device, "auto");
    Host left("left", "generic");
    Host right("right", "generic");
    for (const auto& [client, address, card] : {std::tuple{&left, "127.0.1.1", "left"},
                                                {&right, "127.0.2.1", "right"},
                                                {&left, "127.0.1.2", "twin"},
                                                {&left, "127.0.1.3", "twin"},
                                                {&right, "127.0.2.1", "right"}}) {
      Pair pair = dial_at(*client, server, address);
      CHECK(pair.to.info().device == card);
      CHECK(detail_of(pair.to, "gid") == address);
      pair.check_messages();
    }
    CHECK(occurrences(server.log, "verbs: opened") == 3);
    CHECK(occurrences(server.log, "declined") == 0);
  }

  TEST_CASE("a client that dials over another network gets the card on its own subnet at once") {
    Host right("right", "generic");
    for (int worker = 0; worker < 4; ++worker) {
      Host server(any_device, "generic");
      CHECK(Pair::connected(right, server).to.info().device == "right");
      CHECK(occurrences(server.log, "verbs: opened") == 1);
    }
  }

  TEST_CASE("after a port is renumbered, new connections use its new GID, or say that it has none") {
    Host moved("renumbered", "auto");
    Host other("left", "generic");
    Pair before = Pair::connected(moved, other);
    CHECK(detail_of(before.from, "gid") == "192.0.2.1");
    keep_busy(before);
    Pair after = Pair::connected(moved, other);
    CHECK(detail_of(after.from, "gid") == "192.0.2.9");
    CHECK(detail_of(after.from, "gid_index") == "3");
    CHECK(detail_of(Pair::connected(other, moved).to, "gid") == "192.0.2.9");
    after.check_messages();
    keep_busy(after);
    CHECK(Pair(moved, other).dial() == Mentions{"renumbered port 1 can no longer be used: it has no GID"});
  }

  TEST_CASE("the traffic class is the setting's, else the host's, else 106 where packets have an IP header") {
    const auto class_on = [](const std::string& device, const Overrides& settings) {
      std::set<int> classes;
      Spy spy;
      spy.on_modify = [&](const ibv_qp_attr& attributes) {
        if (attributes.qp_state == IBV_QPS_RTR) classes.insert(attributes.ah_attr.grh.traffic_class);
      };
      Host host(device, "generic", settings);
      const std::string shown = detail_of(Pair::connected(host, host).from, "traffic_class");
      CHECK(classes == std::set{std::stoi(shown)});
      return std::stoi(shown);
    };
    CHECK(class_on("left", {}) == 106);
    CHECK(class_on("right", {}) == 162);
    CHECK(class_on("right", {{"verbs.traffic_class", "0"}}) == 0);
    CHECK(class_on("left", {{"verbs.gid_index", "1"}}) == 0);
  }

  TEST_CASE("both sides use the ECE options that both offer, and none if their offers differ") {
    using Options = std::vector<std::uint32_t>;
    const auto options_between = [](const std::string& near, const std::string& far, const Overrides& settings = {}) {
      Options accepted;
      Host client(near, "generic", settings);
      Host server(far, "generic");
      Pair::connected(client, server);  // opens them, and their self-tests make connections too
      Spy spy;
      spy.on_ece = [&](std::uint32_t options) { accepted.push_back(options); };
      Pair pair = Pair::connected(client, server);
      pair.check_messages();
      CHECK(detail_of(pair.from, "ece") == (accepted.empty() ? "" : "0x10000003"));
      return accepted;
    };
    CHECK(options_between("left", "left") == Options{0x1000'0003, 0x1000'0003});
    CHECK(options_between("left", "twin").empty());
    CHECK(options_between("right", "right").empty());
    CHECK(options_between("left", "left", {{"verbs.ece", "false"}}).empty());
  }
}

// On the devices of softroce.sh.
TEST_CASE("the kernel's event brings a running worker its port's new address" * doctest::test_suite("host-links")) {
  const auto change = [](const std::string& verb) {
    REQUIRE(std::system(("ip address " + verb + " 198.51.100.7/24 dev narrow0").c_str()) == 0);
  };
  Host client("wide", "generic");
  Host server("narrow", "generic");
  CHECK(detail_of(Pair::connected(client, server).to, "gid") == "198.51.100.2");
  change("add");
  // The kernel fills the GID's slot a moment later.
  drive({&server}, [&] { return detail_of(dial_at(client, server, "198.51.100.7").to, "gid") == "198.51.100.7"; });
  Pair::connected(client, server).check_messages();
  change("del");
}

TEST_SUITE("host-fabrics") {
  TEST_CASE("a path that fails its first read gives way to the next route, on either side") {
    for (const std::string& path : paths()) {
      INFO(path);
      const NoLeaks no_leaks;
      Host roaming(any_device, path, few_retries);
      Host fixed("slow", path, few_retries);
      Pair dialled = Pair::connected(roaming, fixed);
      CHECK(dialled.from.info().device == "slow");
      CHECK(roaming.log == Mentions{"from slow/1, after a better route had failed"});
      dialled.check_messages();
      Pair accepted = Pair::connected(fixed, roaming);
      CHECK(accepted.to.info().device == "slow");
      accepted.check_messages();
    }
  }

  TEST_CASE("a listener takes its port on the dialler's InfiniBand subnet at once") {
    Host client("apart", "generic");
    Host server(any_device, "generic");
    CHECK(Pair::connected(client, server).to.info().device == "apart");
    CHECK(occurrences(server.log, "verbs: opened") == 1);
  }

  TEST_CASE("a dialler opens no further port of a kind that the listener lacks") {
    Host client(any_device, "generic");
    Host server("roce", "generic");
    CHECK(Pair::connected(client, server).from.info().device == "roce");
    CHECK(occurrences(client.log, "verbs: opened") == 2);

    Host lonely(any_device, "generic");
    Host without("roce", "generic", {{"provider", "tcp"}});
    CHECK(Pair(lonely, without).dial() == Mentions{"not on offer"});
    CHECK(occurrences(lonely.log, "verbs: opened") == 1);
  }

  TEST_CASE("with no route that works, the next provider is taken") {
    const Overrides settings{{"provider", "verbs,tcp"}, {"verbs.ack_timeout", "10"}};
    Host client("fast_a", "auto", settings);
    Host server("slow", "auto", settings);
    CHECK(Pair::connected(client, server).from.info().provider == "tcp");
  }

  TEST_CASE("a silent path fails the connect by name, without waiting for the device's retries") {
    Host server("fast_a", "generic");
    Host patient("slow", "auto", {{"verbs.ack_timeout", "31"}});
    server.listener = server.worker.listen("127.0.0.1:0");
    std::jthread serving([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) server.worker.wait_for(std::chrono::milliseconds(10));
    });
    const Status silent = patient.worker.connect(server.listener->address()).wait();  // asleep, so the alarm must ring
    serving = {};
    CHECK(silent == Code::peer_lost);
    for (const char* part : {"failed its first read", "within 2500 ms", "device slow port 1", "peer LID 1,"}) {
      CHECK(silent == Mentions{part});
    }
    Host apart("apart", "generic", few_retries);
    CHECK(Pair(apart, server).dial() == Mentions{"on different InfiniBand subnets"});
  }

  TEST_CASE("workers spread over equal cards, and each keeps its own") {
    Host server("fast_a", "generic");
    Pair::connected(server, server);  // so that it has had its turn
    Names taken;
    for (int worker = 0; worker < 2; ++worker) {
      Host client(any_device, "generic");
      taken.push_back(Pair::connected(client, server).from.info().device);
      CHECK(Pair::connected(server, client).to.info().device == taken.back());
      CHECK(dial_at(server, client, "127.0.0.2").to.info().device == taken.back());
    }
    std::ranges::sort(taken);
    CHECK(taken == Names{"fast_a", "fast_b"});
  }

  TEST_CASE("new connections use a port's new LID and partition key") {
    Host server("fast_a", "generic", few_retries);
    Host new_lid("new_lid", "auto", few_retries);
    Pair first = Pair::connected(new_lid, server);
    keep_busy(first);
    Pair::connected(new_lid, server).check_messages();
    CHECK(server.log == Mentions{"to LID 77,"});

    Host new_pkey("new_pkey", "auto");
    Pair second = Pair::connected(new_pkey, server);
    keep_busy(second);
    CHECK(Pair(new_pkey, server).dial() == Mentions{"and the peer 0x8001"});
  }

  TEST_CASE("exhausted retries are a lost peer, even if the driver first calls them an access error") {
    for (const std::string& path : paths()) {
      Node node(path, {{"verbs.device", "announcing"}, {"verbs.ack_timeout", "10"}});
      CHECK(send_to_lost_peer(node).cause == HEDDLE_CAUSE_PEER_LOST);
    }
  }
}

TEST_SUITE("host-placement") {
  TEST_CASE("routes go by rate, NUMA distance and PCI path, and among equals a card comes before a second port") {
    const Node node("generic");
    const auto first = [](Names names, std::size_t count) { return names.resize(count), names; };
    const Names from_node_0 = node.routes(0, 0);
    REQUIRE(from_node_0.size() == 6);  // without the SMI device
    CHECK(Names(from_node_0.begin() + 3, from_node_0.end()) == Names{"switched/1", "other_socket/1", "slow/1"});
    CHECK(first(node.routes(1, 0), 1) == Names{"other_socket/1"});

    std::multiset<std::string> taken;
    for (std::uint32_t turn = 0; turn < 4; ++turn) {
      const Names best = first(node.routes(0, turn), 2);
      CHECK(std::ranges::count(best, "single/1") == 1);
      taken.insert(best.front());
    }
    CHECK(taken == std::multiset<std::string>{"dual_0/1", "dual_1/1", "single/1", "single/1"});
    CHECK(std::string(Node("auto", {{"verbs.device", "smi0"}}).error.value().message) == Mentions{"an SMI device"});
  }

  TEST_CASE("the workers on a card have different completion vectors") {
    std::set<int> vectors;
    Spy spy;
    spy.on_create_cq = [&](int vector) { vectors.insert(vector); };
    std::list<Node> nodes;
    for (int i = 0; i < 4; ++i)
      REQUIRE_FALSE(nodes.emplace_back("generic", Overrides{{"verbs.device", "single"}}).error);
    CHECK(vectors.size() == 4);
  }
}

}  // namespace
}  // namespace heddle::test
