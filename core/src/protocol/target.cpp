#include "protocol/target.hpp"

#include <algorithm>
#include <atomic>

#include "base/failure.hpp"

namespace heddle::detail {
namespace {

/// Other workers, and the owner's own threads, may use the word too.
std::uint64_t apply(const wire::Atomic& atomic, std::atomic_ref<std::uint64_t> word) noexcept {
  if (atomic.kind == wire::AtomicKind::fetch_add) return word.fetch_add(atomic.operand);
  if (atomic.kind == wire::AtomicKind::swap) return word.exchange(atomic.operand);
  std::uint64_t old = atomic.expected;
  word.compare_exchange_strong(old, atomic.operand);
  return old;
}

}  // namespace

Target::Place Target::resolve(std::uint64_t region, std::uint64_t offset, std::uint64_t length,
                              Access wanted) noexcept {
  const Grant* grant = grants_.find(region);
  if (std::byte* bytes = grant ? grant->region->resolve(*grant, offset, length, wanted) : nullptr)
    return {bytes, grant->region->pipeline()};
  link_.fail(failure(Code::access_denied,
                     "a {} of {} bytes at offset {} from {} is not within a live region that allows it",
                     wanted == Access::write ? "put" : "get", length, offset, link_.info.peer_address));
  return {};
}

/// Null if the connection has failed instead.
Request* Target::begin_answer(Step step, std::uint64_t question) noexcept {
  if (unanswered_++ >= wire::max_questions) {
    link_.reject("it has too many gets, atomics and flushes unanswered");
    return nullptr;
  }
  Request* answer = backlog_.begin_answer(*this);
  if (!answer) return nullptr;
  answer->step = step;
  answer->emplace<State>().question = question;
  link_.outbox.enqueue(*answer, step == returning_data ? Outbox::service : Outbox::control);
  return answer;
}

void Target::on_put(std::uint64_t region, std::uint64_t offset, Bytes data) noexcept {
  const Place to = resolve(region, offset, data.size(), Access::write);
  if (to.data)
    to.pipeline ? to.pipeline->store_put(grants_.find(region), to.data, data, lost_put_) : copy(to.data, data);
}

void Target::on_get(std::uint64_t region, const wire::Get& get) noexcept {
  if (get.length == 0) return link_.reject("it sent an empty get");
  Request* answer = begin_answer(returning_data, get.request);
  if (!answer) return;
  answer->get<State>().region = region;
  answer->get<State>().offset = get.offset;
  answer->buffer.length = get.length;
}

void Target::on_stop_get(std::uint64_t id) noexcept {
  for (Request& answer : backlog_.answers()) {
    if (answer.driver == this && answer.step == returning_data && answer.get<State>().question == id)
      answer.step = denying;
  }
}

void Target::on_atomic(std::uint64_t region, const wire::Atomic& atomic) noexcept {
  if (atomic.kind > wire::AtomicKind::compare_swap) return link_.reject("an atomic is of an unknown kind");
  if (has_gone(region)) return void(begin_answer(denying, atomic.request));
  const Grant* grant = grants_.find(region);
  std::uint64_t* word = grant ? grant->region->resolve_word(*grant, atomic.address) : nullptr;
  if (!word) {
    return link_.fail(failure(Code::access_denied,
                              "an atomic from {} is not on an aligned word of a live region that allows it",
                              link_.info.peer_address));
  }
  if (Request* answer = begin_answer(returning_value, atomic.request)) {
    answer->get<State>().old_value = apply(atomic, std::atomic_ref(*word));
  }
}

Posting Target::post(Request& answer) noexcept {
  const State& state = answer.get<State>();
  if (answer.step == returning_data && has_gone(state.region)) answer.step = denying;
  if (answer.step == returning_data) return return_data(answer);
  const Posting result =
      answer.step == returning_value
          ? link_.stream.send(wire::Kind::fetched, state.question, bytes_of(state.old_value))
          : link_.stream.send_bare(answer.step == denying ? wire::Kind::denied : wire::Kind::flushed, state.question);
  if (result != Posting::posted) return result;
  --unanswered_;
  backlog_.drain(answer);
  return result;
}

Posting Target::return_data(Request& answer) noexcept {
  const State& state = answer.get<State>();
  // Looked up for each fragment, since the region may be destroyed between two of them.
  Buffer& buffer = answer.buffer;
  const Place from = resolve(state.region, state.offset, buffer.length, Access::read);
  if (!from.data) return Posting::wait;
  buffer.data = from.data;
  if (from.pipeline && !buffer.pipeline) [[unlikely]] {
    if (const Status fault = Completions::load(answer, MutableBytes(from.data, buffer.length));
        !fault.ok() || !buffer.pipeline) {
      link_.fail(fault.ok() ? Status(Code::invalid_argument, "a region has outlived its device memory") : fault);
      return Posting::wait;
    }
  }
  const std::optional<Body> body = next_body(answer, link_.info.fragment_size);
  if (!body) return Posting::retry;
  const std::size_t size = body->size();
  const bool is_last = size == buffer.left();
  const Posting result = link_.stream.send(is_last ? wire::Kind::got : wire::Kind::data, state.question, *body);
  if (result != Posting::posted) return result;
  if (is_last) --unanswered_;
  note_copied(answer, size);
  return result;
}

}  // namespace heddle::detail
