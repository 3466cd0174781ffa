#include <array>

#include "c/calls.hpp"

namespace heddle::c {
namespace {

using State = detail::RequestHead::State;

static_assert(sizeof(heddle_op) == 24 && sizeof(heddle_outcome) == 64, "callers allocate these, and give no size");

State state_of(const Op& op) noexcept {
  if (op.ticket.request) return detail::head_of(op.ticket.request).state;
  return op.ticket.home ? State::succeeded : State::failed;
}

bool is_held(const heddle_op* op) noexcept { return op && unpack(*op).ticket.home; }

[[gnu::cold]] heddle_code fail_for_empty(const char* call, const heddle_op* op) noexcept {
  if (!op) return fail_for_null(call, "op");
  return fail(Code::invalid_argument, call, "the operation is empty: its post failed, or it was already given up");
}

[[gnu::cold, gnu::noinline]] heddle_code report_failure(const detail::Request* request) noexcept {
  return fail(detail::status_of(request));
}

heddle_code code_of(const Op& op) noexcept {
  const State state = state_of(op);
  if (state == State::failed) [[unlikely]]
    return report_failure(op.ticket.request);
  return state == State::succeeded ? HEDDLE_CODE_OK : HEDDLE_CODE_PENDING;
}

[[gnu::cold, gnu::noinline]] void yield_endpoint(const Endpoint& endpoint, heddle_outcome& outcome) noexcept try {
  if (outcome.code == HEDDLE_CODE_OK) outcome.endpoint = reference_to(endpoint, 0);
} catch (...) {
  outcome.code = fail_with_exception("cannot make the handle of a new connection");
}

void yield_message(Message& message, heddle_outcome& outcome) noexcept {
  outcome.tag = message.tag();
  outcome.length = message.size();
  outcome.sender = message.sender_id();
  outcome.immediate = message.immediate();
  outcome.message = give_away(message);
}

/// The result stays where it is until its handle has been made, so that the outcome can be read again.
void yield_own_reply(rpc::Reply& reply, heddle_outcome& outcome) noexcept try {
  outcome.length = reply.size();
  if (outcome.code == HEDDLE_CODE_OK) outcome.reply = new heddle_reply{std::move(reply)};
} catch (...) {
  outcome.code = fail_with_exception("cannot make the handle of a reply");
}

[[gnu::noinline]] void yield_object(Yield yield, void* result, heddle_outcome& outcome) noexcept {
  switch (yield) {
    case Yield::endpoint: return yield_endpoint(*static_cast<const Endpoint*>(result), outcome);
    case Yield::message: return yield_message(*static_cast<Message*>(result), outcome);
    case Yield::own_reply: return yield_own_reply(*static_cast<rpc::Reply*>(result), outcome);
    default: outcome.length = static_cast<const rpc::Reply*>(result)->size();
  }
}

[[gnu::always_inline]] inline void describe(heddle_code code, Yield yield, void* result,
                                            heddle_outcome& outcome) noexcept {
  outcome = {.code = code};
  if (!result) return;
  if (yield == Yield::received) {
    const Received& received = *static_cast<const Received*>(result);
    outcome.tag = received.tag;
    outcome.length = received.length;
    outcome.sender = received.sender;
    outcome.immediate = received.immediate;
  } else if (yield == Yield::value) {
    if (code == HEDDLE_CODE_OK) outcome.value = *static_cast<const std::uint64_t*>(result);
  } else if (yield != Yield::nothing) {
    yield_object(yield, result, outcome);
  }
}

[[gnu::always_inline]] inline heddle_code read_outcome(const Op& op, heddle_outcome& outcome) noexcept {
  describe(code_of(op), op.yield, op.ticket.request ? detail::head_of(op.ticket.request).result : nullptr, outcome);
  return outcome.code;
}

heddle_code wait_on(const char* call, heddle_op* op, std::chrono::nanoseconds limit) noexcept {
  if (!is_held(op)) [[unlikely]]
    return fail_for_empty(call, op);
  const Op held = unpack(*op);
  if (state_of(held) != State::pending) return code_of(held);
  return code_of_wait(detail::wait(held.ticket.request, limit));
}

/// For an operation that has ended.
[[gnu::always_inline]] inline heddle_code collect(heddle_op& op, heddle_outcome* outcome) noexcept {
  const Op held = unpack(std::exchange(op, {}));
  const heddle_code code = outcome ? read_outcome(held, *outcome) : code_of(held);
  if (held.ticket.request) detail::abandon(held.ticket.request);
  return code;
}

[[gnu::noinline]] heddle_code wait_and_collect(const char* call, heddle_op* op, heddle_outcome* outcome) noexcept {
  if (op && state_of(unpack(*op)) == State::succeeded) return collect(*op, outcome);
  const heddle_code code = wait_on(call, op, no_timeout);
  // A callback may have given the operation up meanwhile.
  if (is_held(op) && state_of(unpack(*op)) != State::pending) return collect(*op, outcome);
  if (outcome) *outcome = {.code = code};
  return code;
}

/// Unlike a C++ callable, it has no destructor to free its state. So it is called even when it is dropped.
struct Callback {
  heddle_callback_fn function;
  void* user;

  template <Yield Yields>
  static void run(void* storage, const Status* status, void* result) {
    const Callback& self = *std::launder(static_cast<Callback*>(storage));
    if (!status || !status->ok()) [[unlikely]]
      return self.report_failure(status, Yields, result);
    heddle_outcome outcome;
    describe(HEDDLE_CODE_OK, Yields, result, outcome);
    self.function(self.user, &outcome);
  }

  [[gnu::noinline]] void report_failure(const Status* status, Yield yield, void* result) const {
    heddle_outcome outcome;
    describe(status ? fail(*status) : fail(Code::cancelled, nullptr, "the worker was destroyed"), yield,
             status ? result : nullptr, outcome);
    function(user, &outcome);
  }

  static detail::Thunk thunk_for(Yield yield) noexcept {
    static constexpr std::array<detail::Thunk, 7> by_yield{
        run<Yield::nothing>, run<Yield::value>, run<Yield::received>, run<Yield::endpoint>,
        run<Yield::message>, run<Yield::reply>, run<Yield::own_reply>};
    return by_yield[static_cast<std::size_t>(yield)];
  }
};
static_assert(sizeof(Callback) <= detail::callback_capacity);

[[gnu::noinline]] heddle_code check_and_attach(const char* call, heddle_op* op, Callback callback) noexcept {
  if (!is_held(op)) return fail_for_empty(call, op);
  return guarded(call, [&] {
    need(callback.function, "callback");
    Op held = unpack(*op);
    if (!detail::attach_callback(held.ticket, callback, Callback::thunk_for(held.yield))) {
      throw Error(Code::cancelled, "the worker was destroyed");
    }
    *op = {};
  });
}

}  // namespace

heddle_code hand_over_failed(const char* call, detail::Ticket ticket, Yield yield, heddle_op* op) noexcept {
  const void* const result = yield == Yield::received ? detail::head_of(ticket.request).result : nullptr;
  if (result && static_cast<const Received*>(result)->sender != 0) {
    *op = pack({ticket, yield});
    return HEDDLE_CODE_OK;
  }
  const heddle_code code = fail(detail::status_of(ticket.request), call);
  detail::abandon(ticket.request);
  if (op) *op = {};
  return code;
}

}  // namespace heddle::c

heddle_code heddle_op_status(const heddle_op* op) {
  return capi::is_held(op) ? capi::code_of(capi::unpack(*op)) : capi::fail_for_empty(__func__, op);
}

heddle_code heddle_op_outcome(const heddle_op* op, heddle_outcome* outcome) {
  if (!outcome) return capi::fail_for_null(__func__, "outcome");
  if (capi::is_held(op)) return capi::read_outcome(capi::unpack(*op), *outcome);
  *outcome = {.code = capi::fail_for_empty(__func__, op)};
  return outcome->code;
}

heddle_code heddle_op_wait(heddle_op* op) { return capi::wait_on(__func__, op, heddle::no_timeout); }

heddle_code heddle_op_wait_for(heddle_op* op, uint64_t limit_ns) {
  return capi::wait_on(__func__, op, capi::duration_of(limit_ns));
}

heddle_code heddle_op_cancel(heddle_op* op) {
  if (!capi::is_held(op)) return capi::fail_for_empty(__func__, op);
  if (auto* request = capi::unpack(*op).ticket.request) heddle::detail::cancel(request);
  return HEDDLE_CODE_OK;
}

bool heddle_op_withdraw(heddle_op* op) {
  if (!capi::is_held(op)) {
    capi::fail_for_empty(__func__, op);
    return false;
  }
  auto* const request = capi::unpack(*op).ticket.request;
  return request && heddle::detail::withdraw(request);
}

heddle_code heddle_op_canceller(const heddle_op* op, heddle_canceller* canceller) {
  if (!canceller) return capi::fail_for_null(__func__, "canceller");
  *canceller = {};
  if (!capi::is_held(op)) return capi::fail_for_empty(__func__, op);
  *canceller = std::bit_cast<heddle_canceller>(heddle::Canceller(capi::unpack(*op).ticket));
  return HEDDLE_CODE_OK;
}

bool heddle_canceller_is_pending(const heddle_canceller* canceller) {
  return capi::peek(__func__, canceller, "canceller",
                    [](auto& self) { return std::bit_cast<heddle::Canceller>(self).is_pending(); });
}

heddle_code heddle_canceller_cancel(const heddle_canceller* canceller) {
  return capi::guarded(__func__,
                       [&] { std::bit_cast<heddle::Canceller>(capi::need(canceller, "canceller")).cancel(); });
}

heddle_code heddle_canceller_reclaim(const heddle_canceller* canceller) {
  return capi::guarded(__func__,
                       [&] { std::bit_cast<heddle::Canceller>(capi::need(canceller, "canceller")).reclaim(); });
}

heddle_code heddle_op_finish(heddle_op* op, heddle_outcome* outcome) {
  if (!op || outcome || capi::state_of(capi::unpack(*op)) != capi::State::succeeded) {
    return capi::wait_and_collect(__func__, op, outcome);
  }
  heddle::detail::Request* const request = capi::unpack(std::exchange(*op, {})).ticket.request;
  if (request) request->completions->pool.give_back(*request);
  return HEDDLE_CODE_OK;
}

heddle_code heddle_op_then(heddle_op* op, heddle_callback_fn callback, void* user) {
  if (!op || !callback) [[unlikely]]
    return capi::check_and_attach(__func__, op, {callback, user});
  const capi::Op held = capi::unpack(*op);
  const heddle::detail::Thunk thunk = capi::Callback::thunk_for(held.yield);
  void* storage = nullptr;
  if (held.ticket.request && heddle::detail::is_unclaimed(held.ticket.request)) {
    storage = heddle::detail::claim(held.ticket.request, thunk);
  } else if (!held.ticket.request && held.ticket.home && *held.ticket.home) [[likely]] {
    storage = (*held.ticket.home)->queue_success(thunk);
  }
  if (!storage) return capi::check_and_attach(__func__, op, {callback, user});
  ::new (storage) capi::Callback{callback, user};
  *op = {};
  return HEDDLE_CODE_OK;
}

heddle_code heddle_op_detach(heddle_op* op) {
  if (!capi::is_held(op)) return capi::fail_for_empty(__func__, op);
  if (auto* request = capi::unpack(std::exchange(*op, {})).ticket.request) heddle::detail::detach(request);
  return HEDDLE_CODE_OK;
}

void heddle_op_release(heddle_op* op) {
  if (!op) return;
  if (auto* request = capi::unpack(std::exchange(*op, {})).ticket.request) heddle::detail::abandon(request);
}
