// Where the mlx5 path's barriers stand among its stores. barriers.sh checks which instructions they are.
//
// The real barriers stop the compiler too, so the order that is seen here is the order in the plugin.
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "mlx5/completion_ring.hpp"
#include "mlx5/receive_list.hpp"
#include "mlx5/send_ring.hpp"
#include "support/checks.hpp"

namespace heddle::verbs::mlx5 {
namespace {

/// The memory that a device would watch.
class Traced {
 public:
  Traced() {
    on_barrier = [this](const std::string& name) {
      note_stores();
      steps_ += name + " ";
    };
  }

  /// The barriers and the stores since the last call. Stores with no barrier between them are in no particular order.
  std::string steps() {
    note_stores();
    return std::exchange(steps_, {});
  }

  struct alignas(64) Memory {
    std::array<std::byte, 256> queue{};
    std::array<std::byte, 512> doorbell{};
    std::array<__be32, 2> records{};
  } memory;

 private:
  void note_stores() {
    if (memory.queue != seen_.queue) steps_ += "QUEUE ";
    if (memory.records != seen_.records) steps_ += "RECORD ";
    if (memory.doorbell != seen_.doorbell) steps_ += "REGISTER ";
    seen_ = memory;
  }

  Memory seen_;
  std::string steps_;
};

TEST_CASE_FIXTURE(Traced, "a WQE, its record and its doorbell are each followed by their barrier") {
  Doorbell doorbell{.half = reinterpret_cast<std::uintptr_t>(memory.doorbell.data()), .blocks = 2};
  SendRing ring({.dbrec = memory.records.data(), .sq = {.buf = memory.queue.data(), .wqe_cnt = 4}}, doorbell);
  std::uint32_t head = 0;
  const auto post = [&](std::uint32_t blocks, std::uint32_t flags) {
    std::byte* wqe = ring.block(head);
    head += blocks;
    memory.queue.fill(static_cast<std::byte>(head));
    ring.submit(wqe, blocks, head, flags);
  };
  const std::string rung = "order_wqe_before_record RECORD order_record_before_doorbell REGISTER flush_doorbell ";
  for (const std::uint32_t blocks : {1, 2, 1, 3}) {  // the last is too large for BlueFlame
    post(blocks, 0);
    CHECK(steps() == "QUEUE " + rung);
  }
  post(1, HEDDLE_POST_MORE);
  CHECK(steps() == "QUEUE ");
  ring.ring(head);
  CHECK(steps() == rung);
}

TEST_CASE_FIXTURE(Traced, "a CQE is handed out, given back and asked for behind barriers") {
  CompletionRing ring({.buf = memory.queue.data(),
                       .dbrec = memory.records.data(),
                       .cqe_cnt = 4,
                       .cqe_size = 64,
                       .cq_uar = memory.doorbell.data()});
  CHECK_FALSE(ring.has_entry());
  memory.queue[offsetof(mlx5_cqe64, op_own)] = std::byte{MLX5_CQE_RESP_SEND << 4};
  steps();
  CHECK(ring.drain(8, [&](const mlx5_cqe64&) { CHECK(steps() == "order_owner_before_entry "); }) == 1);
  CHECK(steps() == "order_entries_before_record RECORD ");
  ring.arm(1);
  CHECK(steps() == "RECORD order_arm_record_before_doorbell REGISTER flush_arm_doorbell ");
}

TEST_CASE_FIXTURE(Traced, "a receive slot is linked before its barrier, and counted after it") {
  ReceiveList list({.buf = memory.queue.data(), .dbrec = memory.records.data(), .stride = 32, .tail = 7},
                   ReceiveBuffers{});
  CHECK(steps() == "QUEUE order_slots_before_record RECORD ");
  list.recycle(1);
  list.publish();
  CHECK(steps() == "QUEUE order_slots_before_record RECORD ");
}

}  // namespace
}  // namespace heddle::verbs::mlx5
