// On-demand paging does what the device says of it. paging.sh runs these on devices that say different things.
#include <doctest/doctest.h>
#include <sys/mman.h>

#include <cerrno>
#include <map>

#include "rig.hpp"

using namespace rig;

namespace {

ibv_odp_caps paging_of(const Device& device) {
  ibv_device_attr_ex attributes{};
  require(ibv_query_device_ex(device.context.get(), nullptr, &attributes) == 0, "ibv_query_device_ex");
  return attributes.odp_caps;
}

bool claims_paging(const Device& device) { return (paging_of(device).general_caps & IBV_ODP_SUPPORT) != 0; }

ibv_wc_status success_if_paged(const Device& device, uint32_t operation, ibv_wc_status otherwise) {
  return paging_of(device).per_transport_caps.rc_odp_caps & operation ? IBV_WC_SUCCESS : otherwise;
}

}  // namespace

TEST_SUITE("paging") {
  TEST_CASE("H4: a region on demand is accepted wherever paging is claimed, even on a hole") {
    const Device device;
    constexpr size_t size = 1 << 16;
    void* hole = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(munmap(hole, size) == 0);
    const auto error = [&](void* start, size_t length, unsigned flags) {
      return Mr{ibv_reg_mr_iova2(device.pd.get(), start, length, reinterpret_cast<uint64_t>(start), flags)} ? 0 : errno;
    };
    CHECK(error(hole, size, all_rights | IBV_ACCESS_ON_DEMAND) == (claims_paging(device) ? 0 : EOPNOTSUPP));
    CHECK(error(nullptr, SIZE_MAX, IBV_ACCESS_ON_DEMAND) == (claims_paging(device) ? EINVAL : EOPNOTSUPP));
    CHECK(error(hole, size, all_rights) == EFAULT);
    CHECK(error(hole, size, all_rights | IBV_ACCESS_RELAXED_ORDERING) == EFAULT);
  }

  TEST_CASE("H4: either end of a one-sided operation can be on demand only if the mask has that operation") {
    Device device;
    const Mr paged = device.register_again(IBV_ACCESS_ON_DEMAND);
    REQUIRE(paged);
    for (const auto& [opcode, operation] : {std::pair{IBV_WR_RDMA_WRITE, IBV_ODP_SUPPORT_WRITE},
                                            {IBV_WR_RDMA_READ, IBV_ODP_SUPPORT_READ},
                                            {IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ODP_SUPPORT_ATOMIC}}) {
      INFO("opcode ", static_cast<int>(opcode));
      const Pair local{device};
      auto request = device.request(opcode, 64);
      post(local.from, request, {device.address(0), 8, paged->lkey});
      CHECK(device.completion().status == success_if_paged(device, operation, IBV_WC_LOC_PROT_ERR));

      const Pair remote{device};
      (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ? request.wr.atomic.rkey : request.wr.rdma.rkey) = paged->rkey;
      post(remote.from, request, device.piece(0, 8));
      CHECK(device.completion().status == success_if_paged(device, operation, IBV_WC_REM_ACCESS_ERR));
    }
  }

  TEST_CASE("advice faults pages in, and only those of a region on demand") {
    const Device device;
    constexpr uint32_t size = 1 << 16;
    void* fresh = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const auto start = reinterpret_cast<uint64_t>(fresh);
    const Mr paged{ibv_reg_mr_iova2(device.pd.get(), fresh, size, start, IBV_ACCESS_ON_DEMAND)};
    REQUIRE(paged);
    const auto advise = [&](ibv_advise_mr_advice advice, ibv_sge range) {
      return ibv_advise_mr(device.pd.get(), advice, IBV_ADVISE_MR_FLAG_FLUSH, &range, 1);
    };
    const auto is_present = [&] {
      unsigned char state = 0;
      return mincore(fresh, 1, &state) == 0 && state & 1;
    };
    CHECK(advise(IBV_ADVISE_MR_ADVICE_PREFETCH, device.piece(0, 8)) == ENOENT);
    CHECK(advise(IBV_ADVISE_MR_ADVICE_PREFETCH, {start, size + 1, paged->lkey}) == EFAULT);
    CHECK(advise(IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, {start, size, paged->lkey}) == EPERM);
    CHECK(advise(IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, {start, size, paged->lkey}) == 0);
    CHECK_FALSE(is_present());
    CHECK(advise(IBV_ADVISE_MR_ADVICE_PREFETCH, {start, size, paged->lkey}) == 0);
    CHECK(is_present());
    munmap(fresh, size);
  }

  TEST_CASE("H4: a send's buffer can be on demand only if the mask has sends") {
    Device device;
    const Mr paged = device.register_again(IBV_ACCESS_ON_DEMAND);
    REQUIRE(paged);
    const Pair pair{device};
    device.post_receive(pair.to, device.piece(1000, 100));
    post(pair.from, device.request(IBV_WR_SEND), {device.address(0), 100, paged->lkey});
    CHECK(device.completion().status == success_if_paged(device, IBV_ODP_SUPPORT_SEND, IBV_WC_LOC_PROT_ERR));
  }

  TEST_CASE("H4: a receive's buffer can be on demand only if the mask has its kind of queue") {
    for (const bool shared : {false, true}) {
      CAPTURE(shared);
      Device device{{.shared_receives = shared}};
      const Mr paged = device.register_again(IBV_ACCESS_ON_DEMAND);
      REQUIRE(paged);
      const Pair pair{device};
      device.post_receive(pair.to, {device.address(1000), 100, paged->lkey});
      post(pair.from, device.request(IBV_WR_SEND), device.piece(0, 100));
      std::map<uint32_t, ibv_wc_status> ended;
      for (const ibv_wc& completion : {device.completion(), device.completion()}) {
        ended[completion.qp_num] = completion.status;
      }
      const uint32_t operation = shared ? IBV_ODP_SUPPORT_SRQ_RECV : IBV_ODP_SUPPORT_RECV;
      CHECK(ended.at(pair.to->qp_num) == success_if_paged(device, operation, IBV_WC_LOC_PROT_ERR));
      CHECK(ended.at(pair.from->qp_num) == success_if_paged(device, operation, IBV_WC_REM_OP_ERR));
    }
  }
}
