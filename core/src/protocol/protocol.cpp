#include "protocol/protocol.hpp"

#include "base/failure.hpp"

namespace heddle::detail {

Status revocation(const Link& link, std::uint64_t region) noexcept {
  return failure(Code::access_denied, "the key is no longer valid: {} has revoked or destroyed its region number {}",
                 link.info.peer_address, wire::number_of(region));
}

void Protocol::withdraw(Request& request, const Status& why) noexcept {
  Request* first = &request;
  while (first->companion) first = first->companion;
  first->status = why;
  backlog_.finish(*first);
  link_.outbox.pump();
}

void Protocol::cancel(Request& request, const Status& why) noexcept {
  if (link_.is_stopped || request.is_giving_up) return;
  request.is_giving_up = true;
  const std::uint64_t id = request.id;
  let_go(request, why);
  if (!completions().pool.find(id) || !request.is_giving_up) return;
  Timers::stop(request);
  request.grace = {signs_of_life(request), why.code()};
  completions().set_timeout(request, Grace::between_looks(link_.tuning));
}

void Protocol::time_out(Request& request, const Status& why) noexcept {
  // One whose connection has failed only waits for the device to let go, and keeps that cause.
  if (link_.is_stopped && !request.is_flush) return;
  if (completions().withdraw(request, why)) return;
  if (request.is_giving_up) return look_at_peer(request);
  const Status named = failure(why.code(), "{}, on the connection to {}", why.message(), link_.info.peer_address);
  const std::uint64_t id = request.id;
  give_up_on_copies(request, named);
  if (completions().pool.find(id)) cancel(request, named);
}

/// Other requests' work does not count, since a card completes that for a process that is stopped.
std::uint64_t Protocol::signs_of_life(const Request& request) const noexcept {
  return link_.credits().received() - request.in_flight;
}

bool Protocol::waits_for_gpu(Request& request) const noexcept {
  bool waits = request.copies != 0 || (request.companion && waits_for_gpu(*request.companion));
  if (request.is_outgoing) backlog_.for_each_child(request, [&](const Request& child) { waits |= child.copies != 0; });
  return waits;
}

/// The peer's grace does not run while our own GPU has the buffer.
void Protocol::look_at_peer(Request& request) noexcept {
  const Tuning& tuning = link_.tuning;
  Grace& grace = request.grace;
  if (waits_for_gpu(request) ||
      !grace.look(signs_of_life(request), link_.lane.has_moved_within(Grace::between_looks(tuning)), tuning))
    return completions().set_timeout(request, Grace::between_looks(tuning));
  const std::uint64_t id = request.id;
  end_without_peer(request, Status(grace.cause));
  if (!completions().pool.find(id)) return;
  const Status silence = failure(Code::ok, "it did not let go of the buffer of an operation that {}, within {}, {}",
                                 grace.cause == Code::timed_out ? "timed out" : "was cancelled",
                                 grace.is_silent() ? "peer.grace" : "peer.timeout",
                                 time_text(grace.is_silent() ? tuning.grace : tuning.peer_timeout));
  // One that has been delivered may still be waiting for its window to close.
  if (!request.status_is_final || !request.status.ok()) {
    request.status =
        failure(grace.cause, "the connection to {} was aborted: {}", link_.info.peer_address, silence.message());
  }
  request.status_is_final = true;
  link_.abort(silence.message());
}

void Protocol::let_go(Request& request, const Status& why) noexcept {
  if (!request.is_draining) cut_short(request, why);
}

void Protocol::cut_short(Request& request, const Status& why) noexcept {
  request.status = why;
  request.status_is_final = true;
  forget_copies(request);
  // Otherwise that happens when it ends.
  if ((request.is_transfer || request.is_piece) && !is_in<Unlanded>(request))
    backlog_.ordering.fail_dependents(request.order, why);
  backlog_.drain(request);
  link_.outbox.schedule();
}

void Protocol::give_up_on_copies(Request& request, const Status& why) noexcept {
  if (request.is_draining && forget_copies(request)) cut_short(request, request.status_is_final ? request.status : why);
}

/// The provider's own transfers are waited for even if they are copies, since a revoke must know when they are done.
bool Protocol::forget_copies(Request& request) noexcept {
  return !(link_.info.one_sided && (request.is_transfer || request.is_piece)) && link_.lane.forget_copies(request);
}

/// After a failure the parent posts no more. One that has been offered still waits for its answer.
void Protocol::on_child_ended(Request& parent) noexcept {
  if (parent.is_draining || (!parent.status.ok() && !parent.is_lent)) backlog_.drain(parent);
}

void Protocol::on_copies_ended(Request& request) noexcept {
  request.is_draining ? backlog_.finish(request) : on_work_done(request);
  link_.is_stopped ? backlog_.end_failed_flushes() : link_.outbox.schedule();
}

bool Protocol::card_reaches(Request& request, std::uint32_t access) noexcept {
  Buffer& buffer = request.buffer;
  if (!buffer.pipeline || buffer.pieces.size() != 1 || !link_.has(feature::pull) || must_copy(request)) return false;
  if (buffer.lease) return true;
  const bool writes = access == HEDDLE_ACCESS_LOCAL_WRITE;
  Lease lease;
  if (!link_.rail().memory().lend_device({buffer.data, buffer.length}, writes, lease).ok()) return false;
  if (access == HEDDLE_ACCESS_REMOTE_READ) return true;
  buffer.lease = std::move(lease);
  if (writes && !buffer.pipeline->flush_after_lease(request)) buffer.lease.reset();
  return request.is_checked = static_cast<bool>(buffer.lease);
}

Status Protocol::why_no_card(const Request& request, std::string_view otherwise) const noexcept {
  Lease lease;
  const Status refusal = link_.rail().memory().lend_device({request.buffer.data, request.buffer.length}, false, lease);
  return needs_card_failure(refusal.ok() ? otherwise : refusal.message());
}

std::optional<Body> Protocol::next_body(Request& request, std::size_t most, Bytes prefix) noexcept {
  const Buffer& buffer = request.buffer;
  const std::size_t size = std::min(buffer.left(), most);
  if (buffer.pieces.empty()) return Body({buffer.data + buffer.offset, size}, prefix);
  if (!buffer.pipeline) return Body(buffer.pieces, buffer.offset, size, prefix);
  const Bytes ready = buffer.pipeline->read(request);
  return ready.empty() ? std::nullopt : std::optional(Body(ready.first(std::min(size, ready.size())), prefix));
}

bool Protocol::lend(Request& request, std::size_t length, std::uint32_t access, const char* verb) noexcept {
  const MutableBytes memory(request.buffer.data, length);
  const std::size_t copy_limit = needs_card(request.buffer) ? 0 : link_.info.copy_limit;
  const Status fault = link_.rail().memory().lend(memory, access, copy_limit, request.buffer.lease);
  return fault.ok() || end_for_bad_buffer(request, fault, verb);
}

bool Protocol::check_once(Request& request, std::size_t length, bool is_written, const char* verb) noexcept {
  const std::size_t unchecked = link_.has(feature::pull) ? link_.info.copy_limit : link_.tuning.copy_limit;
  if (length <= unchecked || !request.buffer.pieces.empty() || request.is_checked) return true;
  request.is_checked = true;
  const Status fault = link_.rail().memory().check({request.buffer.data, length}, is_written);
  return fault.ok() || end_for_bad_buffer(request, fault, verb);
}

bool Protocol::end_for_bad_buffer(Request& request, const Status& fault, const char* verb) noexcept {
  request.status = failure(fault.code(), "cannot {}: {}", verb, fault.message());
  backlog_.finish(request);
  return false;
}

void Protocol::note_copied(Request& request, std::size_t size) noexcept {
  backlog_.note_headway(request);
  request.started = true;
  request.buffer.offset += size;
  if (request.buffer.left() != 0) return;
  request.buffer.data = nullptr;
  backlog_.drain(request);
}

bool Protocol::store_data(Request* request, Bytes data) noexcept {
  if (!request || data.size() > request->buffer.left()) {
    if (request || !link_.has_given_up) link_.reject("it sent data that was not asked for");
    return false;
  }
  if (!request->buffer.pieces.empty()) [[unlikely]]
    return store_in_pieces(*request, data);
  copy(request->buffer.data + request->buffer.offset, data);
  request->buffer.offset += data.size();
  backlog_.note_headway(*request);
  return request->buffer.left() == 0;
}

/// One that has been cut short may still be waiting for its copies.
bool Protocol::store_in_pieces(Request& request, Bytes data) noexcept {
  Buffer& buffer = request.buffer;
  const std::size_t at = std::exchange(buffer.offset, buffer.offset + data.size());
  if (request.is_draining) return false;
  backlog_.note_headway(request);
  buffer.pipeline ? buffer.pipeline->store(request, at, data) : write_pieces(buffer.pieces, at, data);
  if (buffer.left() != 0 || !buffer.pipeline) return buffer.left() == 0;
  request.status_is_final = true;
  backlog_.drain(request);
  return false;
}

}  // namespace heddle::detail
