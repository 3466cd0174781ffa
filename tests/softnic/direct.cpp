#include "direct.hpp"

#include <atomic>
#include <cstring>
#include <thread>

namespace rig {
namespace {

constexpr size_t block_words = 8;

void fence() { __sync_synchronize(); }

uint64_t two_fields(uint32_t first, uint32_t second) { return htobe64(uint64_t{first} << 32 | second); }

}  // namespace

mlx5dv_qp expose(const Qp& qp) {
  mlx5dv_qp exposed{};
  mlx5dv_obj object{.qp = {qp.get(), &exposed}};
  require(mlx5dv_init_obj(&object, MLX5DV_OBJ_QP) == 0, "mlx5dv_init_obj");
  return exposed;
}

mlx5dv_srq expose(ibv_srq* srq) {
  mlx5dv_srq exposed{};
  mlx5dv_obj object{.srq = {srq, &exposed}};
  require(mlx5dv_init_obj(&object, MLX5DV_OBJ_SRQ) == 0, "mlx5dv_init_obj");
  return exposed;
}

Wqe DirectQueue::start_write(size_t remote_offset, size_t data_segments) const {
  const auto segments = static_cast<uint32_t>(2 + data_segments);
  Wqe wqe{two_fields(uint32_t{head_} << 8 | MLX5_OPCODE_RDMA_WRITE, number_ << 8 | segments),
          two_fields(MLX5_WQE_CTRL_CQ_UPDATE, 0), htobe64(device_.address(remote_offset)),
          two_fields(device_.mr->rkey, 0)};
  wqe.resize((segments + 3) / 4 * block_words);
  return wqe;
}

Wqe DirectQueue::inline_write(size_t remote_offset, std::span<const uint8_t> data) const {
  Wqe wqe = start_write(remote_offset, (sizeof(uint32_t) + data.size() + 15) / 16);
  wqe[4] = two_fields(MLX5_INLINE_SEG | static_cast<uint32_t>(data.size()), 0);
  std::memcpy(reinterpret_cast<char*>(&wqe[4]) + sizeof(uint32_t), data.data(), data.size());
  return wqe;
}

Wqe DirectQueue::write(size_t remote_offset, ibv_sge source) const {
  Wqe wqe = start_write(remote_offset, 1);
  wqe[4] = two_fields(source.length, source.lkey);
  wqe[5] = htobe64(source.addr);
  return wqe;
}

void DirectQueue::enqueue(const Wqe& wqe) {
  for (size_t word = 0; word < wqe.size(); word += block_words) {
    const size_t block = head_++ & (queue_.sq.wqe_cnt - 1);
    std::memcpy(static_cast<uint64_t*>(queue_.sq.buf) + block * block_words, &wqe[word], MLX5_SEND_WQE_BB);
  }
}

void DirectQueue::write_record() const {
  fence();
  queue_.dbrec[MLX5_SND_DBR] = htobe32(head_);
  fence();
}

volatile uint64_t* Register::next_half() {
  auto* half = reinterpret_cast<volatile uint64_t*>(static_cast<char*>(queue_.bf.reg) + offset_);
  offset_ ^= queue_.bf.size;
  return half;
}

void Register::ring(const Wqe& wqe, size_t words) {
  volatile uint64_t* half = next_half();
  for (size_t word = 0; word < words; ++word) half[word] = wqe[word];
  fence();
}

DirectCq::DirectCq(const Device& device) {
  mlx5dv_obj object{.cq = {device.cq.get(), &cq_}};
  require(mlx5dv_init_obj(&object, MLX5DV_OBJ_CQ) == 0, "mlx5dv_init_obj");
}

mlx5_cqe64 DirectCq::take() {
  mlx5_cqe64& entry = static_cast<mlx5_cqe64*>(cq_.buf)[consumed_ & (cq_.cqe_cnt - 1)];
  const bool odd_lap = consumed_ & cq_.cqe_cnt;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (;; std::this_thread::yield()) {
    const uint8_t op_own = std::atomic_ref{entry.op_own}.load();
    if (op_own >> 4 != MLX5_CQE_INVALID && (op_own & MLX5_CQE_OWNER_MASK) == odd_lap) break;
    require(std::chrono::steady_clock::now() < deadline, "waiting for a CQE");
  }
  const mlx5_cqe64 copy = entry;
  std::atomic_ref{cq_.dbrec[0]}.store(htobe32(++consumed_ & 0xff'ffff));
  return copy;
}

uint16_t DirectCq::take_send() {
  const mlx5_cqe64 cqe = take();
  require(cqe.op_own >> 4 == MLX5_CQE_REQ, "a send");
  return be16toh(cqe.wqe_counter);
}

uint32_t DirectCq::arm_word(uint32_t sequence, bool solicited_only) const {
  return (sequence & 3) << 28 | (solicited_only ? MLX5_CQ_DB_REQ_NOT_SOL : MLX5_CQ_DB_REQ_NOT) | consumed_;
}

void DirectCq::write_arm_record(uint32_t word) const { std::atomic_ref{cq_.dbrec[1]}.store(htobe32(word)); }

void DirectCq::ring_arm_doorbell(uint32_t word) const {
  *reinterpret_cast<volatile uint64_t*>(static_cast<char*>(cq_.cq_uar) + MLX5_CQ_DOORBELL) = two_fields(word, cq_.cqn);
  fence();
}

void DirectCq::arm(uint32_t sequence, bool solicited_only) const {
  write_arm_record(arm_word(sequence, solicited_only));
  ring_arm_doorbell(arm_word(sequence, solicited_only));
}

}  // namespace rig
