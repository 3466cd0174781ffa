#include "faults/chaos/messages.hpp"

#include <algorithm>
#include <cstring>

namespace heddle::test::chaos {
namespace {

constexpr std::size_t largest_message = 3 << 20;

enum class Manner { take_now, take_later, reply, refuse, drop, count };

void wipe(MutableBytes bytes) { std::ranges::fill(bytes, std::byte{0}); }

Tag tag_in(Bytes header) {
  Tag tag = 0;
  expect(header.size() >= sizeof tag, "an active message's header is cut short");
  std::memcpy(&tag, header.data(), sizeof tag);
  return tag;
}

}  // namespace

/// Those of the stream are numbered without gaps, and so are never withdrawn.
Errand Messages::send_tagged(unsigned lane, Topic topic) {
  const Occupancy occupancy(side_.lanes.at(lane));
  const Tag tag =
      topic == Topic::stream ? side_.make_tag(topic, side_.is_server, 0, streamed_++) : side_.new_tag(topic, lane);
  Dice plan(board().seed, tag);
  Buffer out(draw_size(plan, largest_message), tag);
  const Hazard hazard = topic == Topic::stream ? Hazard{} : side_.draw_hazard();
  const SendOptions options{.timeout = hazard.timeout};
  Tracked send;
  if (side_.dice.one_in(3)) {
    const std::vector<MutableBytes> pieces = side_.split(out.bytes(), 12);
    const std::vector<Bytes> list(pieces.begin(), pieces.end());
    send = side_.track(Deed::gathered_send, side_.peer.send(tag, Gather(list), options), hazard);
  } else if (hazard.timeout == no_timeout) {
    send = side_.track(Deed::send, side_.peer.send(tag, out.bytes()), hazard);
  } else {
    send = side_.track(Deed::send, side_.peer.send(tag, out.bytes(), options), hazard);
  }
  const bool is_sent = co_await send;
  if (is_sent || send->code == Code::refused) sent_ += tag;
  side_.note_ending(hazard, send->code);
  wipe(out.bytes());
}

void Messages::check_received(const Ending& ending, Buffer& buffer, Tag tag, std::size_t size) {
  if (ending.code != Code::ok && ending.code != Code::truncated) return side_.quarantine(std::move(buffer));
  const std::size_t room = buffer.bytes().size();
  expect(ending.received.length == size && ending.received.sender == side_.peer.id(), "a wrong length or sender");
  expect((ending.code == Code::truncated) == (room < size), "a receive is wrong about truncation");
  side_.check_bytes(buffer.fault(tag, 0, std::min(room, size)), tag);
  received_ += tag;
}

/// Several of these run at once. The n-th receive to be posted must get the n-th message, though it asks for any.
Errand Messages::receive_stream() {
  for (Code last = Code::ok; last == Code::ok || last == Code::truncated;) {
    if (side_.dice.one_in(4)) {
      const Tracked delay = side_.pause();
      (void)co_await delay;
    }
    const Tag tag = side_.make_tag(Topic::stream, !side_.is_server, 0, stream_receives_++);
    Dice plan(board().seed, tag);
    const std::size_t size = draw_size(plan, largest_message);
    Buffer in(side_.dice.one_in(8) ? side_.dice.below(size + 1) : size + side_.dice.below(3));
    const Codes codes = may_be(Code::truncated) | may_be(Code::closed);
    Tracked receive;
    if (side_.dice.one_in(3)) {
      const std::vector<MutableBytes> pieces = side_.split(in.bytes(), 12);
      receive =
          side_.tracker.track(Deed::scattered_receive, side_.peer.recv(any_of(Topic::stream), Scatter(pieces)), codes);
    } else {
      receive = side_.tracker.track(Deed::receive, side_.peer.recv(any_of(Topic::stream), in.bytes()), codes);
    }
    if (co_await receive) expect(receive->received.tag == tag, "messages matched out of order");
    check_received(*receive.ending, in, tag, size);
    last = receive->code;
  }
}

Errand Messages::receive_loose() {
  while (true) {
    const Tracked probe =
        side_.tracker.track(Deed::probe, side_.peer.probe(any_of(Topic::loose)), may_be(Code::closed));
    if (!co_await probe) co_return;
    const Tag tag = probe->received.tag;
    Dice plan(board().seed, tag);
    const std::size_t size = draw_size(plan, largest_message);
    expect(probe->received.length == size, "a probe gave a wrong length");
    // A large message is gone with its sender, and a receive from anyone would then wait for ever.
    if (!side_.worker.probe(tag).status().ok()) co_return;
    Buffer in(size);
    const Hazard hazard{.timeout = side_.draw_hazard().timeout};
    const Codes codes = hazard.timeout < std::chrono::seconds(1) ? may_be(Code::timed_out) : 0;
    const Options options{.timeout = hazard.timeout};
    const Tracked receive =
        side_.tracker.track(Deed::receive_from_anyone, side_.worker.recv(tag, in.bytes(), options), codes);
    (void)co_await receive;
    // It has used the message up, whose send is refused, or succeeds if all of it had gone already.
    if (receive->code == Code::timed_out && !side_.worker.probe(tag).status().ok()) received_ += tag;
    check_received(*receive.ending, in, tag, size);
  }
}

Errand Messages::cancel_receive(unsigned lane) {
  const Occupancy occupancy(side_.lanes.at(lane));
  Buffer in(64);
  Operation<Received> operation = side_.peer.recv(side_.new_tag(Topic::never, lane), in.bytes());
  const Tracked delay = side_.pause();
  (void)co_await delay;
  const Tracked receive = side_.track(Deed::receive, std::move(operation), {.cancels = true});
  const bool has_matched = co_await receive;
  expect(!has_matched && in.is_blank(), "a receive matched what nobody sent");
}

/// The header is the tag, and then its pattern.
Errand Messages::send_active(unsigned lane) {
  const Occupancy occupancy(side_.lanes.at(lane));
  const Tag tag = side_.new_tag(Topic::active, lane);
  Dice plan(board().seed, tag);
  Buffer out(draw_size(plan, largest_message), tag);
  const auto manner = static_cast<Manner>(plan.below(static_cast<std::uint64_t>(Manner::count)));
  std::vector<std::byte> header(sizeof tag + plan.below(max_header - sizeof tag + 1));
  std::memcpy(header.data(), &tag, sizeof tag);
  fill(std::span(header).subspan(sizeof tag), tag);

  const Hazard hazard = side_.draw_hazard();
  const SendOptions options{.timeout = hazard.timeout};
  const std::vector<MutableBytes> pieces = side_.split(out.bytes(), 12);
  const std::vector<Bytes> list(pieces.begin(), pieces.end());
  Operation<> operation = side_.dice.one_in(3) ? side_.peer.send_active(request_handler, header, Gather(list), options)
                                               : side_.peer.send_active(request_handler, header, out.bytes(), options);
  wipe(header);
  const bool is_unwanted = manner == Manner::refuse || manner == Manner::drop;
  const Tracked send =
      side_.track(Deed::active_send, std::move(operation), hazard, is_unwanted ? may_be(Code::refused) : 0);
  if (manner == Manner::reply) ++replies_owed_;
  const bool is_sent = co_await send;
  if (is_sent || send->code == Code::refused) sent_ += tag;
  if (!is_sent && manner == Manner::reply) --replies_owed_;
  side_.note_ending(hazard, send->code);
  wipe(out.bytes());
}

Errand Messages::on_request(Message message) {
  const Tag tag = tag_in(message.header());
  Dice plan(board().seed, tag);
  const std::size_t size = draw_size(plan, largest_message);
  const auto manner = static_cast<Manner>(plan.below(static_cast<std::uint64_t>(Manner::count)));
  const auto number = static_cast<std::uint32_t>(tag);
  expect(number > std::exchange(last_request_, number), "handlers ran out of order, or twice");
  if (manner == Manner::take_later) {
    board().count(Deed::kept_for_later);
    const Tracked delay = side_.pause();
    (void)co_await delay;
  }
  const Bytes rest = message.header().subspan(sizeof tag);
  expect(rest.size() == plan.below(max_header - sizeof tag + 1) && has_pattern(rest, tag), "a header is wrong");
  expect(message.size() == size, "an active message has a wrong size");
  if (const std::optional<Bytes> payload = message.payload()) {
    expect(payload->size() == size && has_pattern(*payload, tag), "a payload that came with its header is wrong");
  }

  if (manner == Manner::refuse) message.refuse();
  if (manner == Manner::refuse || manner == Manner::drop) {
    received_ += tag;
    co_return;
  }
  if (manner == Manner::reply) {
    side_.tracker.track(Deed::reply, message.sender().send_active(reply_handler, message.header()));
  }
  Buffer in(size);
  const std::vector<MutableBytes> pieces = side_.split(in.bytes(), 12);
  const Tracked receive =
      side_.tracker.track(Deed::payload_taken, side_.dice.one_in(3) ? message.receive_into(Scatter(pieces))
                                                                    : message.receive_into(in.bytes()));
  if (side_.dice.one_in(2)) message = {};
  (void)co_await receive;
  check_received(*receive.ending, in, tag, size);
}

void Messages::on_reply(const Message& message) {
  const Tag tag = tag_in(message.header());
  expect(has_pattern(message.header().subspan(sizeof tag), tag) && message.size() == 0, "a reply is wrong");
  --replies_owed_;
}

}  // namespace heddle::test::chaos
