#include "packet/engine.hpp"

#include <poll.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/failure.hpp"
#include "packet/rule_spec.hpp"

namespace heddle::detail {
namespace {

constexpr std::size_t max_burst = HEDDLE_MAX_BURST;

}  // namespace

PacketEngine::PacketEngine(std::shared_ptr<Environment> environment, const PacketOptions& options)
    : port_(std::move(environment), options),
      posted_(options.receive_slots),
      arrived_(max_burst),
      leaving_(options.send_slots) {
  refill();
  if (!status().ok()) throw Error(failure_);
}

heddle_flow* PacketEngine::add_rule(const heddle_rule_spec& spec) {
  const heddle_rule_spec checked = check_rule(spec, "bad rule");
  if (posted_.capacity() == 0) raise(Code::invalid_argument, "cannot add a rule to a queue with no receive slots");
  if (!status().ok()) throw Error(failure_);
  heddle_flow* flow = nullptr;
  if (heddle_error error{}; port_.calls.add_rule(handle(), &checked, &flow, &error) != HEDDLE_OK) {
    throw Error(provider_failure(error, "cannot add a rule"));
  }
  return flow;
}

void PacketEngine::refill() noexcept {
  while (!posted_.full() && failure_.ok()) {
    const std::span buffers = pool().take(std::min(posted_.reserve(), max_burst));
    if (buffers.empty()) return;
    for (void* buffer : buffers) posted_.push_back({buffer, 0});
    port_.calls.fill(handle(), buffers.data(), buffers.size());
  }
}

/// Whether a frame has arrived.
bool PacketEngine::harvest() noexcept {
  std::array<std::uint32_t, max_burst> lengths;
  while (arrived_.empty() && !posted_.empty()) {
    const std::size_t count = port_.calls.receive(handle(), lengths.data(), std::min(posted_.size(), max_burst));
    if (count == 0) break;
    for (const std::uint32_t length : std::span(lengths).first(count)) {
      void* const buffer = posted_.front().buffer;
      posted_.pop_front();
      if (pool().fits(length)) [[likely]] {
        arrived_.push_back({buffer, length});
      } else {
        if (length != HEDDLE_BUFFER_UNUSED) count_oversized();
        pool().note_used(buffer, info().max_frame);
        pool().put(buffer);
      }
    }
  }
  return !arrived_.empty();
}

void PacketEngine::count_oversized() noexcept {
  if (counters_.oversized++ > 0) return;
  port_.environment->logger().write(LogLevel::warning,
                                    "{} dropped a frame that is longer than its packet queue's max_frame of {} bytes",
                                    info().device, info().max_frame);
}

std::size_t PacketEngine::receive(std::span<heddle_packet> packets) noexcept {
  std::size_t count = 0;
  for (; count < packets.size() && harvest(); arrived_.pop_front()) {
    packets[count++] = pool().lend(arrived_.front().buffer, arrived_.front().length);
    counters_.bytes_received += arrived_.front().length;
  }
  counters_.received += count;
  reap();
  refill();
  return count;
}

void PacketEngine::reap() noexcept {
  if (leaving_.empty()) return;
  const std::size_t count = std::min(port_.calls.reap(handle()), leaving_.size());
  for (std::size_t left = count; left > 0; --left, leaving_.pop_front()) {
    pool().put(leaving_.front().buffer);
    counters_.bytes_sent += leaving_.front().length;
  }
  counters_.sent += count;
}

std::size_t PacketEngine::allocate(std::span<heddle_packet> packets) noexcept {
  reap();
  const std::span buffers = pool().take(packets.size());
  std::ranges::transform(buffers, packets.begin(), [&](void* buffer) { return pool().lend_empty(buffer); });
  if (buffers.size() < packets.size()) wants_buffer_ = arm_owes_notice_ = true;
  return buffers.size();
}

Status PacketEngine::check_sendable(const heddle_packet& packet) const noexcept {
  if (!packet.pool) return failure(Code::invalid_argument, "cannot send an empty packet");
  if (packet.pool != &pool()) return failure(Code::invalid_argument, "cannot send a packet of another queue");
  return pool().fits(packet.length) ? Status() : pool().explain_misfit(packet.length);
}

void PacketEngine::post(std::span<heddle_packet> burst) noexcept {
  for (heddle_packet& packet : burst) {
    if (packet.length < shortest_frame) {
      std::memset(static_cast<std::byte*>(packet.data) + packet.length, 0, shortest_frame - packet.length);
      packet.length = shortest_frame;
    }
    leaving_.push_back({packet.data, static_cast<std::uint32_t>(packet.length)});
  }
  port_.calls.send(handle(), burst.data(), burst.size());
  for (heddle_packet& packet : burst) pool().take_back(packet);
}

Sent PacketEngine::send(std::span<heddle_packet> packets) noexcept {
  reap();
  Sent sent{.status = status()};
  while (sent.status.ok() && sent.count < packets.size()) {
    sent.status = sent.count < leaving_.reserve() ? check_sendable(packets[sent.count]) : Status(Code::full);
    if (sent.status.ok()) ++sent.count;
  }
  if (sent.status.code() == Code::full) wants_slot_ = arm_owes_notice_ = true;
  for (std::size_t first = 0; first < sent.count; first += max_burst) {
    post(packets.subspan(first, std::min(sent.count - first, max_burst)));
  }
  return sent;
}

const Status& PacketEngine::status() noexcept {
  if (!failure_.ok()) return failure_;
  if (const heddle_error* error = port_.calls.failure(handle())) [[unlikely]] {
    reap();
    failure_ = provider_failure(*error, "the packet queue is broken");
    // The device may still read those buffers, so they are not used again.
    counters_.unsent = leaving_.size();
    leaving_.clear();
  }
  return failure_;
}

PacketCounters PacketEngine::counters() noexcept {
  reap();
  status();
  heddle_port_counters theirs{.size = sizeof theirs};
  port_.calls.count(handle(), &theirs);
  counters_.missed = theirs.missed;
  counters_.outages = theirs.outages;
  return counters_;
}

/// Whether a frame has arrived.
bool PacketEngine::catch_up() noexcept {
  reap();
  const bool has_frame = harvest();
  refill();
  return has_frame;
}

bool PacketEngine::has_wanted_room() const noexcept {
  return (wants_slot_ && !leaving_.full()) || (wants_buffer_ && pool().has_free());
}

bool PacketEngine::take_news() noexcept {
  const bool has_frame = catch_up();
  if (!has_wanted_room()) return has_frame;
  wants_slot_ &= leaving_.full();
  wants_buffer_ &= !pool().has_free();
  return true;
}

void PacketEngine::arm_for(std::uint32_t wake_for) noexcept {
  // Even if nobody wants room, the receive ring may need those buffers.
  port_.calls.arm(handle(), wake_for | (leaving_.empty() ? 0 : HEDDLE_WAKE_FOR_SENDS));
}

bool PacketEngine::arm() noexcept {
  arm_for(HEDDLE_WAKE_FOR_RECEIVES);
  const bool has_frame = catch_up();
  // Only once, since a program need not use the room. A wait still finds it.
  const bool tells_of_room = has_wanted_room() && std::exchange(arm_owes_notice_, false);
  return !has_frame && !tells_of_room && status().ok();
}

template <class Condition>
Status PacketEngine::await(Condition is_met, std::uint32_t wake_for, Clock::time_point deadline) noexcept {
  using namespace std::chrono_literals;
  const Clock::time_point spin_until = from_now(port_.environment->tuning().spin);
  Clock::time_point yield_at = from_now(Yielder::interval);
  for (bool is_armed = false;;) {
    if (is_met()) return {};
    if (!status().ok()) return failure_;
    const Clock::time_point now = Clock::now();
    if (now >= deadline) return Status(Code::pending);
    if (now < std::min(spin_until, yield_at)) continue;
    if (now < spin_until && yielder_.yield(now)) {
      yield_at = now + Yielder::interval;
      continue;
    }
    if (std::exchange(is_armed, !is_armed)) {
      const auto left = std::min<std::chrono::nanoseconds>(deadline - now, 1h);
      const timespec timeout{.tv_sec = left / 1s, .tv_nsec = (left % 1s).count()};
      pollfd watched{.fd = descriptor(), .events = POLLIN};
      ::ppoll(&watched, 1, &timeout, nullptr);
    } else {
      arm_for(wake_for);
    }
  }
}

Status PacketEngine::wait(Clock::time_point deadline) noexcept {
  return await([this] { return take_news(); }, HEDDLE_WAKE_FOR_RECEIVES, deadline);
}

Status PacketEngine::flush(Clock::time_point deadline) noexcept {
  const auto has_all_left = [this] {
    reap();
    return leaving_.empty() && counters_.unsent == 0;
  };
  return await(has_all_left, 0, deadline);
}

}  // namespace heddle::detail
