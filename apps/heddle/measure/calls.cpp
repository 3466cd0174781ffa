#include "measure/calls.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <numeric>

#include "measure/session.hpp"

namespace heddle::app {

namespace {

constexpr rpc::Method copied("copied");
constexpr rpc::Method lent("lent");

}  // namespace

Calls::Calls(Session& session, bool makes_calls, bool serves, bool echoes)
    : session_(&session), echoes_(echoes), copy_limit_(session.plan().buffers == Buffers::device ? 0 : largest_copied) {
  const Plan& plan = session.plan();
  Worker& worker = *session.thread_state().worker;
  if (makes_calls) {
    requests_.resize(plan.verify ? plan.depth : 0);
    client_.emplace(worker, session.endpoint(), rpc::ClientOptions{.max_calls = plan.depth});
  }
  if (!serves) return;
  free_slots_.resize(plan.needs_buffer_each() ? plan.depth : 0);
  std::iota(free_slots_.begin(), free_slots_.end(), 0);
  // One client gets half, and its next window may arrive before the answers to the last are known to have left.
  const std::size_t most = 4 * plan.depth;
  service_.emplace(worker, rpc::ServiceOptions{.max_calls = most, .max_bytes = most * 4 * largest_copied});
  service_->handle(copied.label(), std::bind_front(&Calls::serve_copied, this));
  service_->handle(lent.label(), std::bind_front(&Calls::serve_lent, this));
  service_->serve(session.endpoint());
}

Operation<rpc::Reply> Calls::call(MutableBytes data, std::uint64_t slot) {
  const bool is_copied = data.size() <= copy_limit_;
  Bytes request = is_copied ? data : Bytes();
  if (session_->plan().verify) {
    const Number number = next_++;
    session_->fill_as(data, number);
    std::vector<std::byte>& numbered = requests_[slot];
    numbered.assign(bytes_of(number).begin(), bytes_of(number).end());
    numbered.insert(numbered.end(), request.begin(), request.end());
    request = numbered;
  }
  const MutableBytes room = echoes_ ? session_->sink().slot(0, data.size()) : MutableBytes();
  rpc::Client& client = client_.value();
  if (is_copied) return client.call(copied, request, {.reply_into = room});
  const std::array buffers{rpc::readable(data), rpc::writable(room)};
  return client.call(lent, request, std::span(buffers).first(echoes_ ? 2 : 1));
}

void Calls::verify_echo(const rpc::Reply& reply, std::uint64_t size) {
  if (reply.size() != (size <= copy_limit_ ? size : 0)) session_->fail({Code::protocol_error, "a reply is short"});
  session_->verify(session_->sink().slot(0, size));
}

void Calls::serve_copied(const rpc::Call& call) {
  session_->thread_state().watchdog->feed();
  if (!session_->plan().verify) return call.reply(echoes_ ? call.request() : Bytes());
  Number number = 0;
  if (const std::size_t size = call.request().size();
      size < sizeof number || size - sizeof number > std::min(copy_limit_, session_->plan().largest_size()))
    fail({Code::protocol_error, "a call's size does not belong to this run"});
  std::memcpy(&number, call.request().data(), sizeof number);
  const Bytes data = call.request().subspan(sizeof number);
  verify(data, number);
  if (!echoes_) return call.reply();
  const MutableBytes answer = session_->sink().slot(0, data.size());
  session_->fill(answer);
  call.reply(answer);
}

heddle::Task<> Calls::serve_lent(rpc::Call call) {
  const Plan& plan = session_->plan();
  if (call.lent_size(0) > plan.largest_size() || (plan.needs_buffer_each() && free_slots_.empty()))
    fail({Code::protocol_error, "a call's size, or the number under way, does not belong to this run"});
  std::uint64_t slot = 0;
  if (plan.needs_buffer_each()) {
    slot = free_slots_.back();
    free_slots_.pop_back();
  }
  const MutableBytes buffer = session_->sink().take(slot, call.lent_size(0));
  co_await call.read(0, buffer);
  session_->thread_state().watchdog->feed();
  if (plan.verify) verify(buffer, call.request_as<Number>().value_or(0));
  if (echoes_) {
    session_->fill(buffer);
    co_await call.write(1, buffer);
  }
  session_->sink().release(slot);
  if (plan.needs_buffer_each()) free_slots_.push_back(slot);
  call.reply();
}

void Calls::verify(Bytes data, Number number) {
  if (const Status verdict = session_->check_as(data, number); !verdict.ok()) fail(verdict);
}

/// The call fails, so its caller gives up. This side then reports the cause, and not just the loss of its peer.
void Calls::fail(const Status& why) {
  if (Status& cause = session_->thread_state().cause; cause.ok()) cause = why;
  throw Error(why);
}

}  // namespace heddle::app
