// What the core relies on when it bonds connections. The devices are those of lanes.toml.
#include <set>

#include "rig.hpp"
#include "spy.hpp"
#include "support/softnic_control.hpp"

namespace heddle::test {
namespace {

Overrides on_device(const std::string& device, const std::string& ack_timeout = "24") {
  return {{"verbs.device", device}, {"verbs.ack_timeout", ack_timeout}};
}

TEST_SUITE("host-lanes") {
  TEST_CASE("a fast or bonded port asks for several lanes, unless the setting says otherwise") {
    for (const auto& [device, lanes] :
         std::map<std::string, unsigned>{{"far", 1}, {"ndr", 2}, {"xdr", 3}, {"bond", 2}}) {
      const Node node("generic", on_device(device));
      CHECK(node.lanes() == lanes);
      CHECK((node.capabilities.flags & HEDDLE_CAP_BONDS) != 0);
    }
    CHECK(Node("generic", {{"verbs.device", "far"}, {"verbs.lanes", "4"}}).lanes() == 4);
    CHECK(Node("generic", {{"verbs.device", "xdr"}, {"verbs.lanes", "1"}}).lanes() == 1);
  }

  TEST_CASE("each RoCE v2 connection has a UDP source port of its own, which is the same at both ends") {
    Node node("generic", on_device("bond"));
    Spy spy;
    std::vector<std::uint32_t> labels;
    spy.on_modify = [&](const ibv_qp_attr& attributes) {
      if (attributes.qp_state == IBV_QPS_RTR) labels.push_back(attributes.ah_attr.grh.flow_label);
    };
    std::set<std::uint16_t> ports;
    for (std::size_t count = 0; count < 4; ++count) {
      connect(node, node);
      CHECK(labels.at(2 * count) == labels.at(2 * count + 1));
      ports.insert(ibv_flow_label_to_udp_sport(labels.back()));
    }
    CHECK(ports.size() == 4);
  }

  TEST_CASE("an outage is reported on the port's live connections, and on no other or later one") {
    for (const std::string& path : paths()) {
      INFO(path);
      Node near(path, on_device("near"));
      Node far(path, on_device("far"));
      const Link link = connect(near, far);
      const Link closed = connect(near, far);
      const End& unconnected = near.create();
      set_fault("near", "port_down");
      closed.near.disconnect();
      run_until({&near, &far}, [&] { return link.near.outages == 1 && closed.near.released; });
      set_fault("near", "restore");
      exchange(near, far, link);

      for (const char* fault : {"port_down", "restore"}) set_fault("near", fault);
      const Link later = connect(near, far);
      exchange(near, far, later);
      CHECK(link.near.outages == 2);
      CHECK(link.far.outages + unconnected.outages + later.near.outages == 0);
    }
  }

  TEST_CASE("a fault of the path or the device is not blamed on the peer's conduct") {
    for (const std::string& path : paths()) {
      for (const std::string fault : {"port_down", "lose_packets", "lose_acks", "delay_packets"}) {
        INFO(path, " ", fault);
        Node near(path, on_device("near", "10"));
        Node far(path, on_device("far"));
        const Link link = connect(near, far);
        set_fault("near", fault);
        REQUIRE(link.near.inject(pattern(24, 0)) == HEDDLE_OK);
        run_until({&near}, [&] { return link.near.error.has_value(); });
        set_fault("near", "restore");
        CHECK(link.near.error->cause == (fault == "port_down" ? HEDDLE_CAUSE_OTHER : HEDDLE_CAUSE_PEER_LOST));
      }
    }
  }

  TEST_CASE("a busy connection is released without waiting for its device's answer or for a deadline") {
    for (const std::string& path : paths()) {
      for (const std::string fault : {"port_down", "lose_packets", "lose_acks", "delay_packets", "fatal"}) {
        INFO(path, " ", fault);
        const std::string device = fault == "fatal" ? "doomed_" + path : "near";
        Node near(path, on_device(device));
        Node far(path, on_device("far"));
        const Link link = connect(near, far);
        set_fault(device, fault);
        REQUIRE(link.near.inject(pattern(24, 0)) == HEDDLE_OK);
        REQUIRE(near.table->flush(link.near.connection, &near) == HEDDLE_OK);
        link.near.disconnect();
        run_until({&near}, [&] { return link.near.released; });
        set_fault("near", "restore");
        CHECK(link.near.returned.size() == 1);
        CHECK(near.warnings == "");  // the deadline gives one
      }
    }
  }
}

}  // namespace
}  // namespace heddle::test
