#include "heddle/active_message.hpp"
#include "peer/worker_parts.hpp"

namespace heddle {
namespace {

detail::ActiveMessage& whole(detail::MessageHead* message) noexcept {
  return *static_cast<detail::ActiveMessage*>(message);
}

/// Apart from a short one, which makes no call, and so has no register to save.
[[gnu::noinline]] detail::Ticket take_long_payload(detail::ActiveMessage& message, MutableBytes buffer,
                                                   std::chrono::nanoseconds timeout) noexcept {
  if (!message.handlers->can_copy(message, buffer.size()))
    return message.handlers->take_payload(message, buffer, timeout);
  copy_bytes(buffer.data(), message.payload, message.size);
  return message.handlers->begin_copy(message);
}

}  // namespace

void detail::release(MessageHead* message) noexcept { whole(message).handlers->release(whole(message)); }

detail::Ticket detail::take_payload(MessageHead* message, MutableBytes buffer,
                                    std::chrono::nanoseconds timeout) noexcept {
  if (!message) return {};
  ActiveMessage& self = whole(message);
  if (self.size > longest_short_copy || !self.handlers->can_copy(self, buffer.size())) [[unlikely]]
    return take_long_payload(self, buffer, timeout);
  const Ticket ticket = self.handlers->begin_copy(self);
  copy_short(buffer.data(), self.payload, self.size);
  return ticket;
}

Operation<Received> Message::receive_into(Scatter buffers, const Options& options) noexcept {
  if (!message_) return {};
  return Operation<Received>(whole(message_).handlers->take_payload(whole(message_), buffers, options.timeout));
}

std::optional<Bytes> Message::payload() const noexcept {
  return message_ && !whole(message_).is_offer ? std::optional(whole(message_).own_payload()) : std::nullopt;
}

Endpoint Message::look_up_sender() const noexcept {
  if (!message_) return {};
  return static_cast<detail::WorkerParts&>(whole(message_).handlers->worker()).endpoint(message_->sender);
}

void Message::refuse() noexcept {
  if (message_) detail::Handlers::refuse_payload(whole(message_));
}

}  // namespace heddle
