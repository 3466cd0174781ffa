#include "connection.hpp"

#include <fmt/core.h>

#include <cstdio>

#include "transport.hpp"

namespace heddle::shm {

Connection::Connection(Transport& transport, void* owner, bool is_dialler)
    : owner_(owner), transport_(transport), is_dialler_(is_dialler), address_(transport.address()) {
  if (!is_dialler) return;
  address_.name = random_token();
  address_.secret = random_token();
  line_.await(address_.name);
}

Connection::~Connection() { leave(); }

void Connection::connect(const Address& peer) {
  if (peer.ring_size < least_ring || peer.ring_size > largest_ring || peer.ring_size % cache_line != 0) {
    throw Failure(HEDDLE_CAUSE_NONSENSE, fmt::format("the peer asks for rings of {} bytes", peer.ring_size));
  }
  ring_size_ = std::min(address_.ring_size, peer.ring_size);
  const std::size_t size = Half::size_of_both(ring_size_);
  const Descriptor file = is_dialler_ ? line_.answer(address_.secret) : create_memory(size);
  if (!is_dialler_) line_.call(peer, file);
  memory_ = map_shared(file, size, true);

  const Half own(memory_.get(), ring_size_, is_dialler_);
  const Half other(memory_.get(), ring_size_, !is_dialler_);
  own_ = own.board;
  peer_ = other.board;
  writer_ = {own, *peer_};
  reader_ = RingReader(other);
  bell_ = {*own_, *other.board, line_, address_.obeys_barriers != 0 && peer.obeys_barriers != 0};
  windows_ = Windows(*peer_);
  grants_ = {*own_, line_};
  if (transport_.cross_memory() != CrossMemory::off) peer_memory_ = {line_.peer_process(), peer.registry, *peer_};
  largest_piece_ = std::min<std::size_t>(ring_size_ / 4, 64 << 10);

  transport_.admit(*this, line_.descriptor());
  state_ = State::open;
  owes_connected_ = true;
  refresh_fast_path();
  transport_.schedule(*this);
}

void Connection::describe(heddle_detail_visitor visit, void* visitor) const {
  visit(visitor, "ring_size", std::to_string(ring_size_).c_str());
}

void Connection::refresh_fast_path() noexcept {
  short_bound_ = takes_posts() ? sizeof(Slot::body) - sizeof(heddle_header) + 1 : 0;
}

void Connection::fail(heddle_cause cause, const char* message) noexcept {
  if (!is_open()) return;
  state_ = State::failed;
  owes_error_ = true;
  error_.cause = cause;
  std::snprintf(error_.message, sizeof error_.message, "%s", message);
  refresh_fast_path();
  transport_.schedule(*this);
}

/// The memory stays mapped, since the last batch of events may point into it.
void Connection::leave() noexcept {
  if (own_) own_->has_left.store(1);
  // The peer's segments go first, since it may be waiting for that just as we are about to.
  windows_.close_all();
  if (grants_.withdraw(nullptr) && writer_.find_slot()) post_bare(Kind::look);
  transport_.unwatch(line_.descriptor());
  line_ = {};
  take_back();
}

void Connection::take_back() noexcept {
  grants_.take_back([](void* transport) { static_cast<Transport*>(transport)->unmap_withdrawn(); }, &transport_);
}

void Connection::disconnect() noexcept {
  state_ = State::leaving;
  leave();
  refresh_fast_path();
  transport_.schedule(*this);
}

bool Connection::has_chores() const noexcept {
  if (!is_open()) return state_ == State::leaving || owes_error_;
  return owes_connected_ || owes_look_ || write_ || flush_ || !done_.empty() || !waiting_reads_.empty() ||
         !asks_.empty();
}

heddle_event* Connection::do_chores(heddle_event* out, heddle_event* end) noexcept {
  if (!is_open()) return wind_down(out, end);
  if (std::exchange(owes_connected_, false)) *out++ = {HEDDLE_EVENT_CONNECTED, 0, owner_, nullptr};
  if (owes_room_) free_room();
  if (owes_look_) owes_look_ = !post_bare(Kind::look);
  if (write_) advance_write();
  if (flush_) advance_flush();
  if (!asks_.empty()) serve_asks();
  if (!waiting_reads_.empty()) advance_reads(true);
  chores_wait_ = !has_moved_ && done_.empty() && is_open();
  return report(out, end);
}

heddle_event* Connection::report(heddle_event* out, heddle_event* end) noexcept {
  if (std::exchange(has_moved_, false) && done_.empty() && out != end)
    *out++ = {HEDDLE_EVENT_MOVED, 0, owner_, nullptr};
  for (; out != end && !done_.empty(); --work_count_) *out++ = {HEDDLE_EVENT_COMPLETED, 0, owner_, done_.pop()};
  return out;
}

heddle_event* Connection::wind_down(heddle_event* out, heddle_event* end) noexcept {
  if (std::exchange(owes_error_, false) && state_ == State::failed) *out++ = {HEDDLE_EVENT_FAILED, 0, owner_, &error_};
  if (state_ != State::leaving) return out;
  const auto take_undone = [&]() -> void* {
    if (write_) return std::exchange(write_, std::nullopt)->context;
    if (!asked_reads_.empty()) return asked_reads_.pop().context;
    return waiting_reads_.empty() ? std::exchange(flush_, nullptr) : waiting_reads_.pop().context;
  };
  for (out = report(out, end); out != end && !is_released(); ++out) {
    void* const context = take_undone();
    if (!context) state_ = State::released;
    *out = {context ? HEDDLE_EVENT_RETURNED : HEDDLE_EVENT_RELEASED, 0, owner_, context};
  }
  return out;
}

/// The end of the line is no event: the control socket tells of that, and knows why.
void Connection::read_line() noexcept {
  constexpr int most_packets = 1024;
  for (int packets = 0; packets < most_packets; ++packets) {
    std::optional<Line::Packet> packet = line_.receive();
    if (!packet) break;
    if (!packet->file || packet->length != sizeof(Grant)) continue;
    windows_.open(snapshot<Grant>(&packet->bytes), std::move(packet->file));
  }
  if (line_.has_ended()) transport_.unwatch(line_.descriptor());
}

void Connection::share(Registration& registration, const heddle_segment& segment) noexcept {
  if (!is_open() || !grants_.give(registration, segment)) return;
  registration.is_granted = true;
  owes_look_ = !post_bare(Kind::look);
  if (owes_look_) transport_.schedule(*this);
}

void Connection::withdraw(const Registration& registration) noexcept {
  if (!grants_.withdraw(&registration) || !is_open()) return;
  owes_look_ = !post_bare(Kind::look);
  if (owes_look_) transport_.schedule(*this);
}

std::uint64_t Connection::peer_progress() const noexcept {
  return peer_->slots_freed.load(std::memory_order_acquire) + peer_->flushes.load(std::memory_order_acquire);
}

/// Counts that cannot be right would make this wait for ever.
void Connection::await_peer() noexcept {
  if (!writer_.can_believe_reader() || flushes_sent_ - peer_->flushes.load(std::memory_order_relaxed) > 1) {
    return fail(HEDDLE_CAUSE_NONSENSE, "the peer wrote nonsense into the shared ring's counts");
  }
  is_waiting_ = true;
  transport_.poll_often(*this);
}

bool Connection::is_quiet() noexcept {
  if (!is_open() || !RingReader::is_empty(reader_.peek()) || (is_listed_for_chores && !is_stuck())) return false;
  if (!is_waiting_) return true;
  // What was refused has been tried again since the last call, so only progress since then can help it.
  const std::uint64_t progress = peer_progress();
  is_waiting_ = std::exchange(known_progress_, progress) == progress;
  chores_wait_ &= is_waiting_;  // the next poll may not get as far as them
  return is_waiting_;
}

bool Connection::has_been_idle() noexcept {
  return std::exchange(taken_when_asked_, reader_.taken()) == reader_.taken();
}

}  // namespace heddle::shm
