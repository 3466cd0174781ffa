#include "faults/chaos/partner.hpp"

#include <algorithm>

namespace heddle::test::chaos {

Partner::Partner(Worker& worker, Endpoint peer, std::uint32_t serial, bool is_server)
    : side_(worker, std::move(peer), serial, is_server), messages_(side_), one_sided_(side_) {
  live();
  one_sided_.trade_keys();
  for (int i = 0; i < 3; ++i) messages_.receive_stream();
  messages_.receive_loose();
  one_sided_.check_landings();
  hear_farewell();
}

Errand Partner::live() {
  const Tracked closed = side_.tracker.track(Deed::close, side_.peer.closed());
  ended_well_ = co_await closed;
  has_ended_ = true;
  one_sided_.revoke_regions();
}

Errand Partner::hear_farewell() {
  Tag sum = 0;
  const MutableBytes bytes = std::as_writable_bytes(std::span(&sum, 1));
  const Tracked receive = side_.tracker.track(Deed::receive, side_.peer.recv(tag_of(Topic::farewell), bytes));
  if (co_await receive) peer_sent_ = sum;
}

Errand Partner::say_farewell() {
  has_said_farewell_ = true;
  const Tag sum = messages_.sent();
  const Tracked send =
      side_.tracker.track(Deed::send, side_.peer.send(tag_of(Topic::farewell), std::as_bytes(std::span(&sum, 1))));
  (void)co_await send;
}

bool Partner::step() {
  if (!one_sided_.has_keys() || has_ended_ || is_closing_) return false;
  if (!board().is_draining) {
    const auto free = std::ranges::find(side_.lanes, false, &Lane::is_busy);
    if (free != side_.lanes.end()) start_exchange(static_cast<unsigned>(free - side_.lanes.begin()));
    return free != side_.lanes.end();
  }
  if (std::ranges::any_of(side_.lanes, &Lane::is_busy) || messages_.awaits_replies()) return false;
  if (!has_said_farewell_) {
    say_farewell();
    return true;
  }
  // The client closes in odd lives, and the server in even ones.
  is_closing_ = peer_sent_ && side_.is_server == (side_.serial % 2 == 0);
  if (is_closing_) side_.tracker.track(Deed::close, side_.peer.close());
  return is_closing_;
}

void Partner::start_exchange(unsigned lane) {
  switch (side_.dice.below(12)) {
    case 0:
    case 1: messages_.send_tagged(lane, Topic::stream); break;
    case 2: messages_.send_tagged(lane, Topic::loose); break;
    case 3:
    case 4:
    case 5: messages_.send_active(lane); break;
    case 6: messages_.cancel_receive(lane); break;
    case 7: one_sided_.change_word(lane); break;
    case 8: one_sided_.add_at_once(lane); break;
    default: one_sided_.put_and_get(lane);
  }
}

void Partner::retire() {
  side_.check_quarantine();
  if (ended_well_)
    expect(peer_sent_ == messages_.received(), "the messages that were received are not those that were sent");
  // What a dead peer has left stays until it is received.
  while (side_.peer.probe(any_tag).result().sender != 0) {
    expect(!ended_well_, "a message was left over");
    expect(side_.peer.recv(any_tag, {}).ready(), "a message that a probe found could not be discarded");
  }
}

}  // namespace heddle::test::chaos
