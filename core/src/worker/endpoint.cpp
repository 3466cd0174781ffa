#include "heddle/endpoint.hpp"

#include "connection/session.hpp"
#include "protocol/channel.hpp"

namespace heddle {

using detail::Ticket;

Endpoint::Endpoint(detail::Channel* channel, std::shared_ptr<detail::Session> session) noexcept
    : channel_(channel), session_(std::move(session)) {}

Operation<> Endpoint::send(Tag tag, Bytes data) noexcept {
  return Operation<>(channel_ ? channel_->send(tag, data) : Ticket{});
}

Operation<Received> Endpoint::recv(Match match, MutableBytes buffer) noexcept {
  return Operation<Received>(channel_ ? channel_->engine().matcher().receive(match, buffer, channel_) : Ticket{});
}

Operation<> Endpoint::put(Bytes data, const Key& key, std::uint64_t offset) noexcept {
  return Operation<>(channel_ ? channel_->put(data, key.fields_, offset) : Ticket{});
}

Operation<> Endpoint::get(MutableBytes buffer, const Key& key, std::uint64_t offset) noexcept {
  return Operation<>(channel_ ? channel_->get(buffer, key.fields_, offset) : Ticket{});
}

Operation<> Endpoint::flush() noexcept { return Operation<>(channel_ ? channel_->flush() : Ticket{}); }

Operation<> Endpoint::writable() noexcept { return Operation<>(channel_ ? channel_->writable() : Ticket{}); }

Operation<> Endpoint::close() noexcept { return Operation<>(session_ ? session_->close() : Ticket{}); }

void Endpoint::abort() noexcept {
  if (channel_) channel_->abort("abort() was called");
}

Operation<> Endpoint::closed() noexcept { return Operation<>(session_ ? session_->closed() : Ticket{}); }

EndpointId Endpoint::id() const noexcept { return channel_ ? channel_->id() : 0; }

const EndpointInfo& Endpoint::info() const noexcept {
  static const EndpointInfo none;
  return channel_ ? channel_->info() : none;
}

void* Endpoint::user() const noexcept { return session_ ? session_->user : nullptr; }

void Endpoint::set_user(void* pointer) noexcept {
  if (session_) session_->user = pointer;
}

}  // namespace heddle
