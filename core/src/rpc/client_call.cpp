#include "rpc/client_call.hpp"

#include "rpc/caller.hpp"

namespace heddle::rpc::detail {
namespace {

/// The server's own words for a failure, on one line.
Status failure_from(Code code, Bytes reason) noexcept {
  std::array<char, wire::max_reason> text;
  const std::size_t size = std::min(reason.size(), text.size());
  std::ranges::transform(reason.first(size), text.begin(), [](std::byte byte) {
    return byte < std::byte{' '} || byte == std::byte{0x7f} ? ' ' : static_cast<char>(byte);
  });
  return size == 0 ? Status(code) : Status(code, {text.data(), size});
}

bool is_failure_of_a_call(Code code) noexcept {
  constexpr std::array codes{Code::cancelled,      Code::timed_out,        Code::aborted,
                             Code::protocol_error, Code::out_of_resources, Code::unavailable,
                             Code::overloaded,     Code::unknown_method,   Code::handler_failed};
  return std::ranges::count(codes, code) != 0;
}

}  // namespace

template <class T, class Handle>
Canceller ClientCall::wait_for(Operation<T> operation, Handle handle) noexcept {
  ++callbacks_due_;
  return when_ended(std::move(operation),
                    [this, alive = caller_.shared_from_this(), handle](const Status& status, const auto&...) {
                      handle(status);
                      --callbacks_due_;
                      end_when_safe();
                    });
}

// The request.

Operation<Reply> ClientCall::begin(Worker& worker, const Method& method, Bytes request, std::span<const Lent> lent,
                                   const CallOptions& options) noexcept {
  describe(method, options);
  request_ = request;
  Operation<Reply> operation = Promise::begin(worker, {.timeout = options.timeout});
  try {
    if (!is_pending()) throw Error(operation.status());
    if (!lent.empty()) {
      if (lent.size() > max_lent)
        throw Error(failure(Code::invalid_argument, "it lends {} buffers, and the limit is {}", lent.size(), max_lent));
      lent_.assign(lent.begin(), lent.end());
    }
  } catch (...) {
    end_unsent(current_failure());
    return operation;
  }
  Endpoint& server = caller_.connector.open();
  server ? send(server, options.timeout) : wait_for_connection(options.timeout);
  return operation;
}

void ClientCall::wait_for_connection(std::chrono::nanoseconds timeout) noexcept {
  stage_ = Stage::waiting;
  deadline_ = deadline_after(timeout);
  caller_.enqueue(*this);
}

void ClientCall::send_late() noexcept {
  const auto left = deadline_ == Clock::time_point::max() ? no_timeout : deadline_ - Clock::now();
  caller_.dequeue(*this);
  stage_ = Stage::idle;
  send(caller_.connector.open(), left);
}

void ClientCall::send(Endpoint& server, std::chrono::nanoseconds timeout) noexcept {
  if (timeout <= timeout.zero()) return end_unsent({Code::unavailable, "its timeout passed before it could be sent"});
  stage_ = Stage::sent;
  if (!lent_.empty()) return send_lending(server, timeout);
  Operation<> sending = post(server, wire::Request{id_, method_.id(), timeout, 0}, request_,
                             is_on_device(caller_.router->worker(), request_));
  if (!sending.status().ok()) return follow_send(std::move(sending), timeout);
  stage_ = Stage::only_waits;
}

void ClientCall::send_lending(Endpoint& server, std::chrono::nanoseconds timeout) noexcept try {
  // A connection that has ended makes no key.
  if (Operation<> room = server.writable(); room.ready() && !room.status().ok())
    return follow_send(std::move(room), timeout);
  const bool is_short = request_.size() + lent_.size() * Key::serialized_size <= longest_short_body<wire::Request> &&
                        !is_on_device(caller_.router->worker(), request_);
  keys_.assign(request_.begin(), is_short ? request_.end() : request_.begin());
  is_closing_ = false;
  revokes_.reserve(2 * lent_.size());
  for (const Lent& lent : lent_) {
    regions_.push_back(caller_.router->require_worker().expose(lent.bytes, lent.access, {.keys_in_band = true}));
    const Key::Serialized key = regions_.back().key_for(server).serialize();
    keys_.insert(keys_.end(), key.begin(), key.end());
  }
  const wire::Request header{id_, method_.id(), timeout, lent_.size()};
  const std::array<Bytes, 2> pieces{request_, keys_};
  Operation<> sending =
      is_short ? post(server, header, keys_) : server.send_active(header.handler, bytes_of(header), Gather(pieces));
  if (!sending.status().ok()) follow_send(std::move(sending), timeout);
} catch (...) {
  end_unsent(current_failure());
}

void ClientCall::follow_send(Operation<> sending, std::chrono::nanoseconds timeout) noexcept {
  stage_ = Stage::sent;
  if (!sending.ready()) {
    send_ = wait_for(std::move(sending), [this](const Status& status) {
      // A server that refuses the payload says why in its answer.
      if (!status.ok() && status.code() != Code::refused) give_up(status);
    });
    return;
  }
  const Status refusal = sending.status();
  switch (refusal.code()) {
    case Code::full: return end_unsent({Code::overloaded, refusal.message()});
    case Code::closed:
    case Code::aborted:
    case Code::peer_lost:
      regions_.clear();
      caller_.connector.stop_posting(refusal);
      return wait_for_connection(timeout);
    default: return end_unsent(refusal);
  }
}

void ClientCall::end_unsent(const Status& why) noexcept {
  if (stage_ == Stage::waiting) caller_.dequeue(*this);
  close_regions();
  is_unsent_ = true;
  set_outcome(why);
  end_when_safe();
}

/// The server does not use the lent buffers. The call ends once it cannot.
void ClientCall::close_regions() noexcept {
  if (std::exchange(is_closing_, true)) return;
  ++callbacks_due_;
  for (Region& region : regions_) {
    if (Operation<> closing = region.close(); !closing.ready())
      revokes_.push_back(wait_for(std::move(closing), [](const Status&) {}));
  }
  --callbacks_due_;
}

// The answer.

void ClientCall::on_answer(const wire::Answer& header, const Body& body) noexcept {
  if (header.id != id_) return;
  // The server has stopped using the lent buffers. This also ends their revokes.
  close_regions();
  if (!is_sent()) return;
  const Code code = header.code;
  set_outcome({});
  if (make_room(body.size(), code)) {
    const MutableBytes room(const_cast<std::byte*>(reply_.bytes().data()), reply_.bytes().size());
    if (body.is_short() && is_on_device(caller_.router->worker(), room)) {
      on_received(code, copy_now(*caller_.router->worker(), room, body.short_body().first(room.size())));
    } else if (std::optional receive = body.take(room); receive && !receive->ready()) {
      receive_ = wait_for(std::move(*receive), [this, code](const Status& status) { on_received(code, status); });
    } else {
      on_received(code, receive ? receive->status() : Status());
    }
  }
  end_when_safe();
}

/// Readies `reply_` for the body of the answer, or else sets the outcome.
bool ClientCall::make_room(std::size_t size, Code code) noexcept {
  if (code != Code::ok) reply_into_.reset();
  if (code != Code::ok && (!is_failure_of_a_call(code) || size > wire::max_reason)) {
    set_outcome({Code::protocol_error, "the answer is malformed"});
    return false;
  }
  if (code == Code::ok && !reply_into_ && size > std::max(caller_.max_reply, Reply::inline_size)) {
    set_outcome(
        failure(Code::out_of_resources, "its reply has {} bytes, and max_reply is {}", size, caller_.max_reply));
    return false;
  }
  place(reply_, size);
  if (reply_into_ || size <= Reply::inline_size) return true;
  Reply::Fields& fields = reply_.fields_;
  fields.place = Reply::Place::heap;
  fields.outside = {new (std::nothrow) std::byte[size], size};
  if (!fields.outside.data)
    set_outcome(failure(Code::out_of_resources, "there is no memory for its reply of {} bytes", size));
  return fields.outside.data != nullptr;
}

void ClientCall::on_received(Code code, const Status& status) noexcept {
  const std::size_t room = reply_.bytes().size();
  if (code != Code::ok) {
    set_outcome(failure_from(code, status.ok() ? reply_.bytes() : Bytes()));
  } else if (!status.ok() && status.code() != Code::truncated) {
    set_outcome(given_up_.ok() ? status : given_up_);
  } else if (reply_.size() > room) {
    set_outcome(failure(Code::truncated, "its reply has {} bytes, and reply_into has {}", reply_.size(), room));
  }
}

void ClientCall::on_lost(const Status& cause) noexcept {
  if (!is_sent()) return;
  regions_.clear();
  set_outcome(cause);
  end_when_safe();
}

// Giving up.

void ClientCall::on_cancel(const Status& why) noexcept {
  if (stage_ == Stage::waiting)
    return end_unsent(why.code() == Code::timed_out ? caller_.connector.why_not_open() : why);
  give_up(why);
  given_up_ = why;
  send_.cancel();
  receive_.cancel();
  for (const Canceller& revoke : revokes_) revoke.cancel();
  end_when_safe();
}

/// Tells the server, and begins to take the lent buffers back. The call ends when that is done.
void ClientCall::give_up(const Status& why) noexcept {
  if (!is_sent()) return;
  using Kind = wire::Notice::Kind;
  set_outcome(why);
  notify(caller_.connector.current(), {why.code() == Code::timed_out ? Kind::expire : Kind::cancel, id_});
  ++callbacks_due_;
  for (Region& region : regions_) revokes_.push_back(wait_for(region.revoke(), [](const Status&) {}));
  --callbacks_due_;
}

void ClientCall::on_abandon() noexcept {
  begin_abandon(Status(Code::cancelled));
  reclaim();
}

void ClientCall::begin_abandon(const Status& why) noexcept {
  if (stage_ != Stage::idle) on_cancel(why);
}

void ClientCall::reclaim() noexcept {
  if (stage_ == Stage::idle) return;
  send_.reclaim();
  receive_.reclaim();
  for (const Canceller& revoke : revokes_) revoke.reclaim();
  regions_.clear();
  fail(given_up_);
}

// The end.

void ClientCall::set_outcome(const Status& status) noexcept {
  stage_ = Stage::ending;
  outcome_ = status;
}

void ClientCall::end_when_safe() noexcept {
  if (stage_ != Stage::ending || callbacks_due_ != 0) return;
  const Code code = outcome_.code();
  regions_.clear();
  if (code == Code::ok) {
    succeed(std::move(reply_));
  } else if (is_pending()) {
    if (code != Code::truncated) reply_ = {};
    fail(caller_.explain(method_, outcome_), std::move(reply_));
  }
  lent_.clear();
  revokes_.clear();
  outcome_ = given_up_ = {};
  reply_ = {};
  MethodFigures& figures =
      caller_.figures_for(method_, code == Code::ok || code == Code::handler_failed || code == Code::truncated);
  std::exchange(is_unsent_, false) ? figures.note_refusal(outcome_of(code))
                                   : figures.note_end(outcome_of(code), start_);
  if (code == Code::ok) figures_ = &figures;
  caller_.retire(*this);
}

}  // namespace heddle::rpc::detail
