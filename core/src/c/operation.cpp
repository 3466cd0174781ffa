#include "c/posting.hpp"

namespace heddle::c {
namespace {

using Fate = detail::Verdict::Fate;

static_assert(sizeof(heddle_op) == 24 && sizeof(heddle_outcome) == 64, "callers allocate these, and give no size");

Fate fate_of(const Op& op) noexcept {
  if (op.ticket.request) return detail::verdict_on(op.ticket.request).fate;
  return op.ticket.home ? Fate::succeeded : Fate::failed;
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
  const Fate fate = fate_of(op);
  if (fate == Fate::failed) [[unlikely]]
    return report_failure(op.ticket.request);
  return fate == Fate::succeeded ? HEDDLE_CODE_OK : HEDDLE_CODE_PENDING;
}

[[gnu::cold, gnu::noinline]] void yield_endpoint(const Endpoint& endpoint, heddle_outcome& outcome) noexcept try {
  if (outcome.code == HEDDLE_CODE_OK) outcome.endpoint = reference_to(endpoint, 0);
} catch (...) {
  outcome.code = fail_with_exception("cannot make the handle of a new connection");
}

[[gnu::always_inline]] inline void describe(heddle_code code, Yield yield, const void* result,
                                            heddle_outcome& outcome) noexcept {
  outcome = {.code = code};
  if (!result) return;
  if (yield == Yield::received) {
    const Received& received = *static_cast<const Received*>(result);
    outcome.tag = received.tag;
    outcome.length = received.length;
    outcome.sender = received.sender;
  } else if (yield == Yield::value) {
    if (code == HEDDLE_CODE_OK) outcome.value = *static_cast<const std::uint64_t*>(result);
  } else if (yield == Yield::endpoint) {
    yield_endpoint(*static_cast<const Endpoint*>(result), outcome);
  }
}

[[gnu::always_inline]] inline heddle_code read_outcome(const Op& op, heddle_outcome& outcome) noexcept {
  detail::Request* const request = op.ticket.request;
  if (fate_of(op) == Fate::succeeded) [[likely]] {
    describe(HEDDLE_CODE_OK, op.yield, request ? detail::verdict_on(request).result : nullptr, outcome);
  } else {
    describe(code_of(op), op.yield, detail::result_of(request), outcome);
  }
  return outcome.code;
}

heddle_code wait_on(const char* call, heddle_op* op, std::chrono::nanoseconds limit) noexcept {
  if (!is_held(op)) [[unlikely]]
    return fail_for_empty(call, op);
  const Op held = unpack(*op);
  if (fate_of(held) != Fate::pending) return code_of(held);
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
  const heddle_code code = wait_on(call, op, no_timeout);
  // A callback may have given the operation up meanwhile.
  if (is_held(op) && fate_of(unpack(*op)) != Fate::pending) return collect(*op, outcome);
  if (outcome) *outcome = {.code = code};
  return code;
}

/// Unlike a C++ callable, it has no destructor to free its state. So it is called even when it is dropped.
struct Callback {
  heddle_callback_fn function;
  void* user;
  Yield yield;

  static void run(void* storage, const Status* status, void* result) {
    const Callback self = *std::launder(static_cast<Callback*>(storage));
    heddle_outcome outcome{};
    if (status) [[likely]] {
      describe(status->ok() ? HEDDLE_CODE_OK : fail(*status), self.yield, result, outcome);
    } else {
      outcome.code = fail(Code::cancelled, nullptr, "the worker was destroyed");
    }
    self.function(self.user, &outcome);
  }
};
static_assert(sizeof(Callback) <= detail::callback_capacity);

}  // namespace

heddle_code hand_over_failed(const char* call, detail::Ticket ticket, Yield yield, heddle_op* op) noexcept {
  const void* const result = yield == Yield::received ? detail::result_of(ticket.request) : nullptr;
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

heddle_code heddle_op_finish(heddle_op* op, heddle_outcome* outcome) {
  if (op && capi::fate_of(capi::unpack(*op)) == capi::Fate::succeeded) return capi::collect(*op, outcome);
  return capi::wait_and_collect(__func__, op, outcome);
}

heddle_code heddle_op_then(heddle_op* op, heddle_callback_fn callback, void* user) {
  if (!capi::is_held(op)) return capi::fail_for_empty(__func__, op);
  return capi::guarded(__func__, [&] {
    capi::need(callback, "callback");
    capi::Op held = capi::unpack(*op);
    void* const storage = heddle::detail::callback_storage(held.ticket);
    if (!storage) throw heddle::Error(heddle::Code::cancelled, "the worker was destroyed");
    ::new (storage) capi::Callback{callback, user, held.yield};
    *op = {};
    heddle::detail::attach_callback(held.ticket.request, capi::Callback::run);
  });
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
