#include "queues.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "prefetch.hpp"

namespace heddle::verbs {
namespace {

constexpr std::uint32_t max_ring = 16384;  // completions name a WQE in 16 bits, and we compare those with a sign
constexpr std::uint32_t inline_step = 16;
constexpr std::uint32_t max_transfer = 1U << 30;

// What an mlx5 pins for each entry, to tell whether the locked-memory limit explains a refusal.
constexpr std::uint64_t receive_bytes = 128;
constexpr std::uint64_t request_overhead = 256;

void check_limit(const Setup& setup, const char* key, std::uint64_t value, std::uint64_t limit) {
  if (value <= limit) return;
  throw Failure(HEDDLE_CAUSE_SETTING,
                fmt::format("{} is {}, but {} allows at most {}", key, value, setup.route.place(), limit));
}

Setup checked(const Setup& setup) {
  const Options& options = setup.options;
  const ibv_device_attr& limits = setup.device->limits();
  check_limit(setup, "verbs.mtu", options.mtu.value_or(0), setup.route.port.mtu);
  check_limit(setup, "verbs.message_size", options.message_size, setup.route.port.max_transfer);
  check_limit(setup, "verbs.send_queue", options.send_queue, std::min<std::uint32_t>(limits.max_qp_wr, max_ring));
  const std::uint64_t receives =
      setup.device->shares_receives() ? limits.max_srq_wr : std::uint64_t{own_slots_divisor} * limits.max_qp_wr;
  check_limit(setup, "verbs.receive_queue", options.receive_queue.value_or(0),
              std::min<std::uint64_t>(receives, max_ring));
  check_limit(setup, "verbs.completion_queue", options.completion_queue.value_or(0), limits.max_cqe + std::uint64_t{1});
  return setup;
}

Handle<ibv_cq> create_completions(const Setup& setup, std::uint32_t size, ibv_comp_channel* channel,
                                  AsyncEvents& async_events) {
  // Drivers add a spare entry and round up to a power of two.
  ibv_cq* queue = setup.device->create_completions(size - 1, async_events, channel);
  return setup.device->own(queue, "create a completion queue", std::bit_ceil(size) * completion_bytes);
}

std::optional<ReceiveBuffers> shared_buffers(const Setup& setup, const QueueSizes& sizes) {
  if (sizes.shared_slots == 0) return std::nullopt;
  return ReceiveBuffers(*setup.device, sizes.slots_for(1), sizes.shared_slots, setup.options.message_size,
                        setup.relaxes_order);
}

}  // namespace

Queues::Queues(const Setup& setup)
    : setup_(checked(setup)),
      sizes_(options(), device().limits(), LockedMemory::room()),
      channel_(device().own(ibv_create_comp_channel(device().context()), "create a completion channel")),
      waiter_(channel_->fd, device().context()->async_fd),
      async_events_(waiter_),
      subscription_(device(), route().port.number, async_events_),
      buffers_(shared_buffers(setup_, sizes_)),
      flush_word_(device(), flush_length, HEDDLE_ACCESS_REMOTE_READ | HEDDLE_ACCESS_REMOTE_ONLY),
      flush_sink_(device(), flush_length, HEDDLE_ACCESS_LOCAL_WRITE),
      completions_(create_completions(setup_, sizes_.completions, channel_.get(), async_events_)) {
  // Every receive slot has its completion slot, and each connection one more, so that it can always post. A share of
  // the queue is kept for loans: a smaller one where connections need so many for themselves.
  const std::uint32_t spare = static_cast<std::uint32_t>(completions_->cqe) - sizes_.shared_slots;
  slot_pool_.free = spare / (buffers_ ? 2 : 4);
  max_connections_ = (spare - slot_pool_.free) / (1 + own_slots());
  if (!buffers_) return;
  replace_receives();
  log().info(fmt::format("verbs: up to {} receive slots, {} for each peer, and up to {} connections",
                         sizes_.shared_slots, sizes_.credits, max_connections_));
}

bool Queues::add_slots_for(std::size_t peers) try {
  if (!buffers_ || buffers_->count() >= sizes_.slots_for(peers)) return false;
  const std::uint32_t count = sizes_.slots_for(peers, LockedMemory::room() + buffers_->count() * sizes_.slot_bytes);
  if (count <= buffers_->count()) return false;
  buffers_->grow(device(), count);
  return true;
} catch (const Failure& failure) {
  log().info(fmt::format("verbs: {} peers share {} receive slots: {}", peers, buffers_->count(), failure.what()));
  return false;
}

void Queues::replace_receives() {
  // Spare WQEs let an mlx5's be posted in order, however they complete. Drivers add one more.
  const std::uint32_t wqes = std::min<std::uint32_t>(2 * sizes_.shared_slots - 1, device().limits().max_srq_wr);
  ibv_srq_init_attr attributes{.srq_context = &async_events_, .attr = {.max_wr = wqes, .max_sge = 1}};
  ibv_srq* queue = ibv_create_srq(device().queue_domain(), &attributes);
  receives_ = device().own(queue, "create a shared receive queue", wqes * receive_bytes);
}

void Queues::choose_shape(const std::function<QueueShape(std::uint32_t)>& shape_for) {
  // No query gives the limit, so it is found by trying.
  shape_ = shape_for(std::min(options().inline_bytes, max_inline));
  while (shape_.inline_bytes != 0 &&
         !Handle<ibv_qp>(create_queue_pair(shape_, completions(), receives(), async_events_))) {
    shape_ = shape_for((shape_.inline_bytes - 1) / inline_step * inline_step);
  }
  if (shape_.inline_bytes == 0) make_queue_pair(async_events_);  // throws if inline data was never the obstacle
  if (shape_.inline_bytes != options().inline_bytes) {
    log().info(fmt::format("verbs: {} takes {} bytes inline, not the {} of verbs.inline", device().name(),
                           shape_.inline_bytes, options().inline_bytes));
  }
}

Handle<ibv_qp> Queues::make_queue_pair(AsyncEvents& async_events) {
  return device().own(create_queue_pair(shape_, completions(), receives(), async_events), "create a queue pair",
                      shape_.requests * (shape_.inline_bytes + request_overhead) + shape_.receives * receive_bytes);
}

void Queues::describe(heddle_capabilities& capabilities) const noexcept {
  capabilities.device = device().name().c_str();
  capabilities.flags = HEDDLE_CAP_ONE_SIDED | HEDDLE_CAP_SEND_AFTER_WRITE | HEDDLE_CAP_SENDER_FREE |
                       HEDDLE_CAP_TARGET_FREE | HEDDLE_CAP_ABORT | HEDDLE_CAP_REVOKE | HEDDLE_CAP_REGISTER_LOCAL |
                       HEDDLE_CAP_BONDS;
  if (setup_.paging == Paging::used) capabilities.flags |= HEDDLE_CAP_ON_DEMAND;
  if (device().has_atomics()) capabilities.flags |= HEDDLE_CAP_ATOMICS;
  if (offers_windows_) capabilities.flags |= HEDDLE_CAP_WINDOWS;
  capabilities.device_flags = route().device_flags();
  capabilities.max_message = options().message_size;
  capabilities.receive_slots = sizes_.credits;
  const bool header_fits = shape_.inline_bytes >= sizeof(heddle_header);
  capabilities.max_inject = header_fits ? std::min(shape_.inline_bytes, options().message_size) : 0;
  capabilities.max_inject_write = shape_.inline_bytes;
  capabilities.max_transfer = std::min(route().port.max_transfer, max_transfer);
  capabilities.registration_domain = reinterpret_cast<std::uintptr_t>(&device());
}

std::unique_ptr<Registration> Queues::register_memory(std::span<std::byte> memory, std::uint32_t access) const {
  if (!setup_.relaxes_order) access &= ~HEDDLE_ACCESS_RELAXED;
  const MemoryPolicy policy{.could_page = setup_.paging == Paging::turned_off,
                            .keeps_order = options().relaxed_ordering == "false"};
  auto registration = std::make_unique<Registration>(setup_.device, memory, access, policy);
  if (access & HEDDLE_ACCESS_ON_DEMAND)
    prefetch(*registration, (access & (HEDDLE_ACCESS_LOCAL_WRITE | HEDDLE_ACCESS_REMOTE_WRITE)) != 0);
  return registration;
}

std::unique_ptr<Registration> Queues::register_range(const heddle_device_range& range, std::uint32_t access) const {
  if (!setup_.relaxes_order) access &= ~HEDDLE_ACCESS_RELAXED;
  const MemoryPolicy policy{.keeps_order = options().relaxed_ordering == "false"};
  return std::make_unique<Registration>(setup_.device, range, access & ~HEDDLE_ACCESS_ON_DEMAND, policy);
}

std::optional<Failure> Queues::port_outage() const {
  if (!device().port_is_down(route().port.number)) return std::nullopt;
  return failure_from([&] {
    return Failure(
        HEDDLE_CAUSE_OTHER,
        route().place() + " has gone down. Check its cable, its switch and, on InfiniBand, the subnet manager");
  });
}

}  // namespace heddle::verbs
