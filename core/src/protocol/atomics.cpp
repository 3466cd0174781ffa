// 64-bit atomics: a question that the region's worker answers or, where the key says so, work for its device.
#include <atomic>

#include "memory/exposure.hpp"
#include "protocol/channel.hpp"

namespace heddle::detail {
namespace {

constexpr std::size_t word_size = sizeof(std::uint64_t);

/// Other workers, and the owner's own threads, may use the word too.
std::uint64_t apply(const wire::Atomic& atomic, std::atomic_ref<std::uint64_t> word) noexcept {
  if (atomic.kind == wire::AtomicKind::fetch_add) return word.fetch_add(atomic.operand);
  if (atomic.kind == wire::AtomicKind::swap) return word.exchange(atomic.operand);
  std::uint64_t old = atomic.expected;
  word.compare_exchange_strong(old, atomic.operand);
  return old;
}

}  // namespace

Ticket Channel::atomic(wire::Atomic what, const KeyFields& key, std::uint64_t offset,
                       std::chrono::nanoseconds timeout) noexcept {
  if (!permits(key, Access::read_write, offset, word_size)) {
    return refuse_transfer(denial(Step::atomic, key, offset, word_size));
  }
  if (const auto past = (key.address + offset + key.skew) % word_size; past != 0) {
    return refuse_transfer(failure(
        Code::invalid_argument,
        "cannot do an atomic at offset {}: that is {} past a multiple of 8 in the owner's memory", offset, past));
  }
  if (Status refusal = admission(); !refusal.ok()) return refuse_transfer(refusal);
  const bool by_device = key.device_atomics && info_.device_atomics;
  Request* request = begin_transfer(by_device ? Step::device_atomic : Step::atomic);
  if (!request) return refuse_transfer(Status(Code::out_of_resources));
  request->atomic = what;
  request->atomic.request = request->id;
  request->atomic.address = key.address + offset;
  request->remote_key = by_device ? key.secret : key.region;
  request->value = 0;
  request->result = &request->value;
  meter_.atomics.add();
  launch(*request, timeout);
  return engine_.ticket(request);
}

/// Devices have no swap. It is a compare-swap, repeated with what the last one found until that was right.
Channel::Outcome Channel::post_device_atomic(Request& request) noexcept {
  Outcome outcome{};
  Staged* buffer = take_staging(outcome);
  if (!buffer) return outcome;
  buffer->destination = std::as_writable_bytes(std::span(&request.value, 1));
  const wire::Atomic& what = request.atomic;
  const auto call = [&](heddle_connection* connection, const heddle_work* work) {
    const bool adds = what.kind == wire::AtomicKind::fetch_add;
    return transport_.calls().atomic(connection, work, adds ? HEDDLE_ATOMIC_FETCH_ADD : HEDDLE_ATOMIC_COMPARE_SWAP,
                                     what.operand, what.expected);
  };
  const heddle_work work{.length = word_size, .remote_address = what.address, .remote_key = request.remote_key};
  outcome = post_staged(call, *buffer, work, &request);
  if (outcome == Outcome::posted) park(request, Step::await_device_atomic);
  return outcome;
}

void Channel::finish_device_atomic(Request& request) noexcept {
  wire::Atomic& what = request.atomic;
  if (what.kind != wire::AtomicKind::swap || request.value == what.expected) return finish(request);
  what.expected = request.value;
  enqueue(request, Step::device_atomic);
}

void Channel::on_atomic(std::uint64_t secret, const wire::Atomic& atomic) noexcept {
  if (atomic.kind > wire::AtomicKind::compare_swap) return reject("an atomic is of an unknown kind");
  std::uint64_t* word = Exposure::resolve_word(*this, secret, atomic.address);
  if (!word) {
    return fail(failure(Code::access_denied,
                        "an atomic from {} is not on an aligned word of a live region that allows it",
                        info_.peer_address));
  }
  if (Request* answer = begin_answer(Step::answer_atomic, atomic.request)) {
    answer->value = apply(atomic, std::atomic_ref(*word));
  }
}

void Channel::on_fetched(std::uint64_t id, std::uint64_t value) noexcept {
  Request* request = named_request(id, Step::await_value);
  if (!request) return reject("it answered an atomic that was not sent");
  --questions_;
  request->value = value;
  finish(*request);
}

}  // namespace heddle::detail
