// The devices of hosts/limits.toml do what they say. hosts.sh runs these.
#include <doctest/doctest.h>

#include <array>
#include <cerrno>

#include "direct.hpp"
#include "link.hpp"

using namespace rig;

namespace {

ibv_device_attr_ex limits_of(const Device& device) {
  ibv_device_attr_ex attributes{};
  require(ibv_query_device_ex(device.context.get(), nullptr, &attributes) == 0, "ibv_query_device_ex");
  return attributes;
}

/// Updates `capacity` to what was granted.
Qp make_qp(const Device& device, ibv_qp_cap& capacity, ibv_qp_type type = IBV_QPT_RC) {
  ibv_qp_init_attr attributes{.send_cq = device.cq.get(), .recv_cq = device.cq.get(), .cap = capacity, .qp_type = type};
  Qp qp{ibv_create_qp(device.pd.get(), &attributes)};
  capacity = attributes.cap;
  return qp;
}

int qp_error(const Device& device, ibv_qp_cap capacity) { return make_qp(device, capacity) ? 0 : errno; }

int srq_error(const Device& device, uint32_t segments) {
  ibv_srq_init_attr attributes{.attr = {.max_wr = 4, .max_sge = segments}};
  return Owned<ibv_srq, ibv_destroy_srq>{ibv_create_srq(device.pd.get(), &attributes)} ? 0 : errno;
}

ibv_wc_status write_bytes(const Device& source, const Device& target, uint32_t size) {
  std::vector<uint8_t> bytes(size);
  const Mr local{ibv_reg_mr(source.pd.get(), bytes.data(), size, all_rights)};
  const Mr remote{ibv_reg_mr(target.pd.get(), bytes.data(), size, all_rights)};
  require(local && remote, "ibv_reg_mr");
  const Link link{source, target};
  auto request = source.request(IBV_WR_RDMA_WRITE);
  request.wr.rdma = {reinterpret_cast<uint64_t>(bytes.data()), remote->rkey};
  post(link.from, request, {request.wr.rdma.remote_addr, size, local->lkey});
  return source.completion().status;
}

Qp make_datagram_qp(const Device& device) {
  ibv_qp_cap capacity{4, 4, 1, 1, 0};
  Qp qp = make_qp(device, capacity, IBV_QPT_UD);
  for (const auto& [state, mask] :
       {std::pair<ibv_qp_state, int>{IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
        {IBV_QPS_RTR, 0},
        {IBV_QPS_RTS, IBV_QP_SQ_PSN}}) {
    ibv_qp_attr attributes{.qp_state = state, .port_num = 1};
    require(qp && ibv_modify_qp(qp.get(), &attributes, IBV_QP_STATE | mask) == 0, "starting a UD QP");
  }
  return qp;
}

/// Posts a write on the modest device after `change` has been at it, which libmlx5 would not allow.
ibv_wc_status post_directly(void (*change)(Wqe&)) {
  const Device device{{.name = "modest"}};
  const Link link{device, device};
  DirectQueue queue{device, link.from};
  Wqe wqe = queue.write(1024, device.piece(0, 8));
  change(wqe);
  queue.enqueue(wqe);
  queue.write_record();
  Register{link.from}.ring(wqe);
  return device.completion().status;
}

/// Ends the WQE with `count` copies of its data segment, from segment `first` on.
void repeat_data(Wqe& wqe, size_t first, size_t count) {
  const std::array data{wqe[4], wqe[5]};
  wqe.resize(first * 2);
  for (size_t copy = 0; copy < count; ++copy) wqe.insert(wqe.end(), data.begin(), data.end());
  wqe.resize((wqe.size() + 7) / 8 * 8);
  wqe[0] = htobe64((be64toh(wqe[0]) & ~uint64_t{0xff}) | (first + count));
}

}  // namespace

TEST_SUITE("limits") {
  TEST_CASE("a device without windows claims none, and allocates none") {
    const Device device{{.name = "modest"}};
    CHECK((limits_of(device).orig_attr.device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B) == 0);
    CHECK((Mw{ibv_alloc_mw(device.pd.get(), IBV_MW_TYPE_2)} ? 0 : errno) == EOPNOTSUPP);
  }

  TEST_CASE("H7: a modest device advertises its limits") {
    const Device device{{.name = "modest"}};
    const ibv_device_attr limits = limits_of(device).orig_attr;
    CHECK(limits.max_srq == 0);
    CHECK(limits.atomic_cap == IBV_ATOMIC_NONE);
    CHECK(limits.max_sge == 6);
    CHECK(limits.max_qp_rd_atom == 8);
    CHECK(limits.max_qp_init_rd_atom == 8);
    CHECK(port_of(device).max_msg_sz == 1 << 20);
  }

  TEST_CASE("H7: queues beyond a device's limits are refused") {
    const Device modest{{.name = "modest"}};
    CHECK(qp_error(modest, {4, 4, 6, 6, 0}) == 0);
    CHECK(qp_error(modest, {4, 4, 7, 6, 0}) == EINVAL);
    CHECK(qp_error(modest, {4, 4, 6, 7, 0}) == EINVAL);
    CHECK(srq_error(modest, 1) == EOPNOTSUPP);
    const Device narrow{{.name = "narrow"}};
    CHECK(srq_error(narrow, 2) == 0);
    CHECK(srq_error(narrow, 4) == EINVAL);
  }

  TEST_CASE("H7: a QP is granted inline data up to the limit, and no more") {
    for (const auto& [name, limit] : {std::pair{"modest", 0U}, {"narrow", 100U}}) {
      const Device device{{.name = name}};
      ibv_qp_cap capacity{4, 4, 1, 1, limit};
      CHECK(make_qp(device, capacity));
      CHECK(capacity.max_inline_data == limit);
      CHECK(qp_error(device, {4, 4, 1, 1, limit + 80}) == EINVAL);
    }
  }

  TEST_CASE("H7: a message must fit the ports at both ends") {
    const Device full;
    const Device modest{{.name = "modest"}};
    CHECK(write_bytes(modest, modest, 1 << 20) == IBV_WC_SUCCESS);
    CHECK(write_bytes(modest, full, (1 << 20) + 1) == IBV_WC_LOC_LEN_ERR);
    CHECK(write_bytes(full, modest, (1 << 20) + 1) == IBV_WC_REM_INV_REQ_ERR);
    CHECK(write_bytes(full, full, (1 << 20) + 1) == IBV_WC_SUCCESS);
  }

  TEST_CASE("H7: a device without atomics serves none") {
    const Device full;
    CHECK(Link{full, Device{{.name = "narrow"}}}.run(IBV_WR_ATOMIC_FETCH_AND_ADD) == IBV_WC_SUCCESS);
    CHECK(Link{full, Device{{.name = "modest"}}}.run(IBV_WR_ATOMIC_FETCH_AND_ADD) == IBV_WC_REM_INV_REQ_ERR);
  }

  TEST_CASE("H7: a WQE may have as many segments as the device advertises") {
    CHECK(post_directly([](Wqe& wqe) { repeat_data(wqe, 2, 6); }) == IBV_WC_SUCCESS);
  }

  TEST_CASE("H4: paging is each device's own") {
    Device narrow{{.name = "narrow"}};
    CHECK(limits_of(narrow).odp_caps.per_transport_caps.rc_odp_caps == (IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_WRITE));
    CHECK(narrow.register_again(IBV_ACCESS_ON_DEMAND));
    CHECK_FALSE(Device{}.register_again(IBV_ACCESS_ON_DEMAND));
  }

  TEST_CASE("H6: devices with their own addresses and MTUs share one fabric") {
    Device wide;
    const Device narrow{{.name = "narrow"}};
    CHECK(port_of(wide).active_mtu == IBV_MTU_4096);
    CHECK(port_of(narrow).active_mtu == IBV_MTU_1024);
    CHECK(limits_of(wide).orig_attr.node_guid != limits_of(narrow).orig_attr.node_guid);
    const Link link{wide, narrow};
    wide.memory[0] = 42;
    narrow.post_receive(link.to, narrow.piece(0, 8));
    CHECK(link.run(IBV_WR_SEND) == IBV_WC_SUCCESS);
    CHECK(narrow.completion().slid == port_of(wide).lid);
    CHECK(narrow.memory[0] == 42);
  }

  TEST_CASE("a QP does not answer at another device's LID") {
    const Device device;
    const Pair pair{device, {.lid = port_of(Device{{.name = "narrow"}}).lid}};
    post(pair.from, device.request(IBV_WR_RDMA_WRITE, 64), device.piece(0, 8));
    CHECK(device.completion().status == IBV_WC_RETRY_EXC_ERR);
  }

  TEST_CASE("H6: a datagram above the receiver's MTU is dropped") {
    const Device wide;
    const Device narrow{{.name = "narrow"}};
    const Qp from = make_datagram_qp(wide);
    const Qp to = make_datagram_qp(narrow);
    ibv_ah_attr path{.dlid = port_of(narrow).lid, .port_num = 1};
    const Owned<ibv_ah, ibv_destroy_ah> address{ibv_create_ah(wide.pd.get(), &path)};
    auto request = wide.request(IBV_WR_SEND);
    request.wr.ud = {address.get(), to->qp_num, 0};
    narrow.post_receive(to, narrow.piece(0, 4096));
    for (const uint32_t size : {1025U, 1024U}) post(from, request, wide.piece(0, size));
    CHECK(narrow.completion().byte_len == 1024 + sizeof(ibv_grh));
  }
}

// Each also fails the run, in words that hosts.sh checks.
TEST_SUITE("excess") {
  TEST_CASE("segments") {
    CHECK(post_directly([](Wqe& wqe) { repeat_data(wqe, 2, 7); }) == IBV_WC_LOC_QP_OP_ERR);
  }

  TEST_CASE("inline") {
    CHECK(post_directly([](Wqe& wqe) { wqe[4] = htobe64(uint64_t{MLX5_INLINE_SEG | 1U} << 32); }) ==
          IBV_WC_LOC_QP_OP_ERR);
  }

  TEST_CASE("atomic") {
    const auto make_atomic = [](Wqe& wqe) {
      repeat_data(wqe, 3, 1);
      wqe[0] ^= htobe64(uint64_t{MLX5_OPCODE_RDMA_WRITE ^ MLX5_OPCODE_ATOMIC_FA} << 32);
    };
    CHECK(post_directly(make_atomic) == IBV_WC_LOC_QP_OP_ERR);
  }

  TEST_CASE("reads") {
    const Device device{{.name = "modest"}};
    CHECK_NOTHROW(connect(device.make_qp(), 1, {.reads = 8}));
    CHECK_THROWS(connect(device.make_qp(), 1, {.reads = 9}));
  }

  TEST_CASE("mtu") { CHECK_THROWS(connect(Device{{.name = "narrow"}}.make_qp(), 1, {.mtu = IBV_MTU_2048})); }
}
