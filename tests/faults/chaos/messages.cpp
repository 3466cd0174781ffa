// Exchanges of tagged and active messages. A sender wipes its buffer as soon as the send has ended.
#include <algorithm>
#include <cstring>

#include "faults/chaos/partner.hpp"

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
Errand Partner::send_tagged(unsigned lane, Topic topic) {
  const Occupancy occupancy(lanes_.at(lane));
  const Tag tag = topic == Topic::stream ? make_tag(topic, is_server_, 0, streamed_++) : new_tag(topic, lane);
  Dice plan(board().seed, tag);
  Buffer out(draw_size(plan, largest_message), tag);
  const Hazard hazard = topic == Topic::stream ? Hazard{} : draw_hazard();
  const SendOptions options{.timeout = hazard.timeout};
  Tracked send;
  if (dice_.one_in(3)) {
    const std::vector<MutableBytes> pieces = split(out.bytes(), 12);
    const std::vector<Bytes> list(pieces.begin(), pieces.end());
    send = track(Deed::gathered_send, peer_.send(tag, Gather(list), options), hazard);
  } else if (hazard.timeout == no_timeout) {
    send = track(Deed::send, peer_.send(tag, out.bytes()), hazard);
  } else {
    send = track(Deed::send, peer_.send(tag, out.bytes(), options), hazard);
  }
  if (co_await send) sent_ += tag;
  note_ending(hazard, send->code);
  wipe(out.bytes());
}

void Partner::check_received(const Ending& ending, Buffer& buffer, Tag tag, std::size_t size) {
  if (ending.code != Code::ok && ending.code != Code::truncated) return quarantine(std::move(buffer));
  const std::size_t room = buffer.bytes().size();
  expect(ending.received.length == size && ending.received.sender == peer_.id(), "a wrong length or sender");
  expect((ending.code == Code::truncated) == (room < size), "a receive is wrong about truncation");
  check_bytes(buffer.fault(tag, 0, std::min(room, size)), tag);
  received_ += tag;
}

/// Several of these run at once. The n-th receive to be posted must get the n-th message, though it asks for any.
Errand Partner::receive_stream() {
  for (Code last = Code::ok; last == Code::ok || last == Code::truncated;) {
    if (dice_.one_in(4)) {
      const Tracked delay = pause();
      (void)co_await delay;
    }
    const Tag tag = make_tag(Topic::stream, !is_server_, 0, stream_receives_++);
    Dice plan(board().seed, tag);
    const std::size_t size = draw_size(plan, largest_message);
    Buffer in(dice_.one_in(8) ? dice_.below(size + 1) : size + dice_.below(3));
    const Codes codes = may_be(Code::truncated) | may_be(Code::closed);
    Tracked receive;
    if (dice_.one_in(3)) {
      const std::vector<MutableBytes> pieces = split(in.bytes(), 12);
      receive = tracker_.track(Deed::scattered_receive, peer_.recv(any_of(Topic::stream), Scatter(pieces)), codes);
    } else {
      receive = tracker_.track(Deed::receive, peer_.recv(any_of(Topic::stream), in.bytes()), codes);
    }
    if (co_await receive) expect(receive->received.tag == tag, "messages matched out of order");
    check_received(*receive.ending, in, tag, size);
    last = receive->code;
  }
}

Errand Partner::receive_loose() {
  while (true) {
    const Tracked probe = tracker_.track(Deed::probe, peer_.probe(any_of(Topic::loose)), may_be(Code::closed));
    if (!co_await probe) co_return;
    const Tag tag = probe->received.tag;
    Dice plan(board().seed, tag);
    const std::size_t size = draw_size(plan, largest_message);
    expect(probe->received.length == size, "a probe gave a wrong length");
    // A large message is gone with its sender, and a receive from anyone would then wait for ever.
    if (!worker_.probe(tag).status().ok()) co_return;
    Buffer in(size);
    const Hazard hazard{.timeout = draw_hazard().timeout};
    const Codes codes = hazard.timeout < std::chrono::seconds(1) ? may_be(Code::timed_out) : 0;
    const Options options{.timeout = hazard.timeout};
    const Tracked receive = tracker_.track(Deed::receive_from_anyone, worker_.recv(tag, in.bytes(), options), codes);
    (void)co_await receive;
    check_received(*receive.ending, in, tag, size);
  }
}

Errand Partner::cancel_receive(unsigned lane) {
  const Occupancy occupancy(lanes_.at(lane));
  Buffer in(64);
  Operation<Received> operation = peer_.recv(new_tag(Topic::never, lane), in.bytes());
  const Tracked delay = pause();
  (void)co_await delay;
  const Tracked receive = track(Deed::receive, std::move(operation), {.cancels = true});
  const bool has_matched = co_await receive;
  expect(!has_matched && in.is_blank(), "a receive matched what nobody sent");
}

/// The header is the tag, and then its pattern.
Errand Partner::send_active(unsigned lane) {
  const Occupancy occupancy(lanes_.at(lane));
  const Tag tag = new_tag(Topic::active, lane);
  Dice plan(board().seed, tag);
  Buffer out(draw_size(plan, largest_message), tag);
  const auto manner = static_cast<Manner>(plan.below(static_cast<std::uint64_t>(Manner::count)));
  std::vector<std::byte> header(sizeof tag + plan.below(max_header - sizeof tag + 1));
  std::memcpy(header.data(), &tag, sizeof tag);
  fill(std::span(header).subspan(sizeof tag), tag);

  const Hazard hazard = draw_hazard();
  const SendOptions options{.timeout = hazard.timeout};
  const std::vector<MutableBytes> pieces = split(out.bytes(), 12);
  const std::vector<Bytes> list(pieces.begin(), pieces.end());
  Operation<> operation = dice_.one_in(3) ? peer_.send_active(request_handler, header, Gather(list), options)
                                          : peer_.send_active(request_handler, header, out.bytes(), options);
  wipe(header);
  const bool is_unwanted = manner == Manner::refuse || manner == Manner::drop;
  const Tracked send = track(Deed::active_send, std::move(operation), hazard, is_unwanted ? may_be(Code::refused) : 0);
  if (manner == Manner::reply) ++replies_owed_;
  const bool is_sent = co_await send;
  if (is_sent || send->code == Code::refused) sent_ += tag;
  if (!is_sent && manner == Manner::reply) --replies_owed_;
  note_ending(hazard, send->code);
  wipe(out.bytes());
}

Errand Partner::on_request(Message message) {
  const Tag tag = tag_in(message.header());
  Dice plan(board().seed, tag);
  const std::size_t size = draw_size(plan, largest_message);
  const auto manner = static_cast<Manner>(plan.below(static_cast<std::uint64_t>(Manner::count)));
  const auto number = static_cast<std::uint32_t>(tag);
  expect(number > std::exchange(last_request_, number), "handlers ran out of order, or twice");
  if (manner == Manner::take_later) {
    board().count(Deed::kept_for_later);
    const Tracked delay = pause();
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
    tracker_.track(Deed::reply, message.sender().send_active(reply_handler, message.header()));
  }
  Buffer in(size);
  const std::vector<MutableBytes> pieces = split(in.bytes(), 12);
  const Tracked receive = tracker_.track(
      Deed::payload_taken, dice_.one_in(3) ? message.receive_into(Scatter(pieces)) : message.receive_into(in.bytes()));
  if (dice_.one_in(2)) message = {};
  (void)co_await receive;
  check_received(*receive.ending, in, tag, size);
}

void Partner::on_reply(const Message& message) {
  const Tag tag = tag_in(message.header());
  expect(has_pattern(message.header().subspan(sizeof tag), tag) && message.size() == 0, "a reply is wrong");
  --replies_owed_;
}

}  // namespace heddle::test::chaos
