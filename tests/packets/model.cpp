// Where the software NIC is as awkward as the mlx5 driver, seen through plain verbs. Heddle's tests count on these.
#include <infiniband/verbs.h>

#include <cerrno>

#include "rig.hpp"
#include "softnic/rig.hpp"

namespace heddle::test {
namespace {

struct RawPair {
  RawPair() {
    ibv_qp_init_attr shape{.send_cq = device.cq.get(),
                           .recv_cq = device.cq.get(),
                           .cap = {.max_recv_wr = 4, .max_recv_sge = 1},
                           .qp_type = IBV_QPT_RAW_PACKET};
    pair.reset(ibv_create_qp(device.pd.get(), &shape));
    REQUIRE(pair);
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR}) {
      ibv_qp_attr change{.qp_state = state, .port_num = 1};
      REQUIRE(ibv_modify_qp(pair.get(), &change, IBV_QP_STATE | (state == IBV_QPS_INIT ? IBV_QP_PORT : 0)) == 0);
    }
    device.post_receive(pair, device.piece(0, 2000));
  }

  [[nodiscard]] rig::Owned<ibv_flow, ibv_destroy_flow> match_first_octet(std::uint8_t value, std::uint8_t mask) const {
    struct {
      ibv_flow_attr attribute;
      ibv_flow_spec_eth spec;
    } flow{{.size = sizeof flow, .num_of_specs = 1, .port = 1},
           {.type = IBV_FLOW_SPEC_ETH,
            .size = sizeof flow.spec,
            .val = {.dst_mac = {value}},
            .mask = {.dst_mac = {mask}}}};
    return rig::Owned<ibv_flow, ibv_destroy_flow>(ibv_create_flow(pair.get(), &flow.attribute));
  }

  rig::Device device{{.name = "beta"}};
  rig::Qp pair;
};

}  // namespace

TEST_CASE("the software NIC ranks a multicast rule last, whatever its priority") {
  const RawPair raw;
  const auto flow = raw.match_first_octet(1, 1);
  REQUIRE(flow);
  Queue sender("alpha");
  Queue rival("beta");
  Rule rule = rival.steer("any priority 15");
  Octets frame = plain_frame(0);
  frame[0] = 1;
  send_all(sender, {frame});
  CHECK(receive_exactly(rival, 1).front() == frame);

  rule = {};
  frame.resize(120);
  send_all(sender, {frame});
  CHECK(raw.device.completion().byte_len == 120);
}

TEST_CASE("the software NIC refuses a value outside its mask, and keeps a queue pair that has a rule") {
  const RawPair raw;
  CHECK((!raw.match_first_octet(3, 2) && errno == EINVAL));
  const auto flow = raw.match_first_octet(2, 2);
  REQUIRE(flow);
  CHECK(ibv_destroy_qp(raw.pair.get()) == EBUSY);
}

}  // namespace heddle::test
