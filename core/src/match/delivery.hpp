// Ending a receive with its message.
#pragma once

#include "base/failure.hpp"
#include "link/link.hpp"
#include "pipeline/pipeline.hpp"
#include "request/completions.hpp"

namespace heddle::detail {

[[gnu::cold, gnu::noinline]] inline void note_truncation(Request& receive) noexcept {
  receive.status = failure(Code::truncated, "a message of {} bytes with tag {:#x} does not fit the buffer of {} bytes",
                           receive.received.length, receive.received.tag, receive.buffer.length);
}

/// Fills in a receive's result, and its status if the message does not fit. Returns how many bytes do.
inline std::size_t note_match(Request& receive, const Received& message) noexcept {
  receive.set_result(message);
  if (message.length <= receive.buffer.length) [[likely]]
    return message.length;
  note_truncation(receive);
  return receive.buffer.length;
}

[[gnu::noinline]] inline void deliver_in_part_or_pieces(Request& receive, Bytes data) noexcept {
  const Buffer& buffer = receive.buffer;
  const Bytes part = data.first(note_match(receive, receive.received));
  if (buffer.pipeline) return buffer.pipeline->deliver(receive, part);
  buffer.pieces.empty() ? copy(buffer.data, part) : write_pieces(buffer.pieces, 0, part);
  receive.completions->end(receive);
}

/// The receive must be in no queue.
[[gnu::always_inline]] inline void deliver(Completions& completions, Request& receive, const Received& message,
                                           const std::byte* bytes) noexcept {
  const Bytes data(bytes, message.length);
  receive.set_result(message);
  // A list needs a reset.
  if (data.size() > receive.buffer.length || receive.needs_reset) [[unlikely]]
    return deliver_in_part_or_pieces(receive, data);
  std::byte* const to = receive.buffer.data;
  // No caller's code runs in between, and with the copy last, nothing has to be kept across it.
  completions.succeed(receive);
  copy(to, data);
}

[[gnu::cold]] inline Status withdrawal(const Link& link, std::size_t length) noexcept {
  return failure(Code::withdrawn, "{} gave up sending a message of {} bytes before it had arrived",
                 link.info.peer_address, length);
}

/// For a receive that `needs_card`, and has met a message that has come whole. That stays for another.
[[gnu::cold]] inline void refuse_whole_message(Request& receive, std::size_t length) noexcept {
  const Status cause = failure(Code::ok, "a message of {} bytes came whole, and would have to be copied", length);
  receive.completions->end(receive, needs_card_failure(cause.message()));
}

/// For a message that was offered by a connection that has since stopped.
inline void deliver_lost(Request& receive, const Received& message) noexcept {
  receive.set_result(message);
  receive.completions->end(
      receive, failure(Code::peer_lost, "a message of {} bytes was lost with its connection", message.length));
}

}  // namespace heddle::detail
