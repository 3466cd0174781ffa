#include "receives.hpp"

namespace heddle::fabric {
namespace {

Match match_of(const Call& call) noexcept { return {call.tag, (~call.ignore & callers_bits) | untagged_bit}; }

[[gnu::always_inline]] inline fi_cq_tagged_entry entry_for(const Call& call, const Received& message) noexcept {
  const std::uint64_t has_data = (message.tag & has_data_bit) != 0 ? FI_REMOTE_CQ_DATA : 0;
  return {.op_context = call.context,
          .flags = FI_RECV | kind_of(call.tag) | has_data,
          .len = message.length,
          .data = message.immediate,
          .tag = message.tag & callers_bits};
}

/// To refuse it instead would fail its send.
void discard(Message message) {
  message.receive_into(MutableBytes()).then([](const Status&, const Received&) {});
}

/// Where a claim is kept between its two calls.
Post*& claim_in(void* context) noexcept {
  return reinterpret_cast<Post*&>(static_cast<fi_context*>(context)->internal[0]);
}

}  // namespace

/// A receive from a peer connects to it, since only then would its death be noticed.
inline bool Receives::find_source(fi_addr_t address, Remote*& source) {
  if (address == FI_ADDR_UNSPEC || !is_directed) return true;
  source = remotes_.use(address);
  return source != nullptr;
}

void Receives::report(const Post& receive, fi_cq_tagged_entry entry, const Status& status, std::size_t length) {
  if (status.ok()) return succeed(receive.call.flags, entry);
  const bool is_cut = status.code() == Code::truncated;
  entry.len = is_cut ? receive.size : 0;
  fail(entry, status, is_cut ? length - receive.size : 0);
}

/// An entry that is only ever added is built in its place in the queue.
[[gnu::always_inline]] inline void Receives::finish(Post& receive, const Status& status, const Received& message) {
  end(receive);
  if (status.ok()) [[likely]]
    return succeed(receive.call.flags, entry_for(receive.call, message));
  report(receive, entry_for(receive.call, message), status, message.length);
}

[[gnu::always_inline]] inline void Receives::follow(Post& receive, Operation<Received> operation) {
  if (operation.ready()) return finish(receive, operation.status(), operation.result());
  receive.canceller = operation.canceller();
  operation.then([this, &receive](const Status& status, const Received& message) { finish(receive, status, message); });
}

[[gnu::always_inline]] inline void Receives::start(Post& receive, const Call& call, Remote* source) {
  const auto from_source = [&](auto buffers) {
    if (!source) return worker_.recv(match_of(call), buffers);
    return source->in ? source->in.recv(match_of(call), buffers) : source->expected->recv(match_of(call), buffers);
  };
  receive.size = size_of(call.buffers);
  if (call.buffers.size() <= 1) [[likely]]
    return follow(receive, from_source(Pieces<MutableBytes>::only(call.buffers)));
  follow(receive, from_source(Scatter(Pieces<MutableBytes>(call.buffers).list())));
}

ssize_t Receives::post(const Call& call) {
  Remote* source = nullptr;
  if (call.buffers.size() > iov_limit || !find_source(call.address, source)) return -FI_EINVAL;
  Post* const receive = begin();
  if (!receive) return -FI_EAGAIN;
  receive->call.context = call.context;
  receive->call.tag = call.tag;
  receive->call.flags = call.flags;
  start(*receive, call, source);
  return 0;
}

// Multi-receive buffers.

ssize_t Receives::post_untagged(const Call& call) {
  const bool is_multiple = (call.flags & FI_MULTI_RECV) != 0;
  if (!is_multiple && !untagged_.front()) return post(call);
  Remote* source = nullptr;
  if (call.buffers.size() > iov_limit || !find_source(call.address, source)) return -FI_EINVAL;
  if (is_multiple && (source || call.buffers.size() != 1)) return -FI_EINVAL;
  Post* const receive = begin();
  if (!receive) return -FI_EAGAIN;
  receive->keep(call);
  receive->canceller = {};
  untagged_.push(*receive);
  if (untagged_.front() == receive) post_queued();
  return 0;
}

void Receives::post_queued() {
  while (Post* const receive = untagged_.front()) {
    if ((receive->call.flags & FI_MULTI_RECV) != 0) return fill_next(*receive);
    untagged_.pop();
    Remote* source = nullptr;
    find_source(receive->call.address, source)
        ? start(*receive, receive->call, source)
        : finish(*receive, {Code::invalid_argument, "its address was removed"}, {});
  }
}

/// The buffer's `iovec` is what is left of it.
void Receives::fill_next(Post& buffer) {
  buffer.size = buffer.buffers[0].iov_len;
  Operation<Received> operation = worker_.recv(match_of(buffer.call), Pieces<MutableBytes>::only(buffer.call.buffers));
  buffer.canceller = operation.canceller();
  operation.then([this, &buffer](const Status& status, const Received& message) {
    iovec& rest = buffer.buffers[0];
    fi_cq_tagged_entry entry = entry_for(buffer.call, message);
    entry.buf = rest.iov_base;
    const std::size_t used = std::min(message.length, rest.iov_len);
    rest = {static_cast<std::byte*>(rest.iov_base) + used, rest.iov_len - used};
    const bool is_released = !status.ok() || buffer.is_cancelled || rest.iov_len < std::max<std::size_t>(least_room, 1);
    if (is_released) {
      entry.flags |= FI_MULTI_RECV;
      buffer.call.flags = flags_for(buffer.call.flags | FI_COMPLETION);
      end(untagged_.pop());
    }
    report(buffer, entry, status, message.length);
    post_queued();
  });
}

// Peeks and claims.

ssize_t Receives::peek(const Call& call) {
  Remote* source = nullptr;
  const bool claims = (call.flags & FI_CLAIM) != 0;
  if (!find_source(call.address, source) || (claims && !call.context)) return -FI_EINVAL;
  remotes_.progress();
  Post* const claim = claims ? begin() : nullptr;
  if (claims && !claim) return -FI_EAGAIN;
  const Match match = match_of(call);
  Status status = source && !source->failure.ok() ? source->failure : Status(Code::pending);
  Received found;
  Message message;
  if (source && !source->in) {
    // Nothing can have come yet.
  } else if ((call.flags & (FI_CLAIM | FI_DISCARD)) == 0) {
    const Operation<Received> probe = source ? source->in.probe(match) : worker_.probe(match);
    status = probe.status();
    found = probe.result();
  } else {
    const Operation<Message> taking = source ? source->in.claim(match) : worker_.claim(match);
    status = taking.status();
    message = taking.result();
    found = {message.tag(), message.size(), message.sender_id(), message.immediate()};
  }
  if (claim && status.ok()) {
    claim->call = call;
    claim->canceller = {};
    claim->claimed = std::move(message);
    claim_in(call.context) = claim;
  } else if (claim) {
    end(*claim);
  } else if (message) {
    discard(std::move(message));
  }
  if (status.code() == Code::pending) {
    if (queue) queue->add_error(entry_for(call, found), FI_ENOMSG, status);
  } else {
    status.ok() ? succeed(flags_for(FI_COMPLETION), entry_for(call, found)) : fail(entry_for(call, found), status);
  }
  return 0;
}

ssize_t Receives::take_claimed(const Call& call) {
  if (!call.context || !claim_in(call.context) || call.buffers.size() > iov_limit) return -FI_EINVAL;
  Post& receive = *std::exchange(claim_in(call.context), nullptr);
  Message message = std::move(receive.claimed);
  receive.call.flags = call.flags;
  receive.size = size_of(call.buffers);
  if ((call.flags & FI_DISCARD) != 0) {
    finish(receive, {}, {.tag = message.tag(), .immediate = message.immediate()});
    discard(std::move(message));
  } else if (call.buffers.size() <= 1) {
    follow(receive, message.receive_into(Pieces<MutableBytes>::only(call.buffers)));
  } else {
    follow(receive, message.receive_into(Scatter(Pieces<MutableBytes>(call.buffers).list())));
  }
  return 0;
}

bool Receives::cancel(const void* context) {
  Post* const receive = find(context);
  if (!receive) return false;
  receive->is_cancelled = true;
  const bool is_queued = receive != untagged_.front() && untagged_.remove(*receive);
  is_queued ? finish(*receive, Status(Code::cancelled), {}) : void(receive->canceller.withdraw());
  return true;
}

}  // namespace heddle::fabric
