// The common case of each step of a short message, written to be inlined into the public calls. A `try` that returns
// false has changed nothing, and leaves the whole step to the general code.
#pragma once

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
  if (data.size() - 1 >= put_bound_ || !permits(key, Access::write, offset, data.size()) ||
      inject_write_(connection_, data.data(), data.size(), key.address + offset, key.secret, 0) != HEDDLE_OK)
      [[unlikely]] {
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
  matcher.line_up(request, match, buffer, source);
  return {&request, engine.home()};
}

/// Returns whether the message has ended a receive and done nothing else. Little is needed after any call here, so few
/// registers have to be saved.
[[gnu::always_inline]] inline bool Channel::receive(const heddle_event& event) noexcept {
  const auto* message = static_cast<const std::byte*>(event.data);
  const std::size_t size = event.length - wire::header_size;
  if (size >= receive_bound_ || !credits_.accept_eager(wire::read_word(message))) [[unlikely]] {
    on_message({message, event.length});
    return false;
  }
  const Tag tag = wire::read_word(message + offsetof(heddle_header, second));
  Matcher& matcher = engine_.matcher();
  Request* const receive = matcher.first_in_line();
  if (!receive || !selects(*receive, *this, tag) || size > receive->length) [[unlikely]] {
    on_eager(tag, event);
    return false;
  }
  matcher.pop_first_in_line();
  receive->received = {tag, size, id_};
  meter_.received.note(size);
  credits_.owe_slot();
  credits_.owe(wire::cost_of(size));
  const Bytes data(message + wire::header_size, size);
  if (credits_.may_be_due() || receive->owner != Owner::handle || !wire::is_short(data)) [[unlikely]] {
    finish_match(*receive, event);
    return false;
  }
  wire::copy(receive->data, data);
  receive->mark_spotless();
  return true;
}

/// Likewise, for any event.
[[gnu::always_inline]] inline bool Transport::take(const heddle_event& event) noexcept {
  if (event.kind == HEDDLE_EVENT_MESSAGE) [[likely]]
    return static_cast<Channel*>(event.owner)->receive(event);
  dispatch(event);
  return false;
}

}  // namespace heddle::detail
