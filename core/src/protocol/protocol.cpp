#include "protocol/protocol.hpp"

#include "base/failure.hpp"

namespace heddle::detail {

void Protocol::withdraw(Request& request, const Status& why) noexcept {
  Request* first = &request;
  while (first->companion) first = first->companion;
  first->status = why;
  backlog_.finish(*first);
  link_.outbox.pump();
}

void Protocol::time_out(Request& request, const Status& why) noexcept {
  // One whose connection has failed only waits for the device to let go, and keeps that cause.
  if (link_.is_stopped && !request.is_flush) return;
  if (completions().withdraw(request, why)) return;
  request.status_is_final = true;
  request.status = failure(Code::timed_out, "{}. It had started, so the connection to {} was aborted", why.message(),
                           link_.info.peer_address);
  link_.abort("an operation that had started ran out of time");
}

/// After a failure the parent posts no more.
void Protocol::on_child_ended(Request& parent) noexcept {
  if (!parent.status.ok() || parent.is_draining) backlog_.drain(parent);
}

bool Protocol::lend(Request& request, std::size_t length, std::uint32_t access, const char* verb) noexcept {
  const MutableBytes memory(request.buffer.data, length);
  const Status fault = link_.rail().memory().lend(memory, access, link_.info.copy_limit, request.buffer.lease);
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
    link_.reject("it sent data that was not asked for");
    return false;
  }
  request->buffer.store(request->buffer.offset, data);
  request->buffer.offset += data.size();
  backlog_.note_headway(*request);
  return request->buffer.left() == 0;
}

}  // namespace heddle::detail
