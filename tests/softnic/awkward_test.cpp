// Where hardware surprises a careless program, so does the software NIC.
#include <doctest/doctest.h>
#include <poll.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "direct.hpp"

using namespace rig;

TEST_CASE("a source buffer is read after its post has returned, and the CQE follows the data") {
  Device device;
  const Pair pair{device};
  const volatile uint8_t& target = device.memory[100];
  bool read_late = false;
  bool completed_late = false;
  for (int round = 0; round < 5000 && !(read_late && completed_late); ++round) {
    device.memory[0] = 1;
    device.memory[100] = 0;
    post(pair.from, device.request(IBV_WR_RDMA_WRITE, 100), device.piece(0, 1));
    device.memory[0] = 2;
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (target == 0) require(std::chrono::steady_clock::now() < deadline, "waiting for the data");
    read_late |= target == 2;
    if (device.poll({})) continue;
    completed_late = true;
    device.completion();
  }
  CHECK(read_late);
  CHECK(completed_late);
}

TEST_CASE("shared receive slots complete out of order across QPs, but in order on each") {
  const Device device{{.shared_receives = true}};
  const std::array pairs{Pair{device}, Pair{device}};
  bool overtaken = false;
  for (int round = 0; round < 2000 && !overtaken; ++round) {
    for (uint64_t slot = 0; slot < 8; ++slot) device.post_receive({}, device.piece(100 * slot, 100), slot);
    for (size_t sent = 0; sent < 8; ++sent) post(pairs[sent % 2].from, device.request(IBV_WR_SEND), device.piece(0, 8));
    std::vector<uint64_t> all;
    std::map<uint32_t, std::vector<uint64_t>> by_qp;
    for (int count = 0; count < 16; ++count) {
      const ibv_wc completion = device.completion();
      REQUIRE(completion.status == IBV_WC_SUCCESS);
      if (completion.opcode != IBV_WC_RECV) continue;
      all.push_back(completion.wr_id);
      by_qp[completion.qp_num].push_back(completion.wr_id);
    }
    for (const auto& [qp, slots] : by_qp) REQUIRE(std::ranges::is_sorted(slots));
    overtaken = !std::ranges::is_sorted(all);
  }
  CHECK(overtaken);
}

TEST_CASE("a QP number is reused at once, and only the PSN keeps a stale sender out") {
  const Device device;
  Pair pair{device};
  const Qp other = device.make_qp();
  const uint32_t number = pair.to->qp_num;
  pair.to.reset();
  const Qp successor = device.make_qp();
  REQUIRE(successor->qp_num == number);

  Path path;
  SUBCASE("another PSN") { path.receive_psn = 1234; }
  SUBCASE("the same PSN") {}
  connect(successor, other->qp_num, path);
  device.post_receive(successor, device.piece(100, 8));
  post(pair.from, device.request(IBV_WR_SEND), device.piece(0, 8));
  std::map<uint32_t, ibv_wc_status> ended;
  while (const auto completion = device.poll(ended.contains(pair.from->qp_num) ? a_while : patience)) {
    ended[completion->qp_num] = completion->status;
  }
  CHECK(ended.at(pair.from->qp_num) == IBV_WC_RETRY_EXC_ERR);
  CHECK(ended.contains(number) == (path.receive_psn == path.send_psn));
}

TEST_CASE("a PSN mismatch exhausts the retries") {
  const Device device;
  const Pair pair{device, {.send_psn = 5}};
  post(pair.from, device.request(IBV_WR_RDMA_WRITE), device.piece(0, 8));
  CHECK(device.completion().status == IBV_WC_RETRY_EXC_ERR);
}

TEST_CASE("a path MTU mismatch fails the first message of more than one packet") {
  const Device device;
  const Pair pair{device, {.mtu = IBV_MTU_4096}, {.mtu = IBV_MTU_1024}};
  post(pair.from, device.request(IBV_WR_RDMA_WRITE, 8192), device.piece(0, 1024));
  CHECK(device.completion().status == IBV_WC_SUCCESS);
  post(pair.from, device.request(IBV_WR_RDMA_WRITE, 8192), device.piece(0, 1025));
  CHECK(device.completion().status == IBV_WC_REM_INV_REQ_ERR);
  CHECK(device.async_event().value().event_type == IBV_EVENT_QP_REQ_ERR);
}

TEST_CASE("a failed QP on an SRQ reports its last WQE once, and leaves the slots posted") {
  const Device device{{.shared_receives = true}};
  const Pair pair{device};
  device.post_receive({}, device.piece(0, 8));
  move_to_error(pair.to);
  move_to_error(pair.to);
  const ibv_async_event event = device.async_event().value();
  CHECK(event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED);
  CHECK(event.element.qp == pair.to.get());
  CHECK_FALSE(device.async_event(a_while));
  CHECK_FALSE(device.poll({}));
}

TEST_CASE("destroying a QP takes back its unread events, and no others") {
  const Device device{{.shared_receives = true}};
  Pair pair{device};
  move_to_error(pair.from);
  pollfd watched{.fd = device.context->async_fd, .events = POLLIN};
  REQUIRE(poll(&watched, 1, static_cast<int>(patience.count())) == 1);
  move_to_error(pair.to);
  device.poll(a_while);
  pair.from.reset();
  CHECK(device.async_event().value().element.qp == pair.to.get());
  CHECK_FALSE(device.async_event(a_while));
}

TEST_CASE("an SRQ reports once that it has run low") {
  const Device device{{.shared_receives = true}};
  const Pair pair{device};
  for (int count = 0; count < 2; ++count) device.post_receive({}, device.piece(100, 8));
  ibv_srq_attr attributes{.srq_limit = 2};
  REQUIRE(ibv_modify_srq(device.srq.get(), &attributes, IBV_SRQ_LIMIT) == 0);
  post(pair.from, device.request(IBV_WR_SEND), device.piece(0, 8));
  CHECK(device.async_event().value().event_type == IBV_EVENT_SRQ_LIMIT_REACHED);
  REQUIRE(ibv_query_srq(device.srq.get(), &attributes) == 0);
  CHECK(attributes.srq_limit == 0);
}

TEST_CASE("up to 32 bytes arrive in the CQE, and leave the posted buffer unwritten") {
  Device device;
  const Pair pair{device};
  DirectCq cq{device};
  std::fill_n(device.memory.begin(), 33, 0xab);
  auto request = device.request(IBV_WR_SEND);
  request.send_flags = 0;
  for (const uint32_t size : {32, 33}) {
    device.post_receive(pair.to, device.piece(1000, 100));
    post(pair.from, request, device.piece(0, size));
    const mlx5_cqe64 cqe = cq.take();
    const bool in_cqe = size == 32;
    CHECK(be32toh(cqe.byte_cnt) == size);
    CHECK(static_cast<bool>(cqe.op_own & MLX5_INLINE_SCATTER_32) == in_cqe);
    CHECK((std::memcmp(&cqe, device.memory.data(), 32) == 0) == in_cqe);
    CHECK(device.memory[1000] == (in_cqe ? 0 : 0xab));
  }
}

TEST_CASE("a CQ armed directly gives one event for each new sequence number") {
  const Device device;
  const Pair pair{device};
  DirectCq cq{device};
  const auto complete_one = [&] { post(pair.from, device.request(IBV_WR_RDMA_WRITE, 100), device.piece(0, 8)); };
  for (uint32_t events = 0; events < 6; ++events) {
    cq.arm(events);
    complete_one();
    REQUIRE(device.cq_event());
    cq.take_send();
  }

  SUBCASE("a CQE that came before the arming is announced") {
    complete_one();
    REQUIRE_FALSE(device.cq_event(a_while));
    cq.arm(6);
    CHECK(device.cq_event());
  }
  SUBCASE("an old sequence number does not arm") {
    cq.arm(5);
    complete_one();
    CHECK_FALSE(device.cq_event(a_while));
  }
  SUBCASE("the record alone does not arm") {
    REQUIRE_FALSE(device.cq_event(a_while));
    cq.write_arm_record(cq.arm_word(6));
    complete_one();
    CHECK_FALSE(device.cq_event(a_while));
  }
  SUBCASE("arming for solicited messages passes over the others") {
    cq.arm(6, true);
    complete_one();
    CHECK_FALSE(device.cq_event(a_while));
    auto request = device.request(IBV_WR_SEND);
    request.send_flags = IBV_SEND_SOLICITED;
    device.post_receive(pair.to, device.piece(100, 8));
    post(pair.from, request, device.piece(0, 8));
    CHECK(device.cq_event());
  }
}
