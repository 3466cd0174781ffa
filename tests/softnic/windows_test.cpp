// Type 2 memory windows, through ordinary verbs.
#include <doctest/doctest.h>

#include <algorithm>
#include <cerrno>

#include "rig.hpp"

using namespace rig;

namespace {

constexpr size_t lent_offset = 4096;
constexpr uint32_t lent_length = 100;
constexpr unsigned read_and_write = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;

/// A window, and a region with no remote rights to bind it to.
struct Lending {
  explicit Lending(unsigned region_flags = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND)
      : region(ibv_reg_mr_iova2(device.pd.get(), &device.memory[lent_offset], 1000, start, region_flags)),
        window(ibv_alloc_mw(device.pd.get(), IBV_MW_TYPE_2)) {
    require(region && window, "making a window");
  }

  ibv_wc_status run(const Qp& qp, ibv_send_wr request) const {
    request.send_flags = IBV_SEND_SIGNALED;
    ibv_send_wr* refused = nullptr;
    require(ibv_post_send(qp.get(), &request, &refused) == 0, "ibv_post_send");
    return device.completion().status;
  }

  ibv_wc_status bind(unsigned rights = read_and_write, uint64_t length = lent_length) {
    ibv_send_wr request{.opcode = IBV_WR_BIND_MW};
    key = ibv_inc_rkey(key);
    request.bind_mw = {window.get(), key, {region.get(), start, length, rights}};
    return run(pair.to, request);
  }

  ibv_wc_status invalidate(const Qp& qp, uint32_t named) const {
    ibv_send_wr request{.opcode = IBV_WR_LOCAL_INV};
    request.invalidate_rkey = named;
    return run(qp, request);
  }

  /// Between the start of the device's buffer and the window.
  ibv_wc_status access(const Qp& qp, ibv_wr_opcode opcode, uint64_t address, uint32_t length, uint32_t named) const {
    ibv_send_wr request = device.request(opcode);
    request.wr.rdma = {address, named};
    post(qp, request, device.piece(0, length));
    return device.completion().status;
  }
  ibv_wc_status access(ibv_wr_opcode opcode) const { return access(pair.from, opcode, start, lent_length, key); }

  Device device;
  uint64_t start = device.address(lent_offset);
  Pair pair{device};
  Mr region;
  Mw window;
  uint32_t key = window->rkey;
};

}  // namespace

TEST_CASE("the device has type 2 windows, and no others") {
  const Device device;
  ibv_device_attr limits{};
  REQUIRE(ibv_query_device(device.context.get(), &limits) == 0);
  CHECK((limits.device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B) != 0);
  CHECK(limits.max_mw > 0);
  CHECK((Mw{ibv_alloc_mw(device.pd.get(), IBV_MW_TYPE_1)} ? 0 : errno) == EOPNOTSUPP);
}

TEST_CASE("a window carries reads and writes, each time that it is bound again, all round the send queue") {
  Lending lending;
  std::vector<uint8_t>& memory = lending.device.memory;
  for (uint8_t round = 1; round <= 40; ++round) {
    REQUIRE(lending.bind() == IBV_WC_SUCCESS);
    std::fill_n(memory.begin(), lent_length, round);
    REQUIRE(lending.access(IBV_WR_RDMA_WRITE) == IBV_WC_SUCCESS);
    REQUIRE(std::count(memory.begin() + lent_offset, memory.end(), round) == lent_length);
    memory[lent_offset] = 0;
    REQUIRE(lending.access(IBV_WR_RDMA_READ) == IBV_WC_SUCCESS);
    REQUIRE(memory[0] == 0);
    REQUIRE(lending.invalidate(lending.pair.to, lending.key) == IBV_WC_SUCCESS);
  }
}

TEST_CASE("a window refuses what is outside its range, rights, key, queue pair or lifetime") {
  Lending lending;
  const auto read = [&](const Qp& qp, uint64_t address, uint32_t key) {
    return lending.access(qp, IBV_WR_RDMA_READ, address, lent_length, key);
  };
  const Qp& from = lending.pair.from;
  REQUIRE(lending.bind(IBV_ACCESS_REMOTE_READ) == IBV_WC_SUCCESS);
  REQUIRE(read(from, lending.start, lending.key) == IBV_WC_SUCCESS);
  ibv_wc_status status = IBV_WC_SUCCESS;
  SUBCASE("a byte before") { status = read(from, lending.start - 1, lending.key); }
  SUBCASE("a byte after") { status = read(from, lending.start + 1, lending.key); }
  SUBCASE("a write") { status = lending.access(IBV_WR_RDMA_WRITE); }
  SUBCASE("its earlier key") { status = read(from, lending.start, lending.window->rkey); }
  SUBCASE("its region's key") { status = read(from, lending.start, lending.region->rkey); }
  SUBCASE("another queue pair") { status = read(Pair{lending.device}.from, lending.start, lending.key); }
  SUBCASE("invalidated") {
    REQUIRE(lending.invalidate(lending.pair.to, lending.key) == IBV_WC_SUCCESS);
    status = read(from, lending.start, lending.key);
  }
  SUBCASE("deallocated") {
    lending.window.reset();
    status = read(from, lending.start, lending.key);
  }
  CHECK(status == IBV_WC_REM_ACCESS_ERR);
}

TEST_CASE("a bind or an invalidate that breaks a rule fails") {
  CHECK(Lending{IBV_ACCESS_LOCAL_WRITE}.bind() == IBV_WC_MW_BIND_ERR);
  CHECK(Lending{IBV_ACCESS_MW_BIND}.bind(IBV_ACCESS_REMOTE_WRITE) == IBV_WC_MW_BIND_ERR);
  CHECK(Lending{}.bind(read_and_write, 1001) == IBV_WC_MW_BIND_ERR);
  for (int mistake = 0; mistake < 3; ++mistake) {
    CAPTURE(mistake);
    Lending lending;
    REQUIRE(lending.bind(read_and_write, 1000) == IBV_WC_SUCCESS);
    const Qp& qp = mistake == 1 ? lending.pair.from : lending.pair.to;
    const uint32_t key = mistake == 2 ? ibv_inc_rkey(lending.key) : lending.key;
    CHECK((mistake == 0 ? lending.bind() : lending.invalidate(qp, key)) == IBV_WC_MW_BIND_ERR);
  }
}
