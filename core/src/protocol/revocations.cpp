#include "protocol/revocations.hpp"

namespace heddle::detail {

void Revocations::on_gone(std::uint64_t region) noexcept try {
  link_.keys.revoke(region);
} catch (const std::bad_alloc&) {
  link_.fail(Status(Code::out_of_resources));
}

void Revocations::on_revoke(std::uint64_t region) noexcept {
  on_gone(region);
  ++questions_;
  if (!is_answering_ && !link_.is_stopped) begin_answer();
}

void Revocations::begin_answer() noexcept {
  Request* answer = backlog_.begin_answer(*this);
  if (!answer) return;
  is_answering_ = true;
  answer->emplace<State>() = {questions_, backlog_.ordering.fence.last_order(), answer->id};
  link_.outbox.enqueue(*answer, Outbox::control);
}

bool Revocations::must_wait(State& answer) noexcept {
  const Request* last_seen = completions().pool.find(answer.blocker);
  if (last_seen && last_seen->in_flight != 0) return true;
  for (const Request& transfer : backlog_.ordering.unlanded()) {
    if (transfer.order > answer.last_order) break;
    if (transfer.in_flight == 0 || !link_.keys.is_revoked(transfer.region)) continue;
    answer.blocker = transfer.id;
    return true;
  }
  return false;
}

Posting Revocations::post(Request& answer) noexcept {
  auto& state = answer.get<State>();
  if (must_wait(state)) return Posting::wait;
  const Posting result = link_.stream.send_bare(wire::Kind::revoked, state.questions);
  if (result != Posting::posted) return result;
  const bool more_have_come = state.questions != questions_;
  backlog_.finish(answer);
  is_answering_ = false;
  if (more_have_come) begin_answer();
  return result;
}

}  // namespace heddle::detail
