#include "protocol/rendezvous_sender.hpp"

#include <algorithm>

#include "base/failure.hpp"

namespace heddle::detail {

Posting RendezvousSender::offer(Request& send, wire::Kind kind, std::uint64_t word, Bytes header) noexcept {
  const std::size_t cost = wire::cost_of(header.size() + sizeof(wire::Offer));
  if (!link_.credits().can_spend(cost)) return Posting::wait;
  const Buffer& buffer = send.buffer;
  const bool is_usable = buffer.length != 0 && may_lend(send)
                             ? register_once(send, buffer.length, HEDDLE_ACCESS_REMOTE_READ, "send")
                             : check_once(send, buffer.length, false, "send");
  if (!is_usable) return Posting::posted;
  wire::Offer offer{.request = send.id, .length = buffer.length};
  if (buffer.lease) {
    offer.address = buffer.lease.remote_address();
    offer.key = buffer.lease.remote_key();
    offer.pullable = 1;
  }
  const Posting result = link_.stream.send(kind, word, {bytes_of(offer), header}, nullptr, cost);
  if (result != Posting::posted) return result;
  send.driver = this;
  send.is_lent = true;
  park(send, offered);
  return result;
}

void RendezvousSender::on_release(std::uint64_t id, bool is_refused) noexcept {
  Request* send = named(id, offered);
  if (!send) return link_.reject("it released a message that was not offered");
  if (is_refused) {
    send->status = failure(Code::refused, "the handler at {} refused a payload of {} bytes", link_.info.peer_address,
                           send->buffer.length);
  }
  backlog_.finish(*send);
}

void RendezvousSender::on_ask(std::uint64_t id, const wire::Ask& ask) noexcept {
  Request* send = named(id, offered);
  if (!send || ask.length == 0 || ask.length > send->buffer.length) {
    return link_.reject("it asked for data that was not offered");
  }
  send->buffer.lease.reset();
  send->buffer.length = ask.length;
  send->is_lent = false;
  send->step = streaming;
  send->emplace<State>().receive = ask.request;
  link_.outbox.enqueue(*send, Outbox::service);
}

Posting RendezvousSender::post(Request& send) noexcept {
  const std::size_t size = std::min(send.buffer.left(), link_.info.fragment_size);
  const Posting result = link_.stream.send(wire::Kind::data, send.get<State>().receive, send.buffer.next(size), &send);
  if (result == Posting::posted) note_copied(send, size);
  return result;
}

}  // namespace heddle::detail
