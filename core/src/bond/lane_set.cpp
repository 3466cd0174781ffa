#include "bond/lane_set.hpp"

#include <algorithm>
#include <tuple>

#include "base/failure.hpp"

namespace heddle::detail {
namespace {

/// Up to this ratio of rates, an even split still beats the faster lane alone, and a stream sorts itself out by the
/// bytes in flight. So lanes count as equal, and noise does not set them apart.
constexpr double equal_enough = 2;
/// A lane that is given less also measures as slower. This much favour brings it back.
constexpr double favour = 1.25;
constexpr unsigned most_repeats = 16;
constexpr heddle_error no_memory{HEDDLE_CAUSE_LIMIT, "it has failed, and there is no memory left to say why"};

}  // namespace

bool LaneSet::has_open_lane_on(const Rail& rail) const noexcept {
  return std::ranges::any_of(all, [&](const BondedLane& lane) { return lane.is_open() && &lane.rail == &rail; });
}

BondedLane* LaneSet::find(std::uint32_t serial) noexcept {
  const auto found = std::ranges::find(all, serial, &BondedLane::serial);
  return found == all.end() ? nullptr : &*found;
}

BondedLane* LaneSet::least_loaded(Mask usable, std::size_t bytes, Clock::time_point now) noexcept {
  double fastest = 0;
  for (const BondedLane& lane : open()) fastest = std::max(fastest, lane.takes_bulk ? lane.load.usual_rate(now) : 0);
  const auto rank = [&](const BondedLane& lane) {
    const double rate = lane.load.best_rate(now);
    const double slowness = rate == 0 || fastest <= equal_enough * rate ? 1 : fastest / (favour * rate);
    return std::tuple(lane.is_suspect(), !lane.takes_bulk,
                      static_cast<double>(lane.load.in_flight() + bytes) * slowness, lane.last_pick);
  };
  BondedLane* best = nullptr;
  for (BondedLane& lane : all) {
    if ((usable & 1) != 0 && lane.is_open() && (!best || rank(lane) < rank(*best))) best = &lane;
    usable >>= 1;
  }
  return best;
}

void LaneSet::watch() noexcept {
  if (!watcher || std::exchange(is_watched, true)) return;
  if (fails_over) watcher->look_later();
}

void LaneSet::queue_note(BondedLane& lane, wire::NoteKind kind, Bytes body) {
  lane.queue_note(kind, received, body);
  if (lane.has_notes() || lane.needs_pong()) schedule();
}

void LaneSet::report_change() noexcept {
  if (has_ended || std::exchange(has_change, true)) return;
  report(HEDDLE_EVENT_CONNECTED, nullptr);
  schedule();
}

void LaneSet::fail(heddle_cause cause, std::string_view why) noexcept {
  if (std::exchange(has_ended, true)) return;
  error_.reset(new (std::nothrow) heddle_error{.cause = cause});
  if (error_) why.copy(error_->message, sizeof error_->message - 1);
  report(HEDDLE_EVENT_FAILED, error_ ? error_.get() : &no_memory);
  schedule();
}

void LaneSet::note_repeat(unsigned times, const BondedLane& lane) noexcept {
  if (times < most_repeats) return;
  const Status why = failure(Code::ok, "{} lanes in a row were lost under the same data, the last on {}: {}", times,
                             ports[lane.port].device, lane.loss.message());
  fail(HEDDLE_CAUSE_OTHER,
       failure(Code::ok, "{}. If short messages pass, check the MTU along the path", why.message()).message());
}

bool LaneSet::has_waited_long(Clock::time_point& since) noexcept {
  const Clock::time_point now = Clock::now();
  if (since == Clock::time_point{}) since = now;
  if (now - since >= std::max<Clock::duration>(4 * link.tuning.rail_silence, std::chrono::seconds(1))) return true;
  watch();
  return false;
}

void LaneSet::note_refusal(BondedLane& lane, Clock::time_point& since) noexcept {
  note_post(lane);
  if (!has_waited_long(since)) return;
  fail(HEDDLE_CAUSE_LIMIT,
       "memory that was in use cannot be registered on the rail that has taken over, and the log says why. Each card "
       "counts against the locked-memory limit (ulimit -l), and must itself reach a GPU whose memory is in use");
}

}  // namespace heddle::detail
