#include "mlx5/takeover.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdlib>
#include <string_view>

#include "failure.hpp"
#include "mlx5/umr.hpp"

namespace heddle::verbs::mlx5 {
namespace {

void expose(const Device& device, mlx5dv_obj object, mlx5dv_obj_type type) {
  if (const int error = mlx5dv_init_obj(&object, type)) device.refuse("take a queue over from libmlx5", error);
}

void require(bool expected, const Device& device, const char* what) {
  if (expected) return;
  throw Failure(HEDDLE_CAUSE_OTHER,
                fmt::format("libmlx5 gives {} a {} that the mlx5 path does not know", device.name(), what));
}

/// libmlx5's switch, for hosts on which write-combining is slow or missing. Any value but "0" sets it.
bool blue_flame_is_off() noexcept {
  const char* value = std::getenv("MLX5_SHUT_UP_BF");
  return value && std::string_view(value) != "0";
}

std::uint32_t largest_write(std::uint32_t inline_bytes) noexcept {
  return blocks_for(write_data_offset + inline_bytes);
}
std::uint32_t largest_wqe(std::uint32_t inline_bytes) noexcept {
  return std::max(largest_write(inline_bytes), bind_blocks);
}

}  // namespace

CompletionRing take_completions(const Device& device, ibv_cq* queue) {
  mlx5dv_cq layout{};
  expose(device, {.cq = {queue, &layout}}, MLX5DV_OBJ_CQ);
  require(std::has_single_bit(layout.cqe_cnt) && (layout.cqe_size == 64 || layout.cqe_size == 128) && layout.cq_uar,
          device, "completion queue");
  return CompletionRing(layout);
}

ReceiveList take_receives(const Device& device, ibv_srq* queue, const ReceiveBuffers& buffers) {
  mlx5dv_srq layout{};
  expose(device, {.srq = {queue, &layout}}, MLX5DV_OBJ_SRQ);
  require(layout.head == 0 && layout.tail > buffers.capacity() && layout.stride == ReceiveList::stride, device,
          "shared receive queue");
  return {layout, buffers};
}

ThreadDomain::ThreadDomain(Device& device) : device_(device) {
  ibv_td_init_attr thread{};
  thread_.reset(ibv_alloc_td(device.context(), &thread));
  if (!thread_) {
    refusal_ = errno;
    return;
  }
  ibv_pd* parent = device.queue_memory().allocate_domain(*device.domain(), thread_.get());
  parent_ = device.own(parent, "allocate a parent domain");
}

ThreadDomain::~ThreadDomain() {
  for (const auto& [address, doorbell] : doorbells_) device_.save_doorbell_half(address, doorbell.half);
}

QueueShape ThreadDomain::shape_for(std::uint32_t blocks, std::uint32_t inline_bytes) const noexcept {
  // libmlx5 sizes the ring for its largest WQE, which is no larger than ours once it knows the operations. That
  // is all it does with them. Naming atomics or binds would make it allow for inline data behind one.
  const std::uint32_t largest = largest_write(inline_bytes);
  const std::uint32_t requests = std::max(blocks / largest, 2U);
  return {.domain = parent_ ? parent_.get() : device_.queue_domain(),
          .requests = requests,
          .segments = 1,
          .inline_bytes = inline_bytes,
          .operations = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ,
          .window = std::bit_ceil(requests * largest) - (largest_wqe(inline_bytes) - 1)};
}

SendRing ThreadDomain::take_ring(ibv_qp* pair, const QueueShape& shape) {
  mlx5dv_qp layout{};
  expose(device_, {.qp = {pair, &layout}}, MLX5DV_OBJ_QP);
  require(layout.sq.stride == block_size && std::has_single_bit(layout.sq.wqe_cnt) &&
              layout.sq.wqe_cnt >= shape.window + largest_wqe(shape.inline_bytes) - 1,
          device_, "send queue");
  require(layout.bf.reg, device_, "doorbell register");
  // libmlx5 copies WQEs to a shared BlueFlame register under a lock that we cannot take.
  if (!thread_ && layout.bf.size != 0) device_.refuse("allocate a thread domain", refusal_);
  auto known = doorbells_.find(layout.bf.reg);
  if (known == doorbells_.end()) {
    const auto first_half = reinterpret_cast<std::uintptr_t>(layout.bf.reg);
    const Doorbell doorbell{
        .half = device_.saved_doorbell_half(layout.bf.reg),
        .toggle = first_half ^ (first_half + layout.bf.size),
        .blocks = blue_flame_is_off() ? 0 : std::min(layout.bf.size / block_size, max_flame_blocks)};
    known = doorbells_.emplace(layout.bf.reg, doorbell).first;
  }
  return {layout, known->second};
}

}  // namespace heddle::verbs::mlx5
