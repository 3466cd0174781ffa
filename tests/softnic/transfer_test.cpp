// What the device does with well-formed work. None of these errors is a violation, so the run passes.
#include <doctest/doctest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <set>

#include "rig.hpp"

using namespace rig;

namespace {

struct Unmap {
  void operator()(char* page) const { munmap(page, static_cast<size_t>(getpagesize())); }
};
using MappedPage = std::unique_ptr<char, Unmap>;

MappedPage map_page(int protection) {
  void* page = mmap(nullptr, static_cast<size_t>(getpagesize()), protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(page != MAP_FAILED, "mmap");
  return MappedPage{static_cast<char*>(page)};
}

int registration_error(const Device& device, void* address, int rights) {
  return Mr{ibv_reg_mr_iova2(device.pd.get(), address, 100, reinterpret_cast<uint64_t>(address), rights)} ? 0 : errno;
}

}  // namespace

TEST_CASE("sends, writes and reads move exactly their bytes") {
  Device device;
  const Pair pair{device};
  constexpr size_t target = 32'001;
  const auto source = device.memory.begin() + 1;
  std::generate_n(source, 20'000, [count = 0]() mutable { return static_cast<uint8_t>(1 + count++ % 251); });

  for (const auto opcode : {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    for (const uint32_t size : {0, 1, 32, 33, 1024, 1025, 19'999}) {
      CAPTURE(opcode);
      CAPTURE(size);
      std::fill(device.memory.begin() + target - 1, device.memory.end(), 0);
      const bool reads = opcode == IBV_WR_RDMA_READ;
      if (opcode == IBV_WR_SEND) device.post_receive(pair.to, device.piece(target, 20'000));
      post(pair.from, device.request(opcode, reads ? 1 : target), device.piece(reads ? target : 1, size));
      REQUIRE(device.completion().status == IBV_WC_SUCCESS);
      if (opcode == IBV_WR_SEND) REQUIRE(device.completion().status == IBV_WC_SUCCESS);
      CHECK(std::equal(source, source + size, device.memory.begin() + target));
      CHECK(device.memory[target - 1] + device.memory[target + size] == 0);
    }
  }
}

TEST_CASE("a write with immediate data takes a receive") {
  const Device device;
  const Pair pair{device};
  device.post_receive(pair.to, device.piece(0, 8), 77);
  auto request = device.request(IBV_WR_RDMA_WRITE_WITH_IMM, 1000);
  request.send_flags = 0;
  request.imm_data = 0x1234'5678;
  post(pair.from, request, device.piece(0, 100));
  const ibv_wc received = device.completion();
  CHECK(received.opcode == IBV_WC_RECV_RDMA_WITH_IMM);
  CHECK(received.wr_id == 77);
  CHECK(received.imm_data == 0x1234'5678);
  CHECK(received.byte_len == 100);
}

TEST_CASE("atomics return the old value") {
  const Device device;
  const Pair pair{device};
  const auto apply = [&](ibv_wr_opcode opcode, uint64_t compare_or_add, uint64_t swap) {
    auto request = device.request(opcode, 64);
    request.wr.atomic.compare_add = compare_or_add;
    request.wr.atomic.swap = swap;
    post(pair.from, request, device.piece(0, 8));
    REQUIRE(device.completion().status == IBV_WC_SUCCESS);
    uint64_t old = 0;
    std::memcpy(&old, device.memory.data(), sizeof old);
    return old;
  };
  CHECK(apply(IBV_WR_ATOMIC_FETCH_AND_ADD, 5, 0) == 0);
  CHECK(apply(IBV_WR_ATOMIC_CMP_AND_SWP, 4, 9) == 5);
  CHECK(apply(IBV_WR_ATOMIC_CMP_AND_SWP, 5, 7) == 5);
  CHECK(apply(IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 0) == 7);
}

TEST_CASE("T1: a write one byte past a region is an access error on both sides, and what follows is flushed") {
  const Device device;
  const Pair pair{device};
  auto request = device.request(IBV_WR_RDMA_WRITE, device.memory.size() - 7);
  request.send_flags = 0;
  post(pair.from, request, device.piece(0, 8));
  post(pair.from, request, device.piece(0, 1));

  const ibv_wc refused = device.completion();
  CHECK(refused.status == IBV_WC_REM_ACCESS_ERR);
  CHECK(refused.vendor_err == 0x88);
  CHECK(device.completion().status == IBV_WC_WR_FLUSH_ERR);
  const ibv_async_event event = device.async_event().value();
  CHECK(event.event_type == IBV_EVENT_QP_ACCESS_ERR);
  CHECK(event.element.qp == pair.to.get());
}

TEST_CASE("a deregistered key stays invalid when its slot is used again") {
  Device device;
  const Pair pair{device};
  const auto stale = device.request(IBV_WR_RDMA_WRITE);
  device.mr.reset();
  device.mr.reset(ibv_reg_mr(device.pd.get(), device.memory.data(), device.memory.size(), all_rights));
  post(pair.from, stale, device.piece(0, 8));
  CHECK(device.completion().status == IBV_WC_REM_ACCESS_ERR);
}

TEST_CASE("a key comes back only after 256 registrations") {
  Device device;
  std::set<uint32_t> keys;
  for (int count = 0; count < 257; ++count) {
    keys.insert(Mr { ibv_reg_mr(device.pd.get(), device.memory.data(), 100, all_rights) } -> rkey);
  }
  CHECK(keys.size() == 256);
}

TEST_CASE("a bad local key is a protection error") {
  const Device device;
  const Pair pair{device};
  post(pair.from, device.request(IBV_WR_RDMA_WRITE), {device.address(0), 8, device.mr->lkey ^ 1});
  CHECK(device.completion().status == IBV_WC_LOC_PROT_ERR);
}

TEST_CASE("a responder whose registered memory is gone gets a fatal event") {
  const Device device;
  const Pair pair{device};
  MappedPage page = map_page(PROT_READ | PROT_WRITE);
  const Mr mr{ibv_reg_mr(device.pd.get(), page.get(), 100, all_rights)};
  auto request = device.request(IBV_WR_RDMA_WRITE);
  request.wr.rdma = {reinterpret_cast<uint64_t>(page.get()), mr->rkey};
  page.reset();
  post(pair.from, request, device.piece(0, 8));
  CHECK(device.completion().status == IBV_WC_REM_OP_ERR);
  CHECK(device.async_event().value().event_type == IBV_EVENT_QP_FATAL);
}

TEST_CASE("a message too long for its receive fails both ends") {
  const Device device;
  const Pair pair{device};
  device.post_receive(pair.to, device.piece(1000, 99));
  post(pair.from, device.request(IBV_WR_SEND), device.piece(0, 100));
  for (int count = 0; count < 2; ++count) {
    const ibv_wc completion = device.completion();
    CHECK(completion.status == (completion.qp_num == pair.to->qp_num ? IBV_WC_LOC_LEN_ERR : IBV_WC_REM_INV_REQ_ERR));
  }
}

TEST_CASE("a send waits for a receive as long as its retries allow") {
  const Device device;
  const Pair patient{device};
  const Pair impatient{device, {.rnr_retries = 2}};
  post(patient.from, device.request(IBV_WR_SEND), device.piece(0, 8));
  post(impatient.from, device.request(IBV_WR_SEND), device.piece(0, 8));
  CHECK(device.completion().status == IBV_WC_RNR_RETRY_EXC_ERR);
  CHECK_FALSE(device.poll(a_while));
  device.post_receive(patient.to, device.piece(100, 8));
  CHECK(device.completion().status == IBV_WC_SUCCESS);
}

TEST_CASE("the error state flushes stalled sends, and receives posted before and after") {
  const Device device;
  const Pair pair{device};
  device.post_receive(pair.from, device.piece(0, 8));
  post(pair.from, device.request(IBV_WR_SEND), device.piece(0, 8));
  move_to_error(pair.from);
  for (int count = 0; count < 2; ++count) CHECK(device.completion().status == IBV_WC_WR_FLUSH_ERR);
  device.post_receive(pair.from, device.piece(0, 8));
  CHECK(device.completion().status == IBV_WC_WR_FLUSH_ERR);
}

TEST_CASE("a reset QP can be connected again") {
  const Device device;
  const Pair pair{device};
  for (int round = 0; round < 2; ++round) {
    post(pair.from, device.request(IBV_WR_RDMA_WRITE, 100), device.piece(0, 8));
    CHECK(device.completion().status == IBV_WC_SUCCESS);
    ibv_qp_attr reset{.qp_state = IBV_QPS_RESET};
    for (const Qp* qp : {&pair.from, &pair.to}) REQUIRE(ibv_modify_qp(qp->get(), &reset, IBV_QP_STATE) == 0);
    connect(pair.from, pair.to->qp_num);
    connect(pair.to, pair.from->qp_num);
  }
}

TEST_CASE("registration refuses memory that could not be pinned") {
  const Device device;
  MappedPage page = map_page(PROT_READ);
  char* const address = page.get();
  CHECK(registration_error(device, address, IBV_ACCESS_REMOTE_READ) == 0);
  CHECK(registration_error(device, address, IBV_ACCESS_LOCAL_WRITE) == EFAULT);
  page.reset();
  CHECK(registration_error(device, address, 0) == EFAULT);
  CHECK(registration_error(device, map_page(PROT_NONE).get(), 0) == EFAULT);
}

TEST_CASE("an object in use cannot be destroyed") {
  const Device device{{.shared_receives = true}};
  const Qp qp = device.make_qp();
  CHECK(ibv_destroy_cq(device.cq.get()) == EBUSY);
  CHECK(ibv_destroy_srq(device.srq.get()) == EBUSY);
  CHECK(ibv_dealloc_pd(device.pd.get()) == EBUSY);
}
