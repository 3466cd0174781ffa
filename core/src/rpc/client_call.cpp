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
  is_unusual_ = true;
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
  start_ = read_ticks();
  method_ = method;
  request_ = request;
  reply_into_ = options.reply_into;
  Operation<Reply> operation = Promise::begin(worker, {.timeout = options.timeout});
  try {
    if (!is_pending()) [[unlikely]]
      throw Error(operation.status());
    if (!lent.empty()) {
      is_unusual_ = true;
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

[[gnu::noinline]] void ClientCall::wait_for_connection(std::chrono::nanoseconds timeout) noexcept {
  constexpr std::chrono::nanoseconds for_ever = std::chrono::years(100);
  stage_ = Stage::waiting;
  deadline_ = timeout < for_ever ? Clock::now() + std::max(timeout, timeout.zero()) : Clock::time_point::max();
  caller_.enqueue(*this);
}

void ClientCall::send_late() noexcept {
  const auto left = deadline_ == Clock::time_point::max() ? no_timeout : deadline_ - Clock::now();
  caller_.dequeue(*this);
  stage_ = Stage::idle;
  send(caller_.connector.open(), left);
}

inline void ClientCall::send(Endpoint& server, std::chrono::nanoseconds timeout) noexcept {
  if (timeout <= timeout.zero()) [[unlikely]]
    return end_unsent({Code::unavailable, "its timeout passed before it could be sent"});
  stage_ = Stage::sent;
  if (is_unusual_ && !lent_.empty()) return send_lending(server, timeout);
  const wire::Request header{id_, method_.id(), timeout.count(), 0};
  Operation<> sending = server.send_active(wire::request_handler, bytes_of(header), request_);
  if (!sending.status().ok()) follow_send(std::move(sending), timeout);
}

[[gnu::noinline]] void ClientCall::send_lending(Endpoint& server, std::chrono::nanoseconds timeout) noexcept try {
  // A connection that has ended makes no key.
  if (Operation<> room = server.writable(); room.ready() && !room.status().ok())
    return follow_send(std::move(room), timeout);
  keys_.clear();
  revokes_.reserve(lent_.size());
  for (const Lent& lent : lent_) {
    regions_.push_back(caller_.router->require_worker().expose(lent.bytes, lent.access));
    const Key::Serialized key = regions_.back().key_for(server).serialize();
    keys_.insert(keys_.end(), key.begin(), key.end());
  }
  const wire::Request header{id_, method_.id(), timeout.count(), lent_.size()};
  const std::array<Bytes, 2> pieces{request_, keys_};
  Operation<> sending = server.send_active(wire::request_handler, bytes_of(header), Gather(pieces));
  if (!sending.status().ok()) follow_send(std::move(sending), timeout);
} catch (...) {
  end_unsent(current_failure());
}

[[gnu::noinline]] void ClientCall::follow_send(Operation<> sending, std::chrono::nanoseconds timeout) noexcept {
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
  regions_.clear();
  set_outcome(why);
  end_when_safe();
}

// The answer.

void ClientCall::on_answer(const wire::Answer& answer, Message& message) noexcept {
  if (answer.id != id_) return;
  if (is_unusual_ || stage_ != Stage::sent || answer.code != Code::ok) [[unlikely]]
    return on_unusual_answer(answer.code, message);
  if (!make_room(message.size())) [[unlikely]]
    return end_when_safe();
  Operation<Received> receive = message.receive_into(room());
  if (!receive.status().ok()) [[unlikely]]
    return follow_receive(Code::ok, std::move(receive));
  succeed(std::move(reply_));
  retire(Outcome::ok);
}

[[gnu::noinline]] void ClientCall::on_unusual_answer(Code code, Message& message) noexcept {
  // The server has stopped using the lent buffers. This also ends their revokes.
  regions_.clear();
  if (stage_ != Stage::sent) return;
  if (code != Code::ok) {
    reply_into_.reset();
    if (!is_failure_of_a_call(code) || message.size() > wire::max_reason) {
      set_outcome({Code::protocol_error, "the answer is malformed"});
      return end_when_safe();
    }
  }
  make_room(message.size(), code) ? follow_receive(code, message.receive_into(room())) : end_when_safe();
}

/// Readies `reply_` for the payload, or else sets the outcome.
inline bool ClientCall::make_room(std::size_t size, Code code) noexcept {
  Reply::Fields& fields = reply_.fields_;
  fields.size = size;
  if (reply_into_) {
    fields.place = Reply::Place::callers;
    fields.outside = {reply_into_->data(), std::min(size, reply_into_->size())};
    return true;
  }
  return size <= Reply::inline_size || allocate_reply(code);
}

[[gnu::noinline]] bool ClientCall::allocate_reply(Code code) noexcept {
  Reply::Fields& fields = reply_.fields_;
  const std::size_t size = fields.size;
  const bool is_allowed = size <= caller_.max_reply || code != Code::ok;
  fields.outside = {is_allowed ? new (std::nothrow) std::byte[size] : nullptr, size};
  fields.place = Reply::Place::heap;
  if (fields.outside.data) return true;
  set_outcome(code != Code::ok ? Status(code)
              : is_allowed     ? failure(Code::out_of_resources, "there is no memory for its reply of {} bytes", size)
                               : failure(Code::out_of_resources, "its reply has {} bytes, and max_reply is {}", size,
                                         caller_.max_reply));
  return false;
}

inline MutableBytes ClientCall::room() noexcept {
  const Bytes bytes = reply_.bytes();
  return {const_cast<std::byte*>(bytes.data()), bytes.size()};
}

[[gnu::noinline]] void ClientCall::follow_receive(Code code, Operation<Received> receive) noexcept {
  const auto conclude = [this, code](const Status& status) {
    if (code != Code::ok) return set_outcome(failure_from(code, status.ok() ? reply_.bytes() : Bytes()));
    set_outcome(status.ok() || given_up_.ok() ? status : given_up_);
  };
  stage_ = Stage::ending;
  if (receive.ready()) {
    conclude(receive.status());
    return end_when_safe();
  }
  receive_ = wait_for(std::move(receive), conclude);
}

void ClientCall::on_lost(const Status& cause) noexcept {
  if (stage_ != Stage::sent) return;
  regions_.clear();
  set_outcome(cause);
  end_when_safe();
}

// Giving up.

void ClientCall::on_cancel(const Status& why) noexcept {
  if (stage_ == Stage::waiting)
    return end_unsent(why.code() == Code::timed_out ? caller_.connector.why_not_open() : why);
  give_up(why);
  is_unusual_ = true;
  given_up_ = why;
  send_.cancel();
  receive_.cancel();
  end_when_safe();
}

/// Tells the server, and begins to take the lent buffers back. The call ends when that is done.
void ClientCall::give_up(const Status& why) noexcept {
  if (stage_ != Stage::sent) return;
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
  is_unusual_ = true;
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
  is_unusual_ = false;
  lent_.clear();
  revokes_.clear();
  outcome_ = given_up_ = {};
  reply_ = {};
  retire(outcome_of(code), code == Code::ok || code == Code::handler_failed);
}

inline void ClientCall::retire(Outcome outcome, bool has_run) noexcept {
  MethodFigures& figures = caller_.figures_for(method_, has_run);
  figures.count(outcome);
  figures.time(start_);
  stage_ = Stage::idle;
  id_ += most_places;
  caller_.give_back(*this);
}

}  // namespace heddle::rpc::detail
