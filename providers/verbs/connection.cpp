#include "connection.hpp"

#include <fmt/format.h>  // defines format_to_n, which Clang names otherwise than the library does

#include "queue_pair.hpp"
#include "transport.hpp"

namespace heddle::verbs {
namespace {

using namespace std::chrono_literals;

/// A working device flushes a queue pair in far less. After this it is destroyed regardless, which also stops it.
constexpr auto teardown_limit = 2s;
/// Soft-RoCE in older kernels, 6.1 among them, never raises the last-WQE event, but lets go of a slot within this.
constexpr auto soft_roce_grace = 10ms;
/// With the default verbs.ack_timeout, the device has sent the read three times by then.
constexpr auto probe_limit = 2500ms;
/// How long a queue pair that an event says has failed may take to complete its work.
constexpr auto error_completion_limit = 1s;

std::optional<Meaning> failure_in(const AsyncEvents& async_events) noexcept {
  if (async_events.has(IBV_EVENT_QP_ACCESS_ERR)) return trespass;
  if (async_events.has(IBV_EVENT_QP_REQ_ERR)) return invalid_request;
  if (!async_events.has(IBV_EVENT_QP_FATAL)) return std::nullopt;
  return Meaning{HEDDLE_CAUSE_OTHER, "the device reports a fatal error of the queue pair"};
}

std::shared_ptr<OwnReceives> receives_for(const Queues& queues) {
  if (queues.own_slots() == 0) return nullptr;
  return std::make_shared<OwnReceives>(queues.device(), queues.own_slots(), queues.options().message_size,
                                       queues.relaxes_order());
}

}  // namespace

Connection::Connection(Transport& transport, void* owner)
    : window_(transport.queues().slot_pool(), transport.queues().shape().window),
      owner_(owner),
      transport_(transport),
      queues_(transport.queues()),
      route_(transport.current_route()),
      flush_registration_{.local_key = queues_.flush_sink().local_key()},
      async_events_(queues_.waiter()),
      receives_(receives_for(queues_)),
      pair_(queues_.make_queue_pair(async_events_)) {
  initialize(*pair_, queues_.device(), route());
  local_ = address_of(*pair_, queues_.device(), route(), queues_.options());
  local_.flush_address = queues_.flush_word().remote_address();
  local_.flush_key = queues_.flush_word().remote_key();
}

void Connection::prepare_for(const Address& peer) {
  check_reachable(local_, peer);
  if (const int error = receives_ ? receives_->start(*pair_) : 0) queues_.device().refuse("post receives", error);
}

/// The core asks for the details as soon as it has begun to connect.
const Address* Connection::known_peer() const noexcept {
  if (resolution_) return &resolution_->peer;
  return peer_ ? &*peer_ : nullptr;
}

std::uint16_t Connection::mtu() const noexcept {
  return known_peer() ? std::min(local_.mtu, known_peer()->mtu) : local_.mtu;
}

std::uint32_t Connection::ece() const noexcept { return known_peer() ? agreed_ece(local_, *known_peer()) : 0; }

void Connection::connect(const Address& peer) {
  prepare_for(peer);
  start_receiving(*pair_, queues_.device(), route(), queues_.options(), local_, peer);
  finish_connect(peer);
}

/// The kernel finds the peer's MAC address while it gives a queue pair its path, and waits up to a second for that.
void Connection::begin_connect(const Address& peer) {
  const heddle_setup_thread* const thread = queues_.setup_thread();
  if (!thread || !route().port.ethernet) return connect(peer);
  prepare_for(peer);
  resolution_ = std::make_unique<Resolution>();
  resolution_->peer = peer;
  const auto step = [](void* self) { static_cast<Connection*>(self)->resolve(); };
  const auto done = [](void* self) { static_cast<Connection*>(self)->on_resolved(); };
  if (thread->run(thread, step, done, this) == HEDDLE_OK) return;
  resolve();
  on_resolved();
}

void Connection::resolve() noexcept {
  if (!resolution_->is_wanted) return;
  resolution_->result = guarded(&resolution_->error, [&] {
    start_receiving(*pair_, queues_.device(), route(), queues_.options(), local_, resolution_->peer);
  });
}

void Connection::on_resolved() noexcept {
  const std::unique_ptr<Resolution> resolution = std::move(resolution_);
  heddle_error& error = resolution->error;
  if (resolution->result != HEDDLE_OK || guarded(&error, [&] { finish_connect(resolution->peer); }) != HEDDLE_OK)
    fail(failure_from([&] { return Failure(static_cast<heddle_cause>(error.cause), error.message); }));
  if (state_ == State::closing) tear_down();
}

void Connection::finish_connect(const Address& peer) {
  peer_ = peer;
  flush_ = {.data = queues_.flush_sink().data(),
            .length = flush_length,
            .registration = &flush_registration_,
            .remote_address = peer.flush_address,
            .remote_key = peer.flush_key};
  start_sending(*pair_, queues_.device(), queues_.options(), local_, peer);
  queues_.log().debug(fmt::format("verbs: connected {} to {} with MTU {}", local_.text(), peer.text(), mtu()));
  if (state_ != State::created) return;
  state_ = State::connected;
  if (!needs_probe_) return transport_.notify(HEDDLE_EVENT_CONNECTED, *this, nullptr);
  post_probe();
  transport_.await_completions(*this, probe_limit);
}

void Connection::end_wait() noexcept {
  fail_by_event(window_.empty());
  if (state_ != State::connected) return;
  if (window_.empty()) {
    needs_probe_ = false;
    return transport_.notify(HEDDLE_EVENT_CONNECTED, *this, nullptr);
  }
  fail(queues_.port_outage().value_or(failure_from([&] {
    return failed_probe(
        {HEDDLE_CAUSE_PEER_LOST, fmt::format("the peer does not answer within {} ms", probe_limit.count())});
  })));
}

Failure Connection::failed_probe(const Failure& why) const {
  const bool gids_known = local_.gid.is_unicast() && peer_->gid.is_unicast();
  const bool is_apart = !route().port.ethernet && gids_known && !local_.gid.shares_prefix(peer_->gid, 64);
  return {why.cause(), fmt::format("the path failed its first read, {}: {}",
                                   is_apart ? "and the two ports are on different InfiniBand subnets"
                                            : "so the two ports may be on fabrics that do not reach each other",
                                   why.what())};
}

heddle_result Connection::refuse_post() noexcept {
  if (state_ != State::connected) return HEDDLE_FAILED;
  ring();  // the work that fills the window cannot complete until the device knows of it
  transport_.note_full();
  return HEDDLE_FULL;
}

heddle_result Connection::open_window(const heddle_work& work, std::uint32_t access, heddle_window** opened) noexcept {
  *opened = nullptr;
  if (state_ != State::connected) return HEDDLE_FAILED;
  // It may be that of another transport, which has no windows.
  const auto& registration = *static_cast<const Registration*>(work.registration);
  const bool is_possible = registration.takes_windows() && work.length <= longest_memory_window;
  MemoryWindow* const window = is_possible ? queues_.memory_windows().spare() : nullptr;
  if (!window) [[unlikely]] {
    ring();  // earlier work may have counted on this post's doorbell
    return HEDDLE_OK;
  }
  const Binding binding{.window = window->handle.get(),
                        .key = ibv_inc_rkey(window->handle->rkey),
                        .region = registration.region(),
                        .address = registration.address_of(work.data),
                        .length = work.length,
                        .readable = (access & HEDDLE_ACCESS_REMOTE_READ) != 0,
                        .writable = (access & HEDDLE_ACCESS_REMOTE_WRITE) != 0};
  if (const heddle_result posted = post_bind(binding, work.flags); posted != HEDDLE_OK) return posted;
  window->remote_address = binding.address;
  window->remote_key = window->handle->rkey = binding.key;  // the next bind names this, and few drivers update it
  memory_windows_.add(*window);
  *opened = window;
  return HEDDLE_OK;
}

void Connection::on_fault(const Fault& fault) noexcept {
  if (fault.status == IBV_WC_WR_FLUSH_ERR) {
    // A flush is only a symptom. That of a receive may overtake the cause, which is on its way by another route.
    if (!fault.send) return;
    if (state_ == State::connected) queues_.device().route_events();
    fail_by_event();
  }
  if (state_ == State::connected) {
    // A peer cannot answer through a port that is down, and is not to blame.
    const auto outage = fault.status == IBV_WC_RETRY_EXC_ERR ? queues_.port_outage() : std::nullopt;
    const bool is_unreachable = needs_probe_ && fault.status == IBV_WC_RETRY_EXC_ERR;
    fail(outage.value_or(failure_from([&] { return is_unreachable ? failed_probe(explain(fault)) : explain(fault); })));
  }
  if (!fault.send) return;
  memory_windows_.deallocate();  // the queue pair has stopped, and an invalidate that comes back must still hold
  while (const SendWindow::Signal* oldest = window_.oldest()) {
    if (static_cast<std::int16_t>(fault.index - oldest->start) < 0) break;
    return_oldest();
  }
}

void Connection::on_unexpected_completion(std::uint16_t index) noexcept {
  fail(failure_from([&] {
    return Failure(HEDDLE_CAUSE_OTHER,
                   fmt::format("the device completed WQE {}, which was not the next one due", index));
  }));
}

void Connection::check_async_events() noexcept {
  if (state_ != State::connected || window_.empty() || !failure_in(async_events_)) return fail_by_event();
  // Some drivers raise these events for our own failed requests too: bnxt_re calls exhausted retries an access error.
  // A completion then has the true status. If all our work is merely flushed, the event is the cause.
  signal_tail();
  transport_.await_completions(*this, error_completion_limit);
}

void Connection::fail_by_event(bool may_blame_peer) noexcept {
  if (const std::optional<Meaning> event = failure_in(async_events_))
    fail(failure_from([&] { return Failure(may_blame_peer ? event->cause : HEDDLE_CAUSE_OTHER, event->text); }));
}

void Connection::on_port_down() noexcept {
  if (state_ != State::connected) return;
  if (!needs_probe_) return transport_.notify(HEDDLE_EVENT_OUTAGE, *this, nullptr);
  if (const std::optional<Failure> outage = queues_.port_outage()) fail(*outage);
}

void Connection::fail(const Failure& failure) noexcept {
  if (state_ == State::failed || state_ == State::closing) return;
  state_ = State::failed;
  stop_posting();
  transport_.notify(HEDDLE_EVENT_FAILED, *this, &error_for(failure));
}

const heddle_error& Connection::error_for(const Failure& failure) noexcept try {
  error_ = std::make_unique<heddle_error>();
  store_error(*error_, failure.cause(),
              fmt::format("{} [device {}, {}; peer {}; MTU {}]", failure.what(), route().place(), local_.text(),
                          peer_ ? peer_->text() : "not yet known", mtu()));
  return *error_;
} catch (const std::bad_alloc&) {
  static const heddle_error plain = [] {
    heddle_error error{};
    store_error(error, unexplained.cause(), unexplained.what());
    return error;
  }();
  return plain;
}

void Connection::stop_posting() noexcept {
  window_.close();
  if (receives_) receives_->stop();
}

void Connection::return_oldest() noexcept {
  if (void* context = window_.pop()) transport_.notify(HEDDLE_EVENT_RETURNED, *this, context);
}

/// Unsignalled work that succeeds leaves no trace, so only a later completion can show that it is over.
void Connection::signal_tail() noexcept {
  if (window_.has_unsignalled_tail()) post_marker();
  ring();
}

void Connection::return_slots_if_idle() noexcept {
  if (state_ != State::connected || !window_.was_idle()) return;
  signal_tail();
  window_.shrink(1);
}

void Connection::disconnect() noexcept {
  state_ = State::closing;
  stop_posting();
  if (!resolution_) return tear_down();
  resolution_->is_wanted = false;
}

void Connection::tear_down() noexcept {
  halted_at_ = Clock::now();
  if (peer_) {
    halt(*pair_);
    memory_windows_.deallocate();
    signal_tail();
  }
  transport_.begin_teardown(*this);
}

Clock::time_point Connection::drained_at() const noexcept {
  if (!peer_ || transport_.is_broken()) return halted_at_;
  if (!window_.empty()) return halted_at_ + teardown_limit;
  if (receives_) return receives_->is_drained() ? halted_at_ : halted_at_ + teardown_limit;
  // Until this event the queue pair may hold a shared receive slot, which destroying it would lose.
  if (async_events_.has(IBV_EVENT_QP_LAST_WQE_REACHED)) return halted_at_;
  return queues_.device().is_soft_roce() ? halted_at_ + soft_roce_grace : halted_at_ + teardown_limit;
}

const char* Connection::overdue_step() const noexcept {
  if (!window_.empty()) return "flush the sends";
  return receives_ ? "flush the receives" : "raise the last-WQE event";
}

void Connection::release() noexcept {
  if (drained_at() == halted_at_ + teardown_limit) {
    std::array<char, 256> text{};
    fmt::format_to_n(text.data(), text.size() - 1,
                     "verbs: {} did not {} for queue pair {:#x} within {} s; destroying it anyway",
                     queues_.device().name(), overdue_step(), number(), teardown_limit.count());
    queues_.log().warn(text.data());
    if (!receives_) transport_.note_lost_slot();
  }
  pair_.reset();
  while (window_.oldest()) return_oldest();
  transport_.notify(HEDDLE_EVENT_RELEASED, *this, nullptr);
}

}  // namespace heddle::verbs
