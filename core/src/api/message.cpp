#include "heddle/active_message.hpp"
#include "peer/worker_parts.hpp"

namespace heddle {
namespace {

detail::ActiveMessage& whole(detail::MessageHead* message) noexcept {
  return *static_cast<detail::ActiveMessage*>(message);
}

}  // namespace

void detail::release(MessageHead* message) noexcept { whole(message).handlers->release(whole(message)); }

detail::Ticket detail::take_payload(MessageHead* message, MutableBytes buffer,
                                    std::chrono::nanoseconds timeout) noexcept {
  return message ? whole(message).handlers->take_payload(whole(message), buffer, timeout) : Ticket{};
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
