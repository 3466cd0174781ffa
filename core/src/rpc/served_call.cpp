#include "rpc/served_call.hpp"

#include "rpc/session.hpp"

namespace heddle::rpc {
namespace detail {

Worker* ServedCall::worker() const noexcept { return session_->server().router->worker(); }
Endpoint& ServedCall::client() const noexcept { return session_->client(); }

// From the request to the handler.

void ServedCall::receive(Session& session, const MethodEntry& method, const wire::Request& header,
                         const Body& body) noexcept {
  const std::size_t size = body.size();
  const std::size_t lent_count = header.lent_count;
  describe(session, method, header);
  request = {};
  keep();
  session.charge(0, charged_ = size);
  if (request_copy_.reserve(size)) {
    request = {request_copy_.data(), size};
    std::optional receive = body.take({request_copy_.data(), size});
    if (receive && !receive->status().ok()) {
      wait_for_request(std::move(*receive), lent_count);
    } else if (take_keys(lent_count)) {
      run(method);
    }
  } else {
    fail(session.server().refusals.no_memory);
  }
  end_first_turn();
}

void ServedCall::wait_for_request(Operation<Received> receive, std::size_t lent_count) noexcept {
  is_receiving_ = true;
  receive_ = when_ended(std::move(receive), [this, handle = Call(this), lent_count](const Status& status, Received) {
    is_receiving_ = false;
    if (stage_ != Stage::open) return send_when_quiet();
    if (status.ok()) return take_keys(lent_count) ? run(*method_) : void();
    // Its cancel comes next.
    if (status.code() == Code::withdrawn) return give_up({Code::cancelled, "the client has withdrawn the request"});
    fail(failure(Code::unavailable, "the request did not arrive: {}", status.message()));
  });
}

bool ServedCall::take_keys(std::size_t count) noexcept try {
  if (count > max_lent || count * Key::serialized_size > request.size())
    throw Error(Code::protocol_error, "it lacks the keys of the buffers that it lends");
  const Bytes keys = request.last(count * Key::serialized_size);
  request = request.first(request.size() - keys.size());
  for (std::size_t i = 0; i < count; ++i)
    keys_.push_back(Key::parse(keys.subspan(i * Key::serialized_size, Key::serialized_size)));
  return true;
} catch (const Error& error) {
  fail(failure(Code::protocol_error, "the request is malformed: {}", error.what()));
  return false;
} catch (const std::bad_alloc&) {
  fail(session_->server().refusals.no_memory);
  return false;
}

// While it is held.

void ServedCall::keep() noexcept {
  if (stage_ < Stage::borrowed) return;
  stage_ = stage_ == Stage::borrowed ? Stage::open : Stage::finished;
  intrusive_ptr_add_ref(session_);
  session_->server().take(*this);
  session_->charge(1, charged_ = request.size());
}

/// The request's message has been dealt with.
void ServedCall::end_first_turn() noexcept {
  keep();
  if (stage_ != Stage::finished) {
    is_held_ = true;
    session_->hold(*this);
  }
  if (stage_ <= Stage::answered && deadline_ != Clock::time_point::max() && worker())
    alarm_ = Promise::begin(*worker(), {.timeout = std::max(deadline_ - Clock::now(), Clock::duration(1))});
  if (--handles == 0) on_last_handle();
}

void ServedCall::on_cancel(const Status& /*why*/) noexcept {
  succeed();
  give_up(expired());
}

void ServedCall::give_up(const Status& why) noexcept {
  if (stage_ > Stage::answered || !given_up_.ok()) return;
  const Call handle(this);
  given_up_ = why;
  cancel_waiters_.end_all({});
  receive_.cancel();
  for (const Transfer& transfer : transfers_) transfer.posted.cancel();
  set_failure(why);
  send_when_quiet();
}

Operation<> ServedCall::cancelled() noexcept {
  keep();
  if (!given_up_.ok()) return ended(worker(), {});
  return stage_ == Stage::open ? cancel_waiters_.add(worker()) : ended(worker(), Status(Code::closed));
}

template <class Post>
Operation<> ServedCall::transfer(std::size_t index, Post post) noexcept {
  keep();
  if (!given_up_.ok()) return ended(worker(), given_up_);
  if (stage_ != Stage::open)
    return ended(worker(), {Code::invalid_argument, "the call has been answered, so its lent buffers are gone"});
  if (index >= keys_.size()) {
    return track(ended(
        worker(), failure(Code::access_denied, "there is no lent buffer {}: the call lends {}", index, keys_.size())));
  }
  Operation<> posted = post(client(), keys_[index]);
  return posted.ready() && posted.status().ok() ? std::move(posted) : track(std::move(posted));
}

Operation<> ServedCall::track(Operation<> posted) noexcept try {
  if (!worker()) return posted;
  const auto transfer = std::make_shared<Transfer>();
  Operation<> operation = transfer->begin(*worker());
  if (!transfer->is_pending()) return operation;
  transfers_.push_back(*transfer);
  transfer->posted = when_ended(std::move(posted), [this, handle = Call(this), transfer](const Status& status) {
    on_transfer_ended(*transfer, status);
  });
  return operation;
} catch (...) {
  return ended(worker(), current_failure());
}

void ServedCall::on_transfer_ended(Transfer& transfer, const Status& status) noexcept {
  transfer.unlink();
  if (!status.ok() && unheard_failure_.ok() && (transfer.is_unheard || transfer.is_detached()))
    unheard_failure_ =
        failure(Code::handler_failed, "a lent buffer could not be read or written: {}", status.message());
  status.ok() ? transfer.succeed() : transfer.fail(given_up_.ok() ? status : given_up_);
  if (stage_ == Stage::answered) send_when_quiet();
}

// The answer.

HEDDLE_INLINE void ServedCall::reply(Bytes data) noexcept {
  if (stage_ != Stage::borrowed || !try_post(client(), wire::Answer{id_, Code::ok}, data)) [[unlikely]]
    return reply_with_copy(data);
  stage_ = Stage::spare;
  method_->figures.note_success(start_);
}

[[gnu::noinline]] void ServedCall::reply_from_anywhere(Bytes data) noexcept {
  is_on_device(worker(), data) ? reply_with_copy(data) : reply(data);
}

[[gnu::noinline]] void ServedCall::reply_with_copy(Bytes data) noexcept {
  if (!charge_reply(data.size())) return;
  if (!reply_copy_.reserve(data.size()))
    return fail({Code::out_of_resources, "the server has no memory for the reply"});
  if (is_on_device(worker(), data)) {
    if (const Status fault = copy_now(*worker(), {reply_copy_.data(), data.size()}, data); !fault.ok())
      return fail({Code::handler_failed, fault.message()});
  } else if (worker()) {
    std::copy_n(data.data(), data.size(), reply_copy_.data());  // GCC 12's ranges::copy would go byte by byte
  }
  answer({reply_copy_.data(), data.size()});
}

void ServedCall::reply(Bytes data, std::shared_ptr<const void> owner) noexcept {
  if (!charge_reply(data.size())) return;
  reply_owner_ = std::move(owner);
  answer(data);
}

/// Returns whether the reply may be given.
bool ServedCall::charge_reply(std::size_t size) noexcept {
  keep();
  if (stage_ != Stage::open) return false;
  if (!session_->has_room_for_reply(size)) {
    fail(failure(
        Code::out_of_resources,
        "a reply of {} bytes is beyond this client's share of the service's max_bytes, {}. Lend a buffer instead", size,
        session_->server().max_bytes));
    return false;
  }
  session_->charge(0, size);
  charged_ += size;
  return true;
}

void ServedCall::fail(const Status& why) noexcept {
  keep();
  if (stage_ != Stage::open) return;
  set_failure(why);
  send_when_quiet();
}

void ServedCall::answer(Bytes body) noexcept {
  code_ = Code::ok;
  body_ = body;
  send_when_quiet();
}

void ServedCall::set_failure(const Status& why) noexcept {
  failure_ = why;
  code_ = why.code();
  body_ = std::as_bytes(std::span(std::string_view(failure_.message()).substr(0, wire::max_reason)));
}

/// The client takes its buffers back when it has the answer.
void ServedCall::send_when_quiet() noexcept {
  if (std::exchange(stage_, Stage::answered) == Stage::open) {
    for (Transfer& transfer : transfers_) transfer.is_unheard |= transfer.is_pending();
    cancel_waiters_.end_all(Status(Code::closed));
  }
  if (is_receiving_ || !transfers_.empty()) return;
  if (code_ == Code::ok && !unheard_failure_.ok()) set_failure(unheard_failure_);
  succeed();
  method_->figures.note_end(outcome_of(code_), start_);
  post_answer();
}

void ServedCall::post_answer() noexcept {
  Operation<> sending = post(client(), wire::Answer{id_, code_}, body_, !worker() || is_on_device(worker(), body_));
  stage_ = Stage::sending;
  if (sending.ready()) return on_sent(sending.status());
  when_ended(std::move(sending), [this, handle = Call(this)](const Status& status) { on_sent(status); });
}

void ServedCall::on_sent(const Status& status) noexcept {
  if (status.code() == Code::full) {
    when_ended(client().writable(),
               [this, handle = Call(this)](const Status& room) { room.ok() ? post_answer() : on_sent(room); });
    return;
  }
  // A client refuses the reply to a call that it has given up.
  if (!status.ok() && status.code() != Code::refused)
    session_->send_failure(id_, failure(Code::out_of_resources, "the answer could not be sent: {}", status.message()));
  finish();
}

void ServedCall::finish() noexcept {
  stage_ = Stage::finished;
  reply_owner_.reset();
  if (std::exchange(is_held_, false)) session_->let_go(*this);
}

void ServedCall::on_last_handle() noexcept {
  if (stage_ != Stage::finished) [[unlikely]] {
    // Past `open`, a callback had a handle, so the worker has been destroyed.
    ++handles;
    stage_ == Stage::open ? fail({Code::handler_failed, "the handler dropped the call without an answer"}) : finish();
    if (--handles != 0) return;
    if (is_held_) finish();
  }
  stage_ = Stage::spare;
  handles = 1;
  is_receiving_ = false;
  keys_.clear();
  succeed();
  alarm_ = {};
  given_up_ = failure_ = unheard_failure_ = {};
  request_copy_.trim();
  reply_copy_.trim();
  // Last, the session may take the server with it, which owns this record from now on.
  const boost::intrusive_ptr session(session_, false);
  const std::size_t bytes = charged_;
  session->server().give_back(*this);
  session->release(bytes);
}

void drop_last_handle(CallHead* call) noexcept { static_cast<ServedCall*>(call)->on_last_handle(); }

}  // namespace detail

namespace {
detail::ServedCall& whole(detail::CallHead* call) noexcept { return *static_cast<detail::ServedCall*>(call); }
}  // namespace

Endpoint Call::client() const noexcept { return call_ ? whole(call_).client() : Endpoint(); }

void Call::reply(Bytes data) const noexcept {
  if (is_host_only(call_)) [[likely]]
    return whole(call_).reply(data);
  if (call_) whole(call_).reply_from_anywhere(data);
}

void Call::reply(Bytes data, std::shared_ptr<const void> owner) const noexcept {
  if (call_) whole(call_).reply(data, std::move(owner));
}

void Call::fail(std::string_view why) const noexcept {
  if (call_) whole(call_).fail({Code::handler_failed, why.substr(0, wire::max_reason)});
}

std::size_t Call::lent_count() const noexcept { return call_ ? whole(call_).keys().size() : 0; }

std::size_t Call::lent_size(std::size_t index) const noexcept {
  return index < lent_count() ? whole(call_).keys()[index].size() : 0;
}

Operation<> Call::read(std::size_t index, MutableBytes buffer, std::uint64_t offset) const noexcept {
  if (!call_) return {};
  return whole(call_).transfer(index,
                               [&](Endpoint& client, const Key& key) { return client.get(buffer, key, offset); });
}

Operation<> Call::write(std::size_t index, Bytes data, std::uint64_t offset) const noexcept {
  if (!call_) return {};
  return whole(call_).transfer(index, [&](Endpoint& client, const Key& key) { return client.put(data, key, offset); });
}

std::chrono::steady_clock::time_point Call::deadline() const noexcept {
  return call_ ? whole(call_).deadline() : std::chrono::steady_clock::time_point::max();
}

std::chrono::nanoseconds Call::time_left() const noexcept {
  using Clock = std::chrono::steady_clock;
  return deadline() == Clock::time_point::max() ? no_timeout : std::max(deadline() - Clock::now(), Clock::duration());
}

Status Call::status() const noexcept { return call_ ? whole(call_).status() : Status(Code::invalid_argument); }

Operation<> Call::cancelled() const noexcept { return call_ ? whole(call_).cancelled() : Operation<>(); }

}  // namespace heddle::rpc
