#include "faults/chaos/tracker.hpp"

namespace heddle::test::chaos {
namespace {

std::string name_of(Deed deed) { return std::string(deed_names.at(static_cast<std::size_t>(deed))); }

}  // namespace

Tracked Tracker::add(Deed deed, Codes codes) {
  return {pending_.emplace(++last_id_, Entry{deed, codes, std::make_shared<Ending>()}).first->second.ending};
}

Tracked Tracker::track(Deed deed, Operation<> operation, Codes codes) {
  Tracked tracked = add(deed, codes);
  operation.then([this, id = last_id_](const Status& status) { end(id, status, {}, 0); });
  return tracked;
}

Tracked Tracker::track(Deed deed, Operation<Received> operation, Codes codes) {
  Tracked tracked = add(deed, codes);
  operation.then([this, id = last_id_](const Status& status, Received received) { end(id, status, received, 0); });
  return tracked;
}

Tracked Tracker::track(Deed deed, Operation<std::uint64_t> operation, Codes codes) {
  Tracked tracked = add(deed, codes);
  operation.then([this, id = last_id_](const Status& status, std::uint64_t old) { end(id, status, {}, old); });
  return tracked;
}

void Tracker::end(std::uint64_t id, const Status& status, Received received, std::uint64_t old_word) {
  const auto node = pending_.extract(id);
  expect(!node.empty(), "an operation ended twice");
  ++board().lives.at(serial_).endings;
  judge(node.mapped().deed, status, node.mapped().codes);
  Ending& ending = *node.mapped().ending;
  ending = {status.code(), received, old_word, ending.waiter};
  if (ending.waiter) ending.waiter.resume();
}

void Tracker::judge(Deed deed, const Status& status, Codes codes) const {
  const Code code = status.code();
  if (code == Code::ok) return board().count(deed);
  if ((codes & may_be(code)) != 0) {
    if (code == Code::truncated) board().count(Deed::truncated);
    if (code == Code::refused) board().count(Deed::refused);
    if (code == Code::cancelled) board().count(Deed::cancelled);
    if (code == Code::timed_out) board().count(Deed::timed_out);
    return;
  }
  const Life& life = board().lives.at(serial_);
  // A transfer may meet the peer's regions as they go.
  Codes excused = life.is_killed || life.risks != 0 ? may_be(Code::peer_lost) | may_be(Code::access_denied) : 0;
  if (life.risks != 0) excused |= may_be(Code::aborted) | may_be(Code::withdrawn) | may_be(Code::refused);
  if ((excused & may_be(code)) != 0) return board().count(Deed::lost);
  fail_run("a " + name_of(deed) + " of client " + std::to_string(serial_) + (life.is_killed ? ", killed," : "") +
           " ended with " + std::string(to_string(code)) + ": " + status.message());
}

std::string Tracker::describe() const {
  const Life& life = board().lives.at(serial_);
  std::string text = "client " + std::to_string(serial_) + (life.is_killed ? ", killed," : "") +
                     (life.risks != 0 ? ", at risk," : "") + " waits for:";
  for (const auto& [id, entry] : pending_) text += " " + name_of(entry.deed) + ";";
  return text;
}

}  // namespace heddle::test::chaos
