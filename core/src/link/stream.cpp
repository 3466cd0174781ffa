#include "link/stream.hpp"

namespace heddle::detail {

/// The credits have been checked.
Posting Stream::send_in_parts(wire::Kind kind, std::uint64_t word, const Body& body, Request* waiter,
                              std::size_t cost) noexcept {
  const bool is_pair = body.is_contiguous() && lane_.can_inject_pair();
  if (wire::header_size + body.size() > max_inject_ || (!is_pair && body.size() > Lane::longest_joined)) {
    report_send();
    return send_staged(kind, word, body, lane_.rail().can(HEDDLE_CAP_SENDER_FREE) ? nullptr : waiter, cost);
  }
  const heddle_header header{credits.stamp(kind), word};
  if (!(is_pair ? lane_.inject(header, body.prefix(), body.rest()) : lane_.join_and_inject(header, body)))
    return Posting::retry;
  credits.spend(cost);
  return Posting::posted;
}

Posting Stream::send_with_tail(wire::Kind kind, std::uint64_t word, Bytes prefix, Request& request, std::size_t size,
                               std::size_t cost) noexcept {
  if (!credits.can_spend(cost)) return Posting::wait;
  report_send();
  Staged* buffer = lane_.take_staging();
  if (!buffer) return lane_.staging_shortage();
  const heddle_header header{credits.stamp(kind), word};
  Body(prefix, bytes_of(header)).copy_to(buffer->data);
  const heddle_work work{.length = wire::header_size + prefix.size(),
                         .tail_length = static_cast<std::uint32_t>(size),
                         .tail = request.buffer.data + request.buffer.offset};
  const Posting result = lane_.post_with_tail(*buffer, work, request);
  if (result == Posting::posted) credits.spend(cost);
  return result;
}

Posting Stream::ask(wire::Kind kind, std::uint64_t word, Bytes body) noexcept {
  if (questions_ == wire::max_questions) return Posting::wait;
  const Posting result = send(kind, word, body);
  if (result == Posting::posted) ++questions_;
  return result;
}

Posting Stream::return_credits() noexcept {
  if (!credits.can_return()) return Posting::wait;
  if (wire::header_size > max_inject_) {
    report_send();
    const Posting result = send_staged(wire::Kind::credit, 0, {}, nullptr, 0);
    if (result != Posting::posted) return result;
  } else {
    if (!lane_.inject({credits.stamp(wire::Kind::credit), 0}, {})) return Posting::retry;
    credits.spend(0);
  }
  note_dispensable();
  return Posting::posted;
}

}  // namespace heddle::detail
