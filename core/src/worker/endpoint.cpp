#include "heddle/endpoint.hpp"

#include "connection/session.hpp"
#include "protocol/fast_path.hpp"

namespace heddle {
namespace {

using detail::Step;
using detail::Ticket;
using detail::wire::AtomicKind;

detail::Matcher& matcher_of(const detail::Channel& channel) noexcept { return channel.engine().matcher(); }

Operation<std::uint64_t> post_atomic(detail::Channel* channel, const detail::wire::Atomic& what,
                                     const detail::KeyFields& key, std::uint64_t offset,
                                     const Options& options) noexcept {
  return Operation<std::uint64_t>(channel ? channel->atomic(what, key, offset, options.timeout) : Ticket{});
}

}  // namespace

detail::Engine* const* detail::try_send(Channel* channel, Tag tag, Bytes data) noexcept {
  return channel && channel->try_send(tag, data) ? channel->home() : nullptr;
}

detail::Engine* const* detail::try_put(Channel* channel, Bytes data, const KeyFields& key,
                                       std::uint64_t offset) noexcept {
  return channel && channel->try_put(data, key, offset) ? channel->home() : nullptr;
}

Ticket detail::send(Channel* channel, Tag tag, Bytes data) noexcept {
  return channel ? channel->send(tag, data) : Ticket{};
}

Ticket detail::put(Channel* channel, Bytes data, const KeyFields& key, std::uint64_t offset) noexcept {
  return channel ? channel->put(data, key, offset, {}) : Ticket{};
}

Ticket detail::receive(Channel* channel, Match match, MutableBytes buffer) noexcept {
  if (!channel) [[unlikely]]
    return {};
  return post_receive(channel->engine(), match, buffer, channel);
}

void detail::note_refused_transfer(Endpoint& endpoint, const Status& why) noexcept {
  (void)Operation<>(endpoint.channel_->refuse_post(Fence::Kind::transfer, why)).status();
}

Endpoint::Endpoint(detail::Channel* channel, std::shared_ptr<detail::Session> session) noexcept
    : channel_(channel), session_(std::move(session)) {}

Operation<> Endpoint::send(Tag tag, Bytes data, const SendOptions& options) noexcept {
  if (!options.after_prior && options.timeout == no_timeout) return send(tag, data);
  return Operation<>(channel_ ? channel_->send(tag, data, options) : Ticket{});
}

Operation<> Endpoint::send(Tag tag, Gather data, const SendOptions& options) noexcept {
  return Operation<>(channel_ ? channel_->send(tag, data, options) : Ticket{});
}

Operation<> Endpoint::send_active(HandlerId handler, Bytes header, Bytes payload, const SendOptions& options) noexcept {
  return Operation<>(channel_ ? channel_->send_active(handler, header, payload, options) : Ticket{});
}

Operation<> Endpoint::send_active(HandlerId handler, Bytes header, Gather payload,
                                  const SendOptions& options) noexcept {
  return Operation<>(channel_ ? channel_->send_active(handler, header, payload, options) : Ticket{});
}

Operation<Received> Endpoint::recv(Match match, MutableBytes buffer, const Options& options) noexcept {
  return Operation<Received>(channel_ ? matcher_of(*channel_).receive(match, buffer, channel_, options.timeout)
                                      : Ticket{});
}

Operation<Received> Endpoint::recv(Match match, Scatter buffers, const Options& options) noexcept {
  return Operation<Received>(channel_ ? matcher_of(*channel_).receive(match, buffers, channel_, options.timeout)
                                      : Ticket{});
}

Operation<Received> Endpoint::probe(Match match, const Options& options) noexcept {
  return Operation<Received>(channel_ ? matcher_of(*channel_).probe(match, channel_, options.timeout) : Ticket{});
}

Operation<> Endpoint::put(Bytes data, const Key& key, std::uint64_t offset, const PutOptions& options) noexcept {
  if (!options.notify && options.timeout == no_timeout) return put(data, key, offset);
  return Operation<>(channel_ ? channel_->put(data, key.fields_, offset, options) : Ticket{});
}

Operation<> Endpoint::put(Gather data, const Key& key, std::uint64_t offset, const PutOptions& options) noexcept {
  return Operation<>(channel_ ? channel_->transfer_list(Step::put_batch, data, key.fields_, offset, options)
                              : Ticket{});
}

Operation<> Endpoint::get(MutableBytes buffer, const Key& key, std::uint64_t offset, const Options& options) noexcept {
  return Operation<>(channel_ ? channel_->get(buffer, key.fields_, offset, options.timeout) : Ticket{});
}

Operation<> Endpoint::get(Scatter buffers, const Key& key, std::uint64_t offset, const Options& options) noexcept {
  const PutOptions same{.timeout = options.timeout};
  return Operation<>(channel_ ? channel_->transfer_list(Step::get_batch, buffers, key.fields_, offset, same)
                              : Ticket{});
}

Operation<> Endpoint::put_batch(std::span<const Put> puts, const PutOptions& options) noexcept {
  return Operation<>(channel_ ? channel_->batch(puts, options) : Ticket{});
}

Operation<> Endpoint::get_batch(std::span<const Get> gets, const Options& options) noexcept {
  return Operation<>(channel_ ? channel_->batch(gets, options) : Ticket{});
}

Operation<std::uint64_t> Endpoint::fetch_add(const Key& key, std::uint64_t offset, std::uint64_t addend,
                                             const Options& options) noexcept {
  return post_atomic(channel_, {.kind = AtomicKind::fetch_add, .operand = addend}, key.fields_, offset, options);
}

Operation<std::uint64_t> Endpoint::swap(const Key& key, std::uint64_t offset, std::uint64_t value,
                                        const Options& options) noexcept {
  return post_atomic(channel_, {.kind = AtomicKind::swap, .operand = value}, key.fields_, offset, options);
}

Operation<std::uint64_t> Endpoint::compare_swap(const Key& key, std::uint64_t offset, std::uint64_t expected,
                                                std::uint64_t value, const Options& options) noexcept {
  return post_atomic(channel_, {.kind = AtomicKind::compare_swap, .operand = value, .expected = expected}, key.fields_,
                     offset, options);
}

Operation<> Endpoint::flush(const Options& options) noexcept {
  return Operation<>(channel_ ? channel_->flush(options.timeout) : Ticket{});
}

Operation<> Endpoint::writable(const Options& options) noexcept {
  return Operation<>(channel_ ? channel_->engine().with_timeout(channel_->writable(), options.timeout) : Ticket{});
}

Operation<> Endpoint::close(const Options& options) noexcept {
  return Operation<>(session_ ? session_->close(options.timeout) : Ticket{});
}

void Endpoint::abort() noexcept {
  if (channel_) channel_->abort("abort() was called");
}

Operation<> Endpoint::closed(const Options& options) noexcept {
  return Operation<>(session_ ? channel_->engine().with_timeout(session_->closed(), options.timeout) : Ticket{});
}

EndpointId Endpoint::id() const noexcept { return channel_ ? channel_->id() : 0; }

const EndpointInfo& Endpoint::info() const noexcept {
  static const EndpointInfo none;
  return channel_ ? channel_->whole_info() : none;
}

void Endpoint::read_counters(Counters& counters) const noexcept {
  if (channel_) channel_->meter().add_to(counters);
}

void* Endpoint::user() const noexcept { return session_ ? session_->user : nullptr; }

void Endpoint::set_user(void* pointer) noexcept {
  if (session_) session_->user = pointer;
}

}  // namespace heddle
