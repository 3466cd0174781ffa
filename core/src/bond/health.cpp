#include "bond/health.hpp"

#include <algorithm>

namespace heddle::detail::health {
namespace {

constexpr unsigned answers_to_drop = 2;

bool card_answers(const BondedLane& lane) noexcept {
  return lane.rail.can(HEDDLE_CAP_TARGET_FREE) && lane.calls().flush;
}

bool owes_answer(const BondedLane& lane) noexcept {
  const BondedLane::Signs& signs = lane.signs;
  return signs.has_posted || lane.needs_flush || !lane.slices.empty() || (signs.is_pinged && !card_answers(lane));
}

bool has_moved(const BondedLane& lane, std::chrono::nanoseconds time) noexcept {
  const auto call = lane.calls().has_moved;
  return call && call(lane.connection, static_cast<std::uint64_t>(time.count())) != 0;
}

void look_at(LaneSet& lanes, BondedLane& lane, bool keeps_messages) noexcept {
  BondedLane::Signs& signs = lane.signs;
  const bool was_heard = std::exchange(signs.was_heard, false);
  if (was_heard || !owes_answer(lane) || has_moved(lane, lanes.link.tuning.rail_silence / looks_to_drop)) {
    if (lane.is_suspect()) lanes.report_change();
    signs.silent_looks = signs.others_answers = 0;
    signs.is_down &= !was_heard;
    return;
  }
  if (++signs.silent_looks == BondedLane::looks_to_suspect) lanes.report_change();
  if (!signs.has_posted) return;
  const bool has_pinged = (!card_answers(lane) || (keeps_messages && &lane == lanes.main)) && lane.ping();
  lane.needs_flush |= card_answers(lane);
  signs.has_posted = !has_pinged && !card_answers(lane);
}

}  // namespace

bool look(LaneSet& lanes, bool keeps_messages) noexcept {
  for (BondedLane& lane : lanes.open()) look_at(lanes, lane, keeps_messages);
  if (lanes.has_suspect()) {
    for (BondedLane& lane : lanes.open()) lane.ping();
  }
  return std::ranges::any_of(lanes.open(), owes_answer);
}

void on_pong(LaneSet& lanes, BondedLane& lane) noexcept {
  if (lane.is_suspect()) lanes.report_change();
  lane.on_pong();
  lane.signs = {.has_posted = lane.signs.has_posted, .was_heard = true};
  for (BondedLane& other : lanes.open()) other.signs.others_answers += other.is_suspect() ? 1 : 0;
}

BondedLane* find_dead(LaneSet& lanes) noexcept {
  if (std::ranges::none_of(lanes.all, &BondedLane::is_healthy)) return nullptr;
  for (BondedLane& lane : lanes.open()) {
    const BondedLane::Signs& signs = lane.signs;
    if (signs.is_down) return &lane;
    if (!signs.was_heard && signs.silent_looks >= looks_to_drop && signs.others_answers >= answers_to_drop)
      return &lane;
  }
  return nullptr;
}

}  // namespace heddle::detail::health
