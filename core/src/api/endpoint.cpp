#include "heddle/endpoint.hpp"

#include "connection/session.hpp"
#include "heddle/active_message.hpp"

namespace heddle {
namespace {

using detail::Channel;
using detail::EndpointHead;
using detail::KeyFields;
using detail::Ticket;
using detail::wire::AtomicKind;
using Home = detail::Completions* const*;

Channel& whole(EndpointHead* channel) noexcept { return *static_cast<Channel*>(channel); }

/// On an empty handle, an operation is empty.
template <class T = void, class Post>
Operation<T> post(EndpointHead* channel, Post call) noexcept {
  return Operation<T>(channel ? call(whole(channel)) : Ticket{});
}

/// `put` posts a put, a batch or a list, and the notification that `options` asks for follows it.
template <class Put>
Ticket put_and_notify(Channel& channel, const PutOptions& options, Put put) noexcept {
  if (!options.notify) return put();
  const Status refusal = channel.backlog.admission(true);
  if (!refusal.ok()) return channel.backlog.refuse_post(detail::Fence::Kind::transfer, refusal);
  return channel.sends.notify_after(put(), options);
}

/// After a `try` has failed: whether another may succeed.
///
/// A caller whose sends end at once has no cause to make progress, so its credits may have come back unseen. A poll is
/// worth it, since once one send queues, all that follow it must.
bool prepare_to_retry(Channel& channel, std::size_t size, const SendOptions& options) noexcept {
  if (options.after_prior) return false;
  const bool has_reopened = channel.sends.open();
  if (!channel.sends.lacks_credit_for(size) || channel.worker.activity.in_callback) return has_reopened;
  channel.worker.activity.request_turn();
  channel.worker.poller.poll();
  return true;
}

[[gnu::noinline]] Ticket retry_send(Channel& channel, Tag tag, Bytes data, const SendOptions& options) noexcept {
  if (prepare_to_retry(channel, data.size(), options) && detail::try_send(&channel, tag, data, options))
    return {nullptr, channel.home};
  return channel.sends.send(tag, data, options);
}

[[gnu::always_inline]] inline Ticket send_host(Channel& channel, Tag tag, Bytes data,
                                               const SendOptions& options) noexcept {
  if (channel.sends.may_retry(data.size())) [[unlikely]]
    return retry_send(channel, tag, data, options);
  return channel.sends.send(tag, data, options);
}

[[gnu::always_inline]] inline bool attempt_send(Channel& self, Tag tag, Bytes data) noexcept {
  return self.sends.try_send(self.link, tag, data);
}
[[gnu::always_inline]] inline bool attempt_immediate(Channel& self, Tag tag, Bytes data,
                                                     std::uint32_t immediate) noexcept {
  return self.sends.try_send(self.link, tag, data, immediate);
}
[[gnu::always_inline]] inline bool attempt_active(Channel& self, HandlerId handler, Bytes header,
                                                  Bytes payload) noexcept {
  return self.sends.try_send_active(self.link, handler, header, payload);
}
[[gnu::always_inline]] inline bool attempt_put(Channel& self, Bytes data, const KeyFields* key,
                                               std::uint64_t offset) noexcept {
  return self.transfers.try_put(self.link, data, *key, offset);
}

// For an empty handle, or a process that has device memory. Such a buffer goes as a list of one.

template <class Argument>
bool is_on_device(EndpointHead* channel, Argument argument) noexcept {
  if constexpr (std::is_convertible_v<Argument, Bytes>) return whole(channel).worker.pipelines.holds(argument);
  return false;
}

template <auto Attempt, class... Args>
[[gnu::noinline]] Home attempt_any(EndpointHead* channel, Args... args) noexcept {
  const bool has_ended = channel && !(is_on_device(channel, args) || ...) && Attempt(whole(channel), args...);
  return has_ended ? whole(channel).home : nullptr;
}

template <auto Attempt, class... Args>
[[gnu::always_inline]] inline Home attempt(EndpointHead* channel, Args... args) noexcept {
  if (!detail::is_host_only(channel)) [[unlikely]]
    return attempt_any<Attempt>(channel, args...);
  if (!Attempt(whole(channel), args...)) [[unlikely]]
    return nullptr;
  return whole(channel).home;
}

[[gnu::noinline]] Ticket send_any(EndpointHead* channel, Tag tag, Bytes data, const SendOptions& options) noexcept {
  if (!channel) return {};
  return is_on_device(channel, data) ? whole(channel).sends.send(tag, Gather({&data, 1}), options)
                                     : send_host(whole(channel), tag, data, options);
}

[[gnu::noinline]] Ticket put_any(EndpointHead* channel, Bytes data, const KeyFields& key, std::uint64_t offset,
                                 const PutOptions& options) noexcept {
  if (!channel) return {};
  Channel& self = whole(channel);
  return put_and_notify(self, options, [&] {
    return is_on_device(channel, data)
               ? self.batches.lone(Access::write, detail::writable_view(data), key, offset, options)
               : self.transfers.put(data, key, offset, options);
  });
}

[[gnu::noinline]] Ticket get_any(EndpointHead* channel, MutableBytes buffer, const KeyFields& key, std::uint64_t offset,
                                 std::chrono::nanoseconds timeout) noexcept {
  if (!channel) return {};
  if (!is_on_device(channel, buffer)) return whole(channel).transfers.get(buffer, key, offset, timeout);
  return whole(channel).batches.lone(Access::read, buffer, key, offset, {.timeout = timeout});
}

Operation<std::uint64_t> post_atomic(EndpointHead* channel, const detail::wire::Atomic& what,
                                     const detail::KeyFields& key, std::uint64_t offset,
                                     const Options& options) noexcept {
  return post<std::uint64_t>(channel,
                             [&](Channel& self) { return self.atomics.start(what, key, offset, options.timeout); });
}

}  // namespace

void detail::drop_last_handle(EndpointHead* channel) noexcept { whole(channel).session->drop_last_handle(); }

Home detail::try_send(EndpointHead* channel, Tag tag, Bytes data) noexcept {
  return attempt<attempt_send>(channel, tag, data);
}

Home detail::try_send_immediate(EndpointHead* channel, Tag tag, Bytes data, std::uint32_t immediate) noexcept {
  return attempt<attempt_immediate>(channel, tag, data, immediate);
}

Home detail::try_send_active(EndpointHead* channel, HandlerId handler, Bytes header, Bytes payload) noexcept {
  return attempt<attempt_active>(channel, handler, header, payload);
}

Home detail::try_put(EndpointHead* channel, Bytes data, const KeyFields& key, std::uint64_t offset) noexcept {
  return attempt<attempt_put>(channel, data, &key, offset);
}

Ticket detail::send(EndpointHead* channel, Tag tag, Bytes data, const SendOptions& options) noexcept {
  if (!is_host_only(channel)) [[unlikely]]
    return send_any(channel, tag, data, options);
  return send_host(whole(channel), tag, data, options);
}

Ticket detail::send_active(EndpointHead* channel, HandlerId handler, Bytes header, Bytes payload,
                           const SendOptions& options) noexcept {
  if (!channel) return {};
  if (prepare_to_retry(whole(channel), header.size() + payload.size(), options)) {
    if (auto* home = try_send_active(channel, handler, header, payload)) return {nullptr, home};
  }
  return whole(channel).sends.send_active(handler, header, payload, options);
}

Ticket detail::put(EndpointHead* channel, Bytes data, const KeyFields& key, std::uint64_t offset,
                   const PutOptions& options) noexcept {
  if (!is_host_only(channel)) [[unlikely]]
    return put_any(channel, data, key, offset, options);
  Channel& self = whole(channel);
  return put_and_notify(self, options, [&] { return self.transfers.put(data, key, offset, options); });
}

Ticket detail::get(EndpointHead* channel, MutableBytes buffer, const KeyFields& key, std::uint64_t offset,
                   std::chrono::nanoseconds timeout) noexcept {
  if (!is_host_only(channel)) [[unlikely]]
    return get_any(channel, buffer, key, offset, timeout);
  return whole(channel).transfers.get(buffer, key, offset, timeout);
}

Ticket detail::receive(EndpointHead* channel, Match match, MutableBytes buffer) noexcept {
  if (!channel) [[unlikely]]
    return {};
  return whole(channel).worker.matcher.receive(match, buffer, &whole(channel).source);
}

Operation<> Endpoint::send(Tag tag, Gather data, const SendOptions& options) noexcept {
  return post(channel_, [&](Channel& self) { return self.sends.send(tag, data, options); });
}

Operation<> Endpoint::send_active(HandlerId handler, Bytes header, Gather payload,
                                  const SendOptions& options) noexcept {
  return post(channel_, [&](Channel& self) { return self.sends.send_active(handler, header, payload, options); });
}

Operation<Received> Endpoint::recv(Match match, MutableBytes buffer, const Options& options) noexcept {
  return post<Received>(channel_, [&](Channel& self) {
    return self.worker.matcher.receive(match, buffer, &self.source, options.timeout);
  });
}

Operation<Received> Endpoint::recv(Match match, Scatter buffers, const Options& options) noexcept {
  return post<Received>(channel_, [&](Channel& self) {
    return self.worker.matcher.receive(match, buffers, &self.source, options.timeout);
  });
}

Operation<Received> Endpoint::probe(Match match, const Options& options) noexcept {
  return post<Received>(
      channel_, [&](Channel& self) { return self.worker.matcher.probe(match, &self.source, options.timeout, false); });
}

Operation<Message> Endpoint::claim(Match match, const Options& options) noexcept {
  return post<Message>(
      channel_, [&](Channel& self) { return self.worker.matcher.probe(match, &self.source, options.timeout, true); });
}

Operation<> Endpoint::put(Gather data, const Key& key, std::uint64_t offset, const PutOptions& options) noexcept {
  return post(channel_, [&](Channel& self) {
    return put_and_notify(self, options,
                          [&] { return self.batches.list(Access::write, data, key.fields_, offset, options); });
  });
}

Operation<> Endpoint::get(Scatter buffers, const Key& key, std::uint64_t offset, const Options& options) noexcept {
  return post(channel_, [&](Channel& self) {
    return self.batches.list(Access::read, buffers, key.fields_, offset, {.timeout = options.timeout});
  });
}

Operation<> Endpoint::put_batch(std::span<const Put> puts, const PutOptions& options) noexcept {
  return post(channel_, [&](Channel& self) {
    return put_and_notify(self, options, [&] { return self.batches.put(puts, options); });
  });
}

Operation<> Endpoint::get_batch(std::span<const Get> gets, const Options& options) noexcept {
  return post(channel_, [&](Channel& self) { return self.batches.get(gets, {.timeout = options.timeout}); });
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
  return post(channel_, [&](Channel& self) { return self.flushes.start(options.timeout); });
}

Operation<> Endpoint::writable(const Options& options) noexcept {
  return post(channel_, [&](Channel& self) {
    return self.worker.completions.with_timeout(self.backlog.writable(), options.timeout);
  });
}

Operation<> Endpoint::close(const Options& options) noexcept {
  return post(channel_, [&](Channel& self) { return self.session->close(options.timeout); });
}

void Endpoint::abort() noexcept {
  if (channel_) whole(channel_).session->abort();
}

Operation<> Endpoint::closed(const Options& options) noexcept {
  return post(channel_, [&](Channel& self) {
    return self.worker.completions.with_timeout(self.session->closed(), options.timeout);
  });
}

EndpointId Endpoint::id() const noexcept { return channel_ ? whole(channel_).link.id : 0; }

const EndpointInfo& Endpoint::info() const noexcept {
  static const EndpointInfo none;
  return channel_ ? whole(channel_).whole_info() : none;
}

std::vector<RailInfo> Endpoint::rails() const try {
  return channel_ ? whole(channel_).rails() : std::vector<RailInfo>();
} catch (...) {
  detail::raise_as_error();
}

void Endpoint::read_counters(Counters& counters) const noexcept {
  if (channel_) whole(channel_).link.meter.add_to(counters);
}

}  // namespace heddle
