// Put and get: the provider's own where both sides have them and can revoke them, and otherwise carried by messages.
#include <algorithm>

#include "memory/exposure.hpp"
#include "protocol/channel.hpp"

namespace heddle::detail {

Ticket Channel::put(Bytes data, const KeyFields& key, std::uint64_t offset, const PutOptions& options) noexcept {
  if (!options.notify) return queue_transfer(Step::put, writable_view(data), key, offset, options);
  if (Status refusal = admission(true); !refusal.ok()) return refuse_transfer(refusal);
  return notify_after(queue_transfer(Step::put, writable_view(data), key, offset, options), options);
}

Ticket Channel::get(MutableBytes buffer, const KeyFields& key, std::uint64_t offset,
                    std::chrono::nanoseconds timeout) noexcept {
  return queue_transfer(Step::get, buffer, key, offset, {.timeout = timeout});
}

Ticket Channel::queue_transfer(Step step, MutableBytes buffer, const KeyFields& key, std::uint64_t offset,
                               const PutOptions& options) noexcept {
  if (!permits(key, right_for(step), offset, buffer.size())) {
    return refuse_transfer(denial(step, key, offset, buffer.size()));
  }
  if (buffer.empty()) return refuse(refusal_);
  if (Status refusal = admission(); !refusal.ok()) return refuse_transfer(refusal);
  Request* request = begin_transfer(step, buffer);
  if (!request) return refuse_transfer(Status(Code::out_of_resources));
  request->remote_address = key.address + offset;
  request->remote_key = key.secret;
  (step == Step::put ? meter_.put : meter_.got).note(buffer.size());
  launch_transfer(*request, options);
  return engine_.ticket(request);
}

Status Channel::denial(Step step, const KeyFields& key, std::uint64_t offset, std::size_t length) const noexcept {
  const char* const transfers_verb = step == Step::put ? "put" : "get";
  const char* const verb = step == Step::atomic ? "do an atomic on" : transfers_verb;
  if (key.connection != peer_token_) {
    return failure(Code::invalid_argument,
                   "cannot {} {} bytes: the key is empty, or {} did not make it for this connection", verb, length,
                   info_.peer_address);
  }
  if (!lies_within(offset, length, key.length)) {
    return failure(Code::access_denied, "cannot {} {} bytes at offset {}: the key covers {} bytes", verb, length,
                   offset, key.length);
  }
  const bool lacks_writing = step != Step::get && !Key(key).allows(Access::write);
  return failure(Code::access_denied, "cannot {} {} bytes: the key does not allow {}", verb, length,
                 lacks_writing ? "writing" : "reading");
}

Request* Channel::begin_transfer(Step step, MutableBytes buffer) noexcept {
  Request* request = begin_outgoing(step, buffer);
  if (!request) return nullptr;
  request->is_transfer = true;
  unlanded_.push_back(*request);
  return request;
}

/// If a notification follows, the timer will be that one's.
void Channel::launch_transfer(Request& request, const PutOptions& options) noexcept {
  request.is_timed = options.timeout != no_timeout;
  launch(request, options.notify ? no_timeout : options.timeout);
}

/// A buffer that cannot be registered is copied, and not tried again for each piece. False if it cannot be copied
/// either, and then the request has ended.
bool Channel::register_once(Request& request, std::size_t length, std::uint32_t access, const char* verb) noexcept {
  if (std::exchange(request.tried_to_register, true)) return true;
  TransportMemory::Loan loan = transport_.memory().lend({request.data, length}, access, info_.copy_limit);
  request.lease = std::move(loan.lease);
  return loan.fault.ok() || end_for_bad_buffer(request, loan.fault, verb);
}

/// Likewise for a buffer that messages carry. A short one is not checked, as `memcpy` would not check it.
bool Channel::check_once(Request& request, std::size_t length, bool is_written, const char* verb) noexcept {
  const std::size_t unchecked = has(feature::pull) ? info_.copy_limit : engine_.tuning().copy_limit;
  if (length <= unchecked || !request.pieces.empty() || std::exchange(request.tried_to_register, true)) return true;
  const Status fault = transport_.memory().check({request.data, length}, is_written);
  return fault.ok() || end_for_bad_buffer(request, fault, verb);
}

bool Channel::end_for_bad_buffer(Request& request, const Status& fault, const char* verb) noexcept {
  request.status = failure(fault.code(), "cannot {}: {}", verb, fault.message());
  finish(request);
  return false;
}

/// Posts the next piece of a put, a get or a pull.
Channel::Outcome Channel::transfer(Request& request) noexcept {
  const bool writes = request.step == Step::put;
  if (!info_.one_sided && request.step != Step::pull) return transfer_by_messages(request);
  if (writes && request.length <= info_.inline_put_limit) {
    const Outcome outcome = note_post(
        inject_write_(connection_, request.data, request.length, request.remote_address, request.remote_key, 0));
    if (outcome == Outcome::posted) note_copied(request, request.length);
    return outcome;
  }
  if (must_copy(request)) {
    return check_once(request, request.length, !writes, writes ? "put" : "get") ? transfer_staged(request)
                                                                                : Outcome::posted;
  }
  if (!register_once(request, request.length, writes ? 0 : HEDDLE_ACCESS_LOCAL_WRITE, writes ? "put" : "get")) {
    return Outcome::posted;
  }
  return request.lease || !transport_.can(HEDDLE_CAP_REGISTER_LOCAL) ? transfer_direct(request)
                                                                     : transfer_staged(request);
}

Channel::Outcome Channel::transfer_by_messages(Request& request) noexcept {
  const bool writes = request.step == Step::put;
  if (!check_once(request, request.length, !writes, writes ? "put" : "get")) return Outcome::posted;
  if (!writes) {
    const wire::Get get{.request = request.id, .offset = request.remote_address, .length = request.length};
    return ask_question(request, wire::Kind::get, request.remote_key, bytes_of(get), Step::await_data);
  }
  const std::uint64_t target = request.remote_address + request.offset;
  const std::size_t size = std::min(request.length - request.offset, max_message_ - wire::header_size - sizeof target);
  // Only a provider that takes tails has messages longer than a fragment.
  if (sizeof target + size <= info_.fragment_size) return stream(request, wire::Kind::put, request.remote_key);
  return transmit_with_tail(wire::Kind::put, request.remote_key, bytes_of(target), request, size, 0);
}

Channel::Outcome Channel::transfer_direct(Request& request) noexcept {
  const heddle_work work{.data = request.data + request.offset,
                         .length = std::min(request.length - request.offset, info_.transfer_limit),
                         .registration = request.lease.get(),
                         .remote_address = request.remote_address + request.offset,
                         .remote_key = request.remote_key,
                         .context = &request.direct,
                         .flags = request.is_piece ? defer_doorbell() : 0};
  const auto call = request.step == Step::put ? transport_.calls().write : transport_.calls().read;
  const Outcome outcome = note_post(call(connection_, &work));
  if (outcome != Outcome::posted) return outcome;
  ++request.in_flight;
  note_transferred(request, work.length);
  return outcome;
}

Channel::Outcome Channel::transfer_staged(Request& request) noexcept {
  Outcome outcome{};
  Staged* buffer = take_staging(outcome);
  if (!buffer) return outcome;
  const std::size_t size = std::min({request.length - request.offset, info_.fragment_size, info_.transfer_limit});
  const MutableBytes piece(request.data + request.offset, size);
  const heddle_work work{.length = size,
                         .remote_address = request.remote_address + request.offset,
                         .remote_key = request.remote_key,
                         .flags = request.is_piece ? defer_doorbell() : 0};
  if (request.step != Step::put) {
    buffer->destination = piece;
    outcome = post_staged(transport_.calls().read, *buffer, work, &request);
    if (outcome == Outcome::posted) note_transferred(request, size);
    return outcome;
  }
  // Without send-after-write order, a flush relies on puts ending only when they have landed.
  const bool ends_now = transport_.can(HEDDLE_CAP_SENDER_FREE) && writes_lead_;
  wire::copy(buffer->data, piece);
  outcome = post_staged(transport_.calls().write, *buffer, work, ends_now ? nullptr : &request);
  if (outcome == Outcome::posted) note_copied(request, size);
  return outcome;
}

/// The provider has `size` more bytes of the caller's buffer to read or fill.
void Channel::note_transferred(Request& request, std::size_t size) noexcept {
  request.started = true;
  request.offset += size;
  if (request.offset == request.length) park(request, request.step == Step::pull ? Step::await_pull : Step::draining);
}

void Channel::on_put(std::uint64_t secret, std::uint64_t offset, Bytes data) noexcept {
  std::byte* target = Exposure::resolve(engine_, secret, offset, data.size(), Access::write);
  target ? wire::copy(target, data) : deny_access("put", offset, data.size());
}

void Channel::on_get(std::uint64_t secret, const wire::Get& get) noexcept {
  if (get.length == 0) return reject("it sent an empty get");
  Request* answer = begin_answer(Step::serve_get, get.request);
  if (!answer) return;
  answer->remote_key = secret;
  answer->remote_address = get.offset;
  answer->length = get.length;
}

Channel::Outcome Channel::serve_get(Request& answer) noexcept {
  // Looked up for each fragment, since the region may be destroyed between two of them.
  const std::byte* source =
      Exposure::resolve(engine_, answer.remote_key, answer.remote_address, answer.length, Access::read);
  if (!source) {
    deny_access("get", answer.remote_address, answer.length);
    return Outcome::wait;
  }
  const std::size_t size = std::min(answer.length - answer.offset, info_.fragment_size);
  const Outcome outcome = transmit(wire::Kind::data, answer.peer_request, Bytes(source + answer.offset, size));
  if (outcome != Outcome::posted) return outcome;
  if (answer.offset + size == answer.length) --answers_;
  note_copied(answer, size);
  return outcome;
}

void Channel::deny_access(std::string_view operation, std::uint64_t offset, std::uint64_t length) noexcept {
  fail(failure(Code::access_denied, "a {} of {} bytes at offset {} from {} is not within a live region that allows it",
               operation, length, offset, info_.peer_address));
}

}  // namespace heddle::detail
