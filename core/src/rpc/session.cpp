#include "rpc/session.hpp"

namespace heddle::rpc::detail {
namespace {

using Kind = wire::Notice::Kind;

/// No client has more calls than this open, so one with more refusals untaken is not reading at all.
constexpr std::size_t most_unsent_failures = 65536;
/// A client that is idle may not make progress for a long time, and must not hold up a drain.
constexpr std::chrono::seconds goodbye_wait(1);

}  // namespace

Session::~Session() {
  if (client_) server_->forget(*this);
}

void Session::start() {
  watch_.take(client_.closed(), [self = boost::intrusive_ptr(this)](const Status& status) {
    self->end(status.ok() ? Status(Code::closed, "the client has closed its connection") : status);
  });
  // Its hello may have come before the connection was accepted.
  notify(client_, {Kind::welcome});
}

void Session::admit(const wire::Request& header, const Body& body) noexcept {
  const MethodEntry* const method = server_->methods.find(header.method);
  const Status* const refusal = find_refusal(method, body.size());
  if (ServedCall* const record = refusal ? nullptr : server_->find_spare())
    return record->receive(*this, *method, header, body);
  const Status& why = refusal ? *refusal : server_->refusals.no_memory;
  (method ? method->figures : figures_.unknown).note_refusal(outcome_of(why.code()));
  send_failure(header.id, why);
}

const Status* Session::find_refusal(const MethodEntry* method, std::size_t size) const noexcept {
  const Server& server = *server_;
  if (server.is_draining()) return &server.refusals.draining;
  if (!method) return &server.refusals.unknown_method;
  if (size > server.max_bytes / 2) return &server.refusals.too_long;
  // With the new call, the client may hold no more than stays free.
  if (calls_ + figures_.calls.get() + 2 > server.max_calls) return &server.refusals.too_many_calls;
  if (bytes_ + figures_.bytes.get() + 2 * size > server.max_bytes) return &server.refusals.too_many_bytes;
  return nullptr;
}

bool Session::has_room_for_reply(std::size_t size) const noexcept {
  const std::size_t most = server_->max_bytes;
  return size == 0 || (size <= most / 2 && bytes_ + size + 3 * (figures_.bytes.get() + size) <= 3 * most);
}

void Session::charge(std::size_t calls, std::size_t bytes) noexcept {
  calls_ += calls;
  bytes_ += bytes;
  figures_.calls.add(calls);
  figures_.bytes.add(bytes);
  server_->note_load();
}

void Session::release(std::size_t bytes) noexcept {
  --calls_;
  bytes_ -= bytes;
  figures_.calls.subtract();
  figures_.bytes.subtract(bytes);
  server_->note_load();
}

void Session::send_failure(std::uint64_t id, const Status& why) noexcept {
  if (!client_) return;
  if (++unsent_failures_ > most_unsent_failures) client_.abort();
  const std::string_view reason = std::string_view(why.message()).substr(0, wire::max_reason);
  Operation<> send = post(client_, wire::Answer{id, why.code()}, std::as_bytes(std::span(reason)));
  if (send.ready()) return on_failure_sent(id, why, send.status());
  when_ended(std::move(send), [self = boost::intrusive_ptr(this), id, why](const Status& sent) {
    self->on_failure_sent(id, why, sent);
  });
}

void Session::on_failure_sent(std::uint64_t id, const Status& why, const Status& sent) noexcept {
  if (sent.code() == Code::full && client_) {
    when_ended(client_.writable(), [self = boost::intrusive_ptr(this), id, why](const Status& room) {
      if (room.ok()) self->send_failure(id, why);
      self->on_failure_sent(id, why, room);
    });
    return;
  }
  // Only the end of the connection can still tell the client.
  if (!sent.ok() && sent.code() != Code::refused && sent.code() != Code::closed) client_.abort();
  --unsent_failures_;
  if (is_draining_) drain();
}

void Session::on_notice(const wire::Notice& notice) noexcept {
  // An endpoint may have one client after another. A flood of hellos gets no more answers than the backlog holds.
  if (notice.kind == Kind::hello && !is_draining_ &&
      (!std::exchange(has_heard_hello_, true) || client_.writable().ready()))
    return notify(client_, {Kind::welcome});
  if (notice.kind != Kind::cancel && notice.kind != Kind::expire) return;
  const auto call = held_.lower_bound({notice.id, 0});
  if (call == held_.end() || ServedCall::IdOf()(*call).first != notice.id) return;
  call->give_up(notice.kind == Kind::cancel ? Status(Code::cancelled, "the client has cancelled the call")
                                            : ServedCall::expired());
}

void Session::let_go(ServedCall& call) noexcept {
  held_.erase(held_.iterator_to(call));
  if (is_draining_) drain();
}

void Session::give_up_all(const Status& why) noexcept {
  for (auto next = held_.begin(); next != held_.end();) {
    const ServedCall::IdOf::type id = ServedCall::IdOf()(*next);
    next->give_up(why);
    next = held_.upper_bound(id);
  }
}

void Session::stop() noexcept {
  const Status why(Code::aborted, "the service was destroyed");
  if (!server_->router->worker()) return end(why);
  give_up_all(why);
  drain();
}

void Session::drain() noexcept {
  is_draining_ = true;
  if (held_.empty() && unsent_failures_ == 0 && client_ && !std::exchange(has_said_goodbye_, true)) say_goodbye();
}

void Session::say_goodbye() noexcept {
  if (!server_->router->note_goodbye(id_)) client_.abort();
  notify(client_, {Kind::goodbye});
  when_ended(client_.flush({.timeout = goodbye_wait}),
             [self = boost::intrusive_ptr(this)](const Status&) { self->end(Status(Code::closed)); });
}

void Session::end(const Status& why) noexcept {
  if (!client_) return;
  const boost::intrusive_ptr self(this);
  watch_.stop();
  client_ = {};
  give_up_all(why);
  server_->forget(*this);
}

}  // namespace heddle::rpc::detail
