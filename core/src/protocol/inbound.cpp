// Messages and completions. A message is whatever the peer chose to send, so every length and id is checked.
#include "protocol/channel.hpp"

namespace heddle::detail {
namespace {

Bytes body_of(const heddle_event& message) noexcept {
  return Bytes(static_cast<const std::byte*>(message.data), message.length).subspan(wire::header_size);
}

}  // namespace

void Channel::on_message(Bytes message) noexcept {
  if (inbound_limit_ == 0 && !stopped_) [[unlikely]]
    watcher_->on_early_message();
  if (stopped_) [[unlikely]]
    return;
  const auto header = wire::read<heddle_header>(message);
  if (!header || message.size() > inbound_limit_) [[unlikely]]
    return reject("a message has an impossible size");
  if (!credits_.accept(header->first)) [[unlikely]]
    return reject("a message was lost, repeated or sent without credit");
  const Bytes body = message.subspan(wire::header_size);
  if (const wire::Kind kind = Credits::kind_of(header->first); kind == wire::Kind::eager) [[likely]] {
    engine_.matcher().on_eager(*this, header->second, body);
  } else {
    dispatch(kind, header->second, body);
  }
  schedule_if_due();
}

// These two finish what `receive` has begun.

[[gnu::flatten]] void Channel::on_eager(Tag tag, const heddle_event& event) noexcept {
  credits_.owe_slot();
  engine_.matcher().on_eager(*this, tag, body_of(event));
  schedule_if_due();
}

void Channel::finish_match(Request& receive, const heddle_event& event) noexcept {
  wire::copy(receive.data, body_of(event));
  schedule_if_due();
  receive.owner == Owner::handle ? receive.mark_spotless() : engine_.end(receive);
}

void Channel::schedule_if_due() noexcept {
  if (!(blocked_ || closing_ || credits_.is_due()) || stopped_) return;
  if (credits_.owes_all_slots()) receive_bound_ = 0;
  engine_.schedule(*this);
}

void Channel::dispatch(wire::Kind kind, std::uint64_t word, Bytes body) noexcept {
  switch (kind) {
    case wire::Kind::credit: return;
    case wire::Kind::data: return on_data(word, body);
    case wire::Kind::release: return on_release(word, false);
    case wire::Kind::refuse: return on_release(word, true);
    case wire::Kind::active:
    case wire::Kind::active_offer:
      return engine_.handlers().on_message(*this, wire::Active::from(word), body, kind == wire::Kind::active_offer);
    case wire::Kind::flushed: return on_flushed(word);
    case wire::Kind::flush: begin_answer(Step::answer_flush, word); return;
    case wire::Kind::offer:
      if (body.size() == sizeof(wire::Offer)) return engine_.matcher().on_offer(*this, word, body);
      break;
    case wire::Kind::ask:
      if (const auto ask = wire::read<wire::Ask>(body)) return on_ask(word, *ask);
      break;
    case wire::Kind::get:
      if (const auto get = wire::read<wire::Get>(body)) return on_get(word, *get);
      break;
    case wire::Kind::put:
      if (const auto offset = wire::read<std::uint64_t>(body))
        return on_put(word, *offset, body.subspan(sizeof *offset));
      break;
    case wire::Kind::atomic:
      if (const auto atomic = wire::read<wire::Atomic>(body)) return on_atomic(word, *atomic);
      break;
    case wire::Kind::fetched:
      if (const auto value = wire::read<std::uint64_t>(body)) return on_fetched(word, *value);
      break;
    default: return reject("a message is of an unknown kind");
  }
  reject("a message has the wrong size for its kind");
}

/// Null unless the request is this channel's, and waits at that step.
Request* Channel::named_request(std::uint64_t id, Step step) noexcept {
  Request* request = engine_.requests().find(id);
  return request && request->channel == this && request->step == step ? request : nullptr;
}

void Channel::on_data(std::uint64_t id, Bytes data) noexcept {
  Request* request = named_request(id, Step::await_data);
  if (!request || !lies_within(request->offset, data.size(), request->length)) {
    return reject("it sent data that was not asked for");
  }
  request->fill(data);
  note_step(*request);
  request->offset += data.size();
  if (request->offset < request->length) return;
  if (request->outgoing) --questions_;
  finish(*request);
}

void Channel::on_work_back(Posted& work, bool succeeded) noexcept {
  // Work comes back undone only once the connection has stopped, so this is the provider's fault.
  if (!succeeded && !stopped_) [[unlikely]] {
    fail(
        failure(Code::provider_error, "{} gave up work for {} without saying why", info_.provider, info_.peer_address));
  }
  Request* const request = work.request;
  if (work.is_staged) {
    auto& buffer = static_cast<Staged&>(work);
    if (request) wire::copy(buffer.destination.data(), {buffer.data, buffer.destination.size()});
    transport_.staging().give_back(buffer);
    --staged_count_;
  }
  if (request) note_step(*request);
  if (request && --request->in_flight == 0) on_all_work_back(*request);
  if (stopped_) [[unlikely]]
    return end_failed_flushes();
  if (blocked_ || closing_) engine_.schedule(*this);
  if (has(feature::idle_counts) && staged_count_ == 0) watcher_->on_all_sent();
}

void Channel::on_all_work_back(Request& request) noexcept {
  if (request.step == Step::draining) return finish(request);
  if (request.step == Step::await_pull) finish_pull(request);
  if (request.step == Step::await_device_atomic) finish_device_atomic(request);
}

/// After a failure the parent posts no more.
void Channel::on_child_ended(Request& parent) noexcept {
  if (!parent.status.ok() || parent.step == Step::draining) drain(parent);
}

}  // namespace heddle::detail
