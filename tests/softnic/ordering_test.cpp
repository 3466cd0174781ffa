// The order in which a transfer's bytes land.
#include <doctest/doctest.h>

#include <algorithm>
#include <thread>

#include "rig.hpp"

using namespace rig;

namespace {

/// Moves bytes within one buffer, into a registration of it that has the given flags.
struct Mover {
  static constexpr uint32_t size = 4001;
  static constexpr size_t target = 8192;

  explicit Mover(unsigned flags) : region(device.register_again(flags)) { require(region != nullptr, "ibv_reg_mr"); }

  void start(ibv_wr_opcode opcode, unsigned send_flags = IBV_SEND_SIGNALED) {
    std::fill_n(device.memory.begin(), size, 0xab);
    std::fill_n(device.memory.begin() + target, size, 0);
    auto request = device.request(opcode);
    request.send_flags = send_flags;
    if (opcode == IBV_WR_RDMA_READ) return post(pair.from, request, {device.address(target), size, region->lkey});
    request.wr.rdma = {device.address(target), region->rkey};
    post(pair.from, request, device.piece(0, size));
  }

  bool has_landed(size_t offset) const {
    return static_cast<const volatile uint8_t&>(device.memory[target + offset]) != 0;
  }
  bool all_landed() const { return std::count(&device.memory[target], &device.memory[target + size], 0xab) == size; }

  void await_last_byte() const {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    for (; !has_landed(size - 1); std::this_thread::yield()) {
      require(std::chrono::steady_clock::now() < deadline, "waiting for the last byte");
    }
  }

  /// Does the last byte mislead a program that polls it, in one of so many transfers?
  bool misleads(ibv_wr_opcode opcode, int rounds) {
    bool misled = false;
    for (int round = 0; round < rounds && !misled; ++round) {
      start(opcode);
      await_last_byte();
      misled = !has_landed(0);
      REQUIRE(device.completion().status == IBV_WC_SUCCESS);
      REQUIRE(all_landed());
    }
    return misled;
  }

  Device device;
  Mr region;
  Pair pair{device};
};

}  // namespace

TEST_CASE("T5: polling the last byte shows incomplete data in a relaxed region, and never in a strict one") {
  for (const auto opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    CAPTURE(opcode);
    CHECK(Mover{IBV_ACCESS_RELAXED_ORDERING}.misleads(opcode, 2000));
    CHECK_FALSE(Mover{0}.misleads(opcode, 50));
  }
}

TEST_CASE("T5: a later send or read, and immediate data, come only after all of a relaxed write") {
  Mover mover{IBV_ACCESS_RELAXED_ORDERING};
  const Device& device = mover.device;
  for (int round = 0; round < 5; ++round) {
    for (const auto opcode : {IBV_WR_SEND, IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE_WITH_IMM}) {
      CAPTURE(opcode);
      if (opcode != IBV_WR_RDMA_READ) device.post_receive(mover.pair.to, device.piece(20'000, 8));
      if (opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
        mover.start(opcode, 0);
      } else {
        mover.start(IBV_WR_RDMA_WRITE, 0);
        auto request = device.request(opcode);
        if (opcode == IBV_WR_SEND) request.send_flags = 0;
        post(mover.pair.from, request, device.piece(30'000, 8));
      }
      REQUIRE(device.completion().status == IBV_WC_SUCCESS);
      REQUIRE(mover.all_landed());
    }
  }
}

TEST_CASE("T5: the rest of a relaxed write does not land once its region is deregistered") {
  bool cut = false;
  for (int round = 0; round < 500 && !cut; ++round) {
    Mover mover{IBV_ACCESS_RELAXED_ORDERING};
    mover.start(IBV_WR_RDMA_WRITE);
    mover.await_last_byte();
    mover.region.reset();
    cut = !mover.has_landed(0);
    CHECK(mover.device.completion().status == (cut ? IBV_WC_REM_ACCESS_ERR : IBV_WC_SUCCESS));
    CHECK(mover.has_landed(0) == !cut);
  }
  CHECK(cut);
}
