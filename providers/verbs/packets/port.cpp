#include "packets/port.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "fault.hpp"
#include "packets/flow.hpp"

namespace heddle::verbs::packets {
namespace {

/// An Ethernet header and one VLAN tag, which the MTU leaves out.
constexpr std::uint32_t frame_overhead = 18;
/// Looking for asynchronous events is a system call, so steady polling does it no more often than this.
constexpr std::int64_t look_interval_ns = 100'000'000;
/// What an mlx5 pins for each entry, to tell whether the locked-memory limit explains a refusal.
constexpr std::uint64_t entry_bytes = 128;

Link link_for(const heddle_port_params& params) {
  if (*params.variant) {
    throw Failure(HEDDLE_CAUSE_SETTING, fmt::format("the verbs provider has no variant \"{}\"", params.variant));
  }
  const Options options = Options::read(*params.host);
  return Link::choose(*params.device ? params.device : options.device, options.port);
}

std::uint32_t max_frame_for(const Link& link, std::uint64_t wanted) {
  const std::uint32_t most = link.interface.mtu + frame_overhead;
  if (wanted > most && !link.interface.name.empty()) {
    throw Failure(HEDDLE_CAUSE_SETTING, fmt::format("max_frame is {}, but {} has an MTU of {}, and so takes {} bytes",
                                                    wanted, link.interface.name, link.interface.mtu, most));
  }
  return wanted != 0 ? static_cast<std::uint32_t>(wanted) : most;
}

}  // namespace

Port::Port(const heddle_port_params& params)
    : link_(link_for(params)),
      max_frame_(max_frame_for(link_, params.max_frame)),
      channel_(device().own(ibv_create_comp_channel(device().context()), "create a completion channel")),
      waiter_(channel_->fd, device().context()->async_fd),
      async_events_(waiter_),
      subscription_(device(), link_.port, async_events_),
      receiver_(open_ring(std::max(params.receive_slots, 1U), 1)),
      sender_(open_ring(1, params.send_slots)),
      out_of_buffer_(link_.out_of_buffer()) {}

Port::Ring Port::open_ring(std::uint32_t receives, std::uint32_t sends) {
  const std::uint32_t slots = std::max(receives, sends);
  if (const auto most = static_cast<std::uint32_t>(device().limits().max_qp_wr); slots > most) {
    throw Failure(HEDDLE_CAUSE_LIMIT, fmt::format("a ring of {} takes {} slots, not {}", link_.place(), most, slots));
  }
  Ring ring;
  ibv_cq* queue = device().create_completions(receives + sends, async_events_, channel_.get());
  ring.completions = device().own(queue, "create a completion queue", slots * entry_bytes);
  ibv_qp_init_attr attributes{
      .qp_context = &async_events_,
      .send_cq = queue,
      .recv_cq = queue,
      .cap = {.max_send_wr = sends, .max_recv_wr = receives, .max_send_sge = 1, .max_recv_sge = 1},
      .qp_type = IBV_QPT_RAW_PACKET};
  ibv_qp* pair = ibv_create_qp(device().queue_domain(), &attributes);
  if (const int error = errno; !pair) link_.refuse("create a raw packet queue pair", error, slots * entry_bytes);
  ring.pair = device().own(pair, "");
  start(*pair);
  return ring;
}

void Port::start(ibv_qp& pair) const {
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    ibv_qp_attr attributes{.qp_state = state, .port_num = link_.port};
    const int error = ibv_modify_qp(&pair, &attributes, IBV_QP_STATE | (state == IBV_QPS_INIT ? IBV_QP_PORT : 0));
    if (error != 0) device().refuse("start a raw packet queue pair", error);
  }
}

void Port::describe(heddle_port_facts& facts) const noexcept {
  facts.device = device().name().c_str();
  facts.interface = link_.interface.name.c_str();
  facts.flags = (device().is_emulated() ? HEDDLE_PORT_EMULATED : 0) | (out_of_buffer_ ? HEDDLE_PORT_COUNTS_MISSED : 0);
  facts.max_frame = max_frame_;
  facts.number = link_.port;
  std::ranges::copy(link_.interface.address, facts.address);
}

void Port::register_pool(std::span<std::byte> memory) {
  pool_ = device().register_memory(memory, reinterpret_cast<std::uintptr_t>(memory.data()), HEDDLE_ACCESS_LOCAL_WRITE);
}

ibv_flow* Port::add_rule(const heddle_rule_spec& rule) {
  Handle<ibv_flow> flow = create_flow(link_, *receiver_.pair, rule);
  ibv_flow* const name = flow.get();
  flows_.emplace(name, std::move(flow));
  return name;
}

template <class Step>
void Port::attempt(Step step) noexcept {
  if (heddle_error error{}; !failure_ && guarded(&error, step) != HEDDLE_OK) {
    failure_ = error;
    waiter_.ignore_device();
    waiter_.wake();
  }
}

void Port::check(int error_number, const char* step) noexcept {
  if (error_number != 0) [[unlikely]]
    attempt([&] { device().refuse(step, error_number); });
}

void Port::fail(const ibv_wc& completion, bool is_send) noexcept {
  attempt([&] {
    const Fault fault{.send = is_send, .status = completion.status, .vendor_syndrome = completion.vendor_err};
    throw Failure(HEDDLE_CAUSE_OTHER, link_.place() + ": " + explain(fault).what());
  });
}

void Port::fill(std::span<void* const> buffers) noexcept {
  for (std::size_t index = 0; index < buffers.size(); ++index) {
    segments_[index] = {reinterpret_cast<std::uintptr_t>(buffers[index]), max_frame_, pool_->lkey};
    ibv_recv_wr* const next = index + 1 < buffers.size() ? &receives_[index + 1] : nullptr;
    receives_[index] = {.next = next, .sg_list = &segments_[index], .num_sge = 1};
  }
  receiver_.posted += buffers.size();
  ibv_recv_wr* refused = nullptr;
  check(ibv_post_recv(receiver_.pair.get(), receives_.data(), &refused), "post a receive");
}

void Port::send(std::span<const heddle_packet> packets) noexcept {
  for (std::size_t index = 0; index < packets.size(); ++index) {
    const auto length = static_cast<std::uint32_t>(packets[index].length);
    const bool is_last = index + 1 == packets.size();
    segments_[index] = {reinterpret_cast<std::uintptr_t>(packets[index].data), length, pool_->lkey};
    ibv_send_wr& request = sends_[index];
    request.wr_id = sender_.posted++;
    request.next = is_last ? nullptr : &sends_[index + 1];
    request.sg_list = &segments_[index];
    request.num_sge = 1;
    request.opcode = IBV_WR_SEND;
    request.send_flags = is_last ? IBV_SEND_SIGNALED : 0;  // its completion speaks for the burst
  }
  ibv_send_wr* refused = nullptr;
  check(ibv_post_send(sender_.pair.get(), sends_.data(), &refused), "post a send");
}

std::span<const ibv_wc> Port::poll(const Ring& ring, std::size_t most) noexcept {
  const int count = ibv_poll_cq(ring.completions.get(), static_cast<int>(most), completions_.data());
  check(count < 0 ? EIO : 0, "poll a completion queue");
  return std::span(completions_).first(std::max(count, 0));
}

/// An mlx5 carries on after a frame that overruns its buffer, but verbs lets a card stop the queue pair. A reset
/// empties it and its completions, and keeps its flows.
void Port::restart_receiver() {
  ibv_qp_attr attributes{.qp_state = IBV_QPS_RESET};
  if (const int error = ibv_modify_qp(receiver_.pair.get(), &attributes, IBV_QP_STATE)) {
    device().refuse("restart a queue pair after an oversized frame", error);
  }
  unused_ = receiver_.posted - std::exchange(receiver_.finished, receiver_.posted);
  start(*receiver_.pair);
}

std::size_t Port::receive(std::span<std::uint32_t> lengths) noexcept {
  std::size_t count = std::min(unused_, lengths.size());
  if (count != 0) [[unlikely]] {
    std::fill_n(lengths.begin(), count, HEDDLE_BUFFER_UNUSED);
    unused_ -= count;
    return count;
  }
  for (const ibv_wc& completion : poll(receiver_, lengths.size())) {
    ++receiver_.finished;
    const bool follows_overrun = std::exchange(was_overrun_, completion.status == IBV_WC_LOC_LEN_ERR);
    if (completion.status == IBV_WC_SUCCESS) [[likely]] {
      lengths[count++] = completion.byte_len;
    } else if (was_overrun_) {
      lengths[count++] = HEDDLE_BUFFER_OVERRUN;
    } else if (follows_overrun && completion.status == IBV_WC_WR_FLUSH_ERR) {
      lengths[count++] = HEDDLE_BUFFER_UNUSED;
      attempt([&] { restart_receiver(); });
      break;
    } else {
      lengths[count++] = HEDDLE_BUFFER_UNUSED;
      fail(completion, false);
    }
  }
  return count;
}

std::size_t Port::reap() noexcept {
  const std::uint64_t before = sender_.finished;
  for (std::size_t count = completions_.size(); count == completions_.size();) {
    const std::span found = poll(sender_, count);
    count = found.size();
    for (const ibv_wc& completion : found) {
      const bool has_left = completion.status == IBV_WC_SUCCESS;
      // Those before the first that fails have left.
      if (has_left || !failure_) sender_.finished = completion.wr_id + (has_left ? 1 : 0);
      if (!has_left) fail(completion, true);
    }
  }
  return sender_.finished - before;
}

void Port::arm(std::uint32_t wake_for) noexcept {
  const Waiter::Ready ready = waiter_.clear();
  if (ready.device) device().route_events();
  ibv_cq* queue = nullptr;
  for (void* context = nullptr; ready.completions && ibv_get_cq_event(channel_.get(), &queue, &context) == 0;) {
    ibv_ack_cq_events(queue, 1);
    (queue == sender_.completions.get() ? sender_ : receiver_).is_armed = false;
  }
  const auto arm_ring = [&](Ring& ring) {
    if (!std::exchange(ring.is_armed, true)) check(ibv_req_notify_cq(ring.completions.get(), 0), "ask for an event");
  };
  if (wake_for & HEDDLE_WAKE_FOR_RECEIVES) arm_ring(receiver_);
  if (wake_for & HEDDLE_WAKE_FOR_SENDS) arm_ring(sender_);
}

const heddle_error* Port::failure() noexcept {
  if (const std::int64_t now = coarse_tick(); now >= next_look_) {
    next_look_ = now + look_interval_ns;
    device().route_events();
  }
  if (waiter_.take_async_event()) {
    const bool is_dead = async_events_.has(IBV_EVENT_DEVICE_FATAL);
    if (is_dead || async_events_.has(IBV_EVENT_CQ_ERR)) {
      const char* reason = is_dead ? " has failed or was removed" : " reports a fatal error of a completion queue";
      attempt([&] { throw Failure(HEDDLE_CAUSE_OTHER, device().name() + reason); });
    }
    if (async_events_.take(IBV_EVENT_PORT_ERR)) ++counters_.outages;
  }
  return failure_ ? &*failure_ : nullptr;
}

void Port::count(heddle_port_counters& counters) noexcept {
  next_look_ = 0;
  failure();
  if (const std::optional<std::uint32_t> now = link_.out_of_buffer(); now && out_of_buffer_) {
    counters_.missed += *now - std::exchange(*out_of_buffer_, *now);
  }
  counters.missed = counters_.missed;
  counters.outages = counters_.outages;
}

}  // namespace heddle::verbs::packets
