#include "sends.hpp"

namespace heddle::fabric {

Operation<> Sends::start(const Post& send, Remote& remote) noexcept {
  const Call& call = send.call;
  if (call.buffers.size() <= 1) return remote.link.send(call.tag, Pieces<Bytes>::only(call.buffers), options_of(call));
  return remote.link.send(call.tag, Gather(Pieces<Bytes>(call.buffers).list()), options_of(call));
}

ssize_t Sends::post_slowly(const Call& call) {
  const bool is_injected = (call.flags & FI_INJECT) != 0;
  if (call.buffers.size() > iov_limit) return -FI_EINVAL;
  if (is_injected && size_of(call.buffers) > inject_size) return -FI_EMSGSIZE;
  Remote* const remote = remotes_.use(call.address);
  if (!remote) return -FI_EINVAL;
  if (remote->state == Remote::State::failed) {
    fail(entry_of(call), remote->failure);
    return 0;
  }
  // Nothing would tell the caller of an inject that it has to go on making progress.
  Post* const send = is_injected && !remote->out ? nullptr : begin();
  if (!send) {
    remotes_.progress();
    return -FI_EAGAIN;
  }
  send->keep(call);
  send->canceller = {};
  if (is_injected) return inject(*send, *remote);
  if (!remote->out) {
    remote->waiting.push(*send);
    return 0;
  }
  Operation<> operation = start(*send, *remote);
  if (operation.ready() && operation.status().code() == Code::full) {
    end(*send);
    return -FI_EAGAIN;
  }
  follow(*send, *remote, std::move(operation));
  return 0;
}

/// It goes from a copy. One that has begun has been written to a socket, or offered to a peer that has no more room.
ssize_t Sends::inject(Post& send, Remote& remote) {
  send.copy.clear();
  for (const iovec& buffer : send.call.buffers) {
    const Bytes bytes = Pieces<Bytes>::bytes_in(buffer);
    send.copy.insert(send.copy.end(), bytes.begin(), bytes.end());
  }
  send.buffers[0] = {send.copy.data(), send.copy.size()};
  send.call.buffers = std::span(send.buffers).first(1);
  Operation<> operation = start(send, remote);
  operation.withdraw();
  const Code code = operation.status().code();
  const bool is_refused = code == Code::cancelled || code == Code::full;
  is_refused ? end(send) : follow(send, remote, std::move(operation));
  if (code != Code::ok) remotes_.progress();
  return is_refused ? -FI_EAGAIN : 0;
}

void Sends::follow(Post& send, Remote& remote, Operation<> operation) {
  if (operation.ready()) return on_sent(send, remote, operation.status());
  send.canceller = operation.canceller();
  operation.then([this, &send, &remote](const Status& status) { on_sent(send, remote, status); });
}

void Sends::on_sent(Post& send, Remote& remote, const Status& status) {
  if ((send.call.flags & FI_TRANSMIT_COMPLETE) == 0 || !status.ok()) return finish(send, status);
  remote.link.flush().then([this, &send, &remote](const Status& arrival) {
    if (arrival.code() != Code::closed) return finish(send, arrival);
    // A close in good order delivers all that was sent.
    remote.link.closed().then([this, &send](const Status& end) { finish(send, end); });
  });
}

void Sends::finish(Post& send, const Status& status) {
  end(send);
  status.ok() ? succeed(send.call.flags, entry_of(send.call)) : fail(entry_of(send.call), status);
}

void Sends::on_settled(Remote& remote) {
  while (Post* const send = remote.waiting.front()) {
    if (!remote.link) {
      finish(remote.waiting.pop(), remote.failure);
      continue;
    }
    Operation<> operation = start(*send, remote);
    if (operation.status().code() == Code::full)
      return remote.link.writable().then([this, &remote](const Status&) { on_settled(remote); });
    follow(remote.waiting.pop(), remote, std::move(operation));
  }
  remote.out = remote.link;
}

bool Sends::cancel(const void* context) {
  Post* const send = find(context);
  if (!send) return false;
  Remote* const remote = remotes_.known(send->call.address);
  remote && remote->waiting.remove(*send) ? finish(*send, Status(Code::cancelled)) : void(send->canceller.withdraw());
  return true;
}

}  // namespace heddle::fabric
