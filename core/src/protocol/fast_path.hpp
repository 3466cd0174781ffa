// The common case of each step of a short message, written to be inlined into the public calls. A `try` that returns
// false has changed nothing, and leaves the whole step to the general code.
#pragma once

#include <algorithm>
#include <array>

#include "protocol/channel.hpp"

namespace heddle::detail {

inline bool Channel::try_send(Tag tag, Bytes data) noexcept {
  if (data.size() >= send_bound_ || !credits_.can_spend(wire::cost_of(data.size())) ||
      inject_(connection_, {credits_.stamp(wire::Kind::eager), tag}, data.data(), data.size(), 0) != HEDDLE_OK)
      [[unlikely]] {
    return false;
  }
  credits_.spend(wire::cost_of(data.size()));
  meter_.sent.note(data.size());
  return true;
}

inline bool Channel::try_put(Bytes data, const KeyFields& key, std::uint64_t offset) noexcept {
  if (!may_inject(data, key, offset) || inject_write_(connection_, data.data(), data.size(), key.address + offset,
                                                      key.secret, 0) != HEDDLE_OK) [[unlikely]] {
    return false;
  }
  meter_.put.note(data.size());
  return true;
}

/// `source` is null for a receive from anyone.
[[gnu::always_inline]] inline Ticket post_receive(Engine& engine, Match match, MutableBytes buffer,
                                                  Channel* source) noexcept {
  Matcher& matcher = engine.matcher();
  if (!matcher.is_clear() || (source && source->is_stopped()) || !engine.requests().has_spare()) [[unlikely]]
    return matcher.receive(match, buffer, source);
  Request& request = engine.requests().take_spare();
  engine.hold();
  matcher.line_up(request, match, buffer, source);
  return {&request, engine.home()};
}

/// Ends a receive that has been nowhere but in line, and has its result. The message fits.
[[gnu::always_inline]] inline void deliver_fresh(Request& receive, const std::byte* data) noexcept {
  wire::copy(receive.data, {data, receive.received.length});
  receive.owner == Owner::handle ? receive.mark_spotless() : receive.engine->end(receive);
}

/// Takes an eager message. Nothing is needed after any call here, so no register has to be saved.
[[gnu::always_inline]] inline bool Channel::try_receive(Bytes message) noexcept {
  const Bytes data(message.data() + wire::header_size, message.size() - wire::header_size);
  if (data.size() >= receive_bound_ || !credits_.accept_eager(wire::read_word(message.data()))) [[unlikely]]
    return false;
  const Tag tag = wire::read_word(message.data() + offsetof(heddle_header, second));
  Matcher& matcher = engine_.matcher();
  Request* const receive = matcher.first_in_line();
  if (!receive || !selects(*receive, *this, tag) || data.size() > receive->length) [[unlikely]] {
    on_eager(tag, data);
    return true;
  }
  matcher.pop_first_in_line();
  receive->received = {tag, data.size(), id_};
  meter_.received.note(data.size());
  credits_.owe(wire::cost_of(data.size()));
  if (credits_.may_be_due() || receive->owner != Owner::handle || !wire::is_short(data)) [[unlikely]] {
    finish_match(*receive, data.data());
    return true;
  }
  wire::copy(receive->data, data);
  receive->mark_spotless();
  return true;
}

[[gnu::always_inline]] inline bool try_event(const heddle_event& event) noexcept {
  const Bytes message(static_cast<const std::byte*>(event.data), event.length);
  return event.kind == HEDDLE_EVENT_MESSAGE && static_cast<Channel*>(event.owner)->try_receive(message);
}

[[gnu::always_inline]] inline std::size_t Transport::poll(std::size_t most) noexcept {
  std::array<heddle_event, 32> events;
  const std::size_t count = calls_.poll(handle(), events.data(), std::clamp<std::size_t>(most, 8, events.size()));
  // A lone message is the one whose latency shows, and it is spared the loop.
  if (count == 1 && try_event(events[0])) [[likely]]
    return 1;
  return count == 0 ? 0 : handle_all({events.data(), count});
}

}  // namespace heddle::detail
