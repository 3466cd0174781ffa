#include "assumptions/rig.hpp"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <cstring>
#include <thread>

#include "failure.hpp"
#include "queue_pair.hpp"

namespace heddle::verbs::assumptions {
namespace {

constexpr std::uint32_t queue_depth = 32;
constexpr std::uint32_t completion_entries = 256;

bool turns_readable(int descriptor, std::chrono::milliseconds limit) {
  pollfd watched{.fd = descriptor, .events = POLLIN};
  return TEMP_FAILURE_RETRY(::poll(&watched, 1, static_cast<int>(limit.count()))) > 0;
}

ibv_cq* create_completions(ibv_context* context, ibv_comp_channel* channel, std::uint32_t entry_size) {
  if (entry_size == 0) return ibv_create_cq(context, completion_entries, nullptr, channel, 0);
  ibv_cq_init_attr_ex common{.cqe = completion_entries, .channel = channel};
  mlx5dv_cq_init_attr own{.comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE,
                          .cqe_size = static_cast<std::uint16_t>(entry_size)};
  return ibv_cq_ex_to_cq(mlx5dv_create_cq(context, &common, &own));
}

}  // namespace

void Buffer::fill(std::uint8_t value) const { std::memset(bytes.data(), value, bytes.size()); }

bool Buffer::is_all(std::uint8_t value) const {
  // The last byte first, since it is the likeliest to be late.
  return bytes.back() == std::byte{value} && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

Rig::Rig(const Setup& setup, std::uint32_t entry_size)
    : Rig(setup.route, setup.options, std::make_shared<Device>(setup.device->context()->device), entry_size) {}

Rig::Rig(Route route, Options options, std::shared_ptr<Device> device, std::uint32_t entry_size)
    : route_(std::move(route)),
      options_(std::move(options)),
      device_(std::move(device)),
      channel_(device_->own(ibv_create_comp_channel(device_->context()), "create a completion channel")),
      completions_(device_->own(create_completions(device_->context(), channel_.get(), entry_size),
                                "create a completion queue")) {
  set_nonblocking(channel_->fd);
}

Buffer Rig::make_buffer(std::size_t length, unsigned access, std::optional<std::uint64_t> address) {
  std::byte* const data = pages_.emplace_back(length).data();
  const std::uint64_t first = address.value_or(reinterpret_cast<std::uintptr_t>(data));
  const std::string step = address ? fmt::format("register memory under the address {:#x}", first) : "register memory";
  access |= IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  ibv_mr* region = ibv_reg_mr_iova2(device_->domain(), data, length, first, access);
  // Some firmware has no strict order.
  if (!region && errno == EOPNOTSUPP)
    region = ibv_reg_mr_iova2(device_->domain(), data, length, first, access | IBV_ACCESS_RELAXED_ORDERING);
  regions_.push_back(device_->own(region, step.c_str(), length));
  return {{data, length}, first, region};
}

ibv_mw& Rig::make_window() {
  return *windows_.emplace_back(device_->own(ibv_alloc_mw(device_->domain(), IBV_MW_TYPE_2), "allocate a window"));
}

ibv_srq& Rig::make_shared_receives() {
  ibv_srq_init_attr shape{.attr = {.max_wr = queue_depth, .max_sge = 1}};
  return *shared_receives_.emplace_back(
      device_->own(ibv_create_srq(device_->domain(), &shape), "create a shared receive queue"));
}

ibv_qp& Rig::make_pair(ibv_srq* receives, std::uint64_t operations) {
  ibv_qp_init_attr_ex shape{
      .send_cq = completions_.get(),
      .recv_cq = completions_.get(),
      .srq = receives,
      .cap = {queue_depth, receives ? 0 : queue_depth, 1, receives ? 0U : 1U},
      .qp_type = IBV_QPT_RC,
      .comp_mask = IBV_QP_INIT_ATTR_PD | (operations != 0 ? std::uint32_t{IBV_QP_INIT_ATTR_SEND_OPS_FLAGS} : 0),
      .pd = device_->domain(),
      .send_ops_flags = operations};
  ibv_qp& pair =
      *pairs_.emplace_back(device_->own(ibv_create_qp_ex(device_->context(), &shape), "create a queue pair"));
  initialize(pair, *device_, route_);
  return pair;
}

Address Rig::address(ibv_qp& pair) const { return address_of(pair, *device_, route_, options_); }

void Rig::connect(ibv_qp& pair, const Address& own, const Address& peer) const {
  start_receiving(pair, *device_, route_, options_, own, peer);
  start_sending(pair, *device_, options_, own, peer);
}

Pairs Rig::connect(ibv_qp& requester, ibv_qp& responder) const {
  const Address asking = address(requester);
  const Address answering = address(responder);
  connect(requester, asking, answering);
  connect(responder, answering, asking);
  return {requester, responder};
}

Rig::Ticket Rig::post(ibv_qp& pair, ibv_wr_opcode opcode, const Buffer& local, Target remote) {
  ibv_sge segment = local.segment();
  ibv_send_wr request{.sg_list = &segment, .num_sge = 1, .opcode = opcode};
  request.wr.rdma = {remote.address, remote.key};
  return post(pair, request);
}

Rig::Ticket Rig::post_atomic(ibv_qp& pair, ibv_wr_opcode opcode, const Buffer& result, Target word,
                             std::uint64_t compare_or_add, std::uint64_t swap) {
  ibv_sge segment = result.segment();
  ibv_send_wr request{.sg_list = &segment, .num_sge = 1, .opcode = opcode};
  request.wr.atomic = {word.address, compare_or_add, swap, word.key};
  return post(pair, request);
}

Rig::Ticket Rig::post(ibv_qp& pair, ibv_send_wr request) {
  request.wr_id = take_ticket();
  request.send_flags = IBV_SEND_SIGNALED;
  ibv_send_wr* refused = nullptr;
  if (const int error = ibv_post_send(&pair, &request, &refused)) device_->refuse("post a request", error);
  return request.wr_id;
}

Rig::Ticket Rig::post_receive(ibv_qp& pair, const Buffer& buffer) {
  ibv_sge segment = buffer.segment();
  ibv_recv_wr request{.wr_id = take_ticket(), .sg_list = &segment, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  const int error =
      pair.srq ? ibv_post_srq_recv(pair.srq, &request, &refused) : ibv_post_recv(&pair, &request, &refused);
  if (error != 0) device_->refuse("post a receive", error);
  return request.wr_id;
}

// It does not sleep, since some checks must look at memory the moment that a completion appears.
std::optional<ibv_wc> Rig::look_for(Ticket ticket, Clock::duration limit) {
  if (const auto found = std::ranges::find(unclaimed_, ticket, &ibv_wc::wr_id); found != unclaimed_.end()) {
    const ibv_wc completion = *found;
    unclaimed_.erase(found);
    return completion;
  }
  for (const Clock::time_point deadline = Clock::now() + limit;;) {
    const bool is_last_look = Clock::now() >= deadline;
    ibv_wc completion{};
    const int count = ibv_poll_cq(completions_.get(), 1, &completion);
    if (count < 0) device_->refuse("poll a completion queue", EIO);
    if (count == 0) {
      if (is_last_look) return std::nullopt;
      std::this_thread::yield();
      continue;
    }
    ++polled_;
    if (completion.wr_id == ticket) return completion;
    unclaimed_.push_back(completion);
  }
}

ibv_wc Rig::await(Ticket ticket) {
  if (const std::optional<ibv_wc> completion = look_for(ticket, patience)) return *completion;
  throw Failure(HEDDLE_CAUSE_OTHER, fmt::format("a request did not complete within {} s", patience.count()));
}

ibv_wc Rig::complete(Ticket ticket, const char* what) {
  const ibv_wc completion = await(ticket);
  if (completion.status == IBV_WC_SUCCESS) return completion;
  throw Failure(HEDDLE_CAUSE_OTHER, fmt::format("{} failed: {} (vendor syndrome {:#x})", what, status_text(completion),
                                                completion.vendor_err));
}

void Rig::arm() {
  if (const int error = ibv_req_notify_cq(completions_.get(), 0)) device_->refuse("arm a completion queue", error);
}

bool Rig::has_event(std::chrono::milliseconds limit) const { return turns_readable(channel_->fd, limit); }

unsigned Rig::take_events() {
  unsigned count = 0;
  ibv_cq* queue = nullptr;
  for (void* context = nullptr; ibv_get_cq_event(channel_.get(), &queue, &context) == 0; ++count)
    ibv_ack_cq_events(queue, 1);
  return count;
}

std::optional<ibv_event_type> Rig::take_error_event(const ibv_qp& pair, std::chrono::milliseconds limit) {
  ibv_async_event event{};
  while (turns_readable(device_->context()->async_fd, limit) && ibv_get_async_event(device_->context(), &event) == 0) {
    ibv_ack_async_event(&event);
    const ibv_event_type type = event.event_type;
    const bool is_error = type == IBV_EVENT_QP_FATAL || type == IBV_EVENT_QP_REQ_ERR || type == IBV_EVENT_QP_ACCESS_ERR;
    if (is_error && event.element.qp == &pair) return type;
  }
  return std::nullopt;
}

void Rig::expose(mlx5dv_obj object, mlx5dv_obj_type type) const {
  if (const int error = mlx5dv_init_obj(&object, type)) device_->refuse("look into a queue of libmlx5", error);
}

mlx5dv_qp Rig::layout_of(ibv_qp& pair) const {
  mlx5dv_qp layout{};
  expose({.qp = {&pair, &layout}}, MLX5DV_OBJ_QP);
  return layout;
}

mlx5dv_srq Rig::layout_of(ibv_srq& receives) const {
  mlx5dv_srq layout{};
  expose({.srq = {&receives, &layout}}, MLX5DV_OBJ_SRQ);
  return layout;
}

Rig::Entry Rig::last_entry() const {
  mlx5dv_cq layout{};
  expose({.cq = {completions_.get(), &layout}}, MLX5DV_OBJ_CQ);
  // The flags are in an entry's last byte, whatever its size.
  const std::size_t end = std::size_t{(polled_ - 1) % layout.cqe_cnt + 1} * layout.cqe_size;
  const std::uint8_t flags = static_cast<const std::uint8_t*>(layout.buf)[end - 1];
  return {layout.cqe_size, (flags & (MLX5_INLINE_SCATTER_32 | MLX5_INLINE_SCATTER_64)) != 0};
}

}  // namespace heddle::verbs::assumptions
