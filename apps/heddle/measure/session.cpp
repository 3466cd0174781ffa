#include "measure/session.hpp"

#include <fmt/core.h>

#include <utility>

#include "measure/pattern.hpp"

namespace heddle::app {

namespace {

/// The two directions never share a seed, so an echo does not pass for a reply.
std::uint64_t seed_of(std::uint64_t transfer, bool from_client) { return 2 * transfer + (from_client ? 0 : 1); }

}  // namespace

Session::Session(ThreadState& thread_state, Endpoint endpoint, Role role, const Plan& plan, Arenas& arenas)
    : Peer(thread_state, std::move(endpoint)), role_(role), plan_(&plan), arenas_(&arenas) {}

void Session::set_up(const Context& context, const Benchmark& benchmark, int gpu) {
  context_ = &context;
  const Layouts ours = benchmark.layouts(*plan_, role_);
  source() = Arena(context, ours.source, plan_->largest_size(), gpu);
  sink() = Arena(context, ours.sink, plan_->largest_size(), gpu);
  thread_state().watchdog->feed();
  if (plan_->op == Op::call) {
    calls_ = std::make_unique<Calls>(*this, role_ == Role::client || plan_->bidirectional,
                                     role_ == Role::server || plan_->bidirectional, !benchmark.streams);
  }
  if (!is_one_sided(plan_->op)) return;
  // The server goes first on both sides, since a send may wait for its receive.
  for (const Role target : {Role::server, Role::client}) {
    const std::uint64_t slots = benchmark.layouts(*plan_, target).sink.slots;
    if (slots != 0) role_ == target ? send_key() : receive_key(slots);
  }
}

void Session::send_key() {
  region_ =
      thread_state().worker->expose(sink().bytes(), Access::read_write, {.device_atomics = plan_->op == Op::atomic});
  const Key::Serialized ours = region_.key_for(endpoint()).serialize();
  await(send(tag_of(Kind::key), ours));
}

void Session::receive_key(std::uint64_t slots) {
  Key::Serialized theirs{};
  expect(Kind::key, theirs);
  try {
    key_ = Key::parse(theirs);
  } catch (const Error& error) {
    fail({Code::protocol_error, error.what()});
  }
  if (plan_->op == Op::atomic) words_.assign(slots, Arena::first_byte * (UINT64_MAX / UINT8_MAX));
}

Operation<std::uint64_t> Session::atomic(std::uint64_t slot) {
  const std::uint64_t offset = offset_of(slot, atomic_size);
  const std::uint64_t old = words_[slot]++;
  return post([&](Endpoint& peer) {
    if (plan_->atomic == Atomic::fetch_add) return peer.fetch_add(key_, offset, 1);
    if (plan_->atomic == Atomic::swap) return peer.swap(key_, offset, old + 1);
    return peer.compare_swap(key_, offset, old, old + 1);
  });
}

void Session::announce_batch(std::uint64_t count) {
  signal(Kind::batch, count);
  expect(Kind::batch_done);
}

void Session::send_keepalive() {
  const Clock::time_point now = Clock::now();
  if (Seconds(now - last_keepalive_).count() < keepalive_seconds || !keepalive_.ready()) return;
  last_keepalive_ = now;
  keepalive_ = send_in_flow(Kind::alive);
}

Received Session::take_from_flow() {
  if (plan_->op != Op::am) return await(receive_window_.take_oldest());
  if (!receive_window_.oldest()) thread_state().waiter.until([this] { return receive_window_.oldest() || is_gone(); });
  if (!receive_window_.oldest()) fail_as_gone();
  Received message = await(receive_window_.take_oldest());
  message.tag = tag_of(static_cast<Kind>(message.tag));
  return message;
}

MutableBytes Session::host_copy(std::size_t size) {
  if (host_copy_.size() < size) host_copy_.resize(size);
  return MutableBytes(host_copy_).first(size);
}

void Session::fill_as(MutableBytes buffer, std::uint64_t number) {
  const bool is_on_gpu = plan_->uses_gpu(role_);
  const MutableBytes written = is_on_gpu ? host_copy(buffer.size()) : buffer;
  fill_pattern(written, seed_of(number, role_ == Role::client));
  if (is_on_gpu) context_->copy(buffer, written);
  thread_state().watchdog->feed();
}

Status Session::check_as(Bytes buffer, std::uint64_t number) {
  if (plan_->uses_gpu(role_)) {
    const MutableBytes copy = host_copy(buffer.size());
    context_->copy(copy, buffer);
    buffer = copy;
  }
  if (const auto wrong = find_mismatch(buffer, seed_of(number, role_ == Role::server))) {
    return {Code::provider_error,
            fmt::format("verification failed on {}: byte {} of {} in transfer {} is {:#04x}, not {:#04x}",
                        endpoint().info().provider, wrong->offset, buffer.size(), number,
                        std::to_integer<int>(wrong->found), std::to_integer<int>(wrong->expected))};
  }
  ++verified_;
  thread_state().watchdog->feed();
  return {};
}

void Session::verify_next(Bytes buffer) {
  if (const Status verdict = check_as(buffer, verified_); !verdict.ok()) fail(verdict);
}

void Session::verify_atomic(std::uint64_t slot, std::uint64_t result) {
  if (!plan_->verify) return;
  if (result != words_[slot] - 1) {
    fail({Code::provider_error, fmt::format("verification failed on {}: atomic {} found {:#x}, not {:#x}",
                                            endpoint().info().provider, verified_, result, words_[slot] - 1)});
  }
  ++verified_;
}

}  // namespace heddle::app
