#include "bond/bonded_work.hpp"

#include <algorithm>

namespace heddle::detail {
namespace {

using SliceKind = Slice::Kind;

constexpr std::size_t shortest_slice = std::size_t{64} << 10;
constexpr std::size_t longest_slice = std::size_t{256} << 10;
/// Only a later completion shows that an injected write need no longer be kept.
constexpr unsigned injected_between_flushes = 128;
constexpr std::size_t most_injected = 1024;

}  // namespace

[[gnu::always_inline]] inline BondJob& BondedWork::begin_job(const heddle_work& work) {
  auto& context = *static_cast<Work*>(work.context);
  lanes_.worker.set_aside(1);
  BondJob& job = lanes_.worker.jobs.take();
  job.context = &context;
  job.memory = {static_cast<std::byte*>(work.data), work.length};
  job.slices_left = 0;
  job.has_begun = job.has_headway = false;
  // A staging buffer is taken for one post, but a lease may be older than the main lane.
  if (work.registration && (context.is_staged || trusts_registrations_))
    job.covers.push_back({&lanes_.main->rail, work.registration});
  return job;
}

[[gnu::always_inline]] inline void BondedWork::free_job(BondJob& job) noexcept {
  job.covers.clear();
  lanes_.worker.jobs.give_back(job);
}

[[gnu::always_inline]] inline Slice& BondedWork::add_slice(BondJob* job, SliceKind kind, MutableBytes memory,
                                                           std::uint64_t address, std::uint64_t key) {
  Slice& slice = lanes_.worker.slices.take();
  slice.kind = kind;
  slice.is_with_provider = slice.has_landed = false;
  slice.losses = 0;
  slice.job = job;
  slice.memory = memory;
  slice.address = address;
  slice.key = key;
  slice.position = messages_.sent();
  slice.writes_before = writes_posted_;
  if (job) ++job->slices_left;
  return slice;
}

void BondedWork::finish(Slice& slice, std::uint32_t event, std::uint32_t detail) noexcept {
  BondJob* const job = slice.job;
  injected_ -= slice.kind == SliceKind::injected_write ? 1 : 0;
  writes_ended_ += slice.is_ordered_write() ? 1 : 0;
  lanes_.worker.slices.give_back(slice);
  if (!job) return;
  job->has_headway = true;
  if (--job->slices_left != 0) return;
  lanes_.report_done(*job->context, event, detail);
  free_job(*job);
}

// New work.

bool BondedWork::inject_write(Bytes data, std::uint64_t address, std::uint64_t key, std::uint32_t flags) {
  if (injected_ >= most_injected) return false;
  Slice& slice = add_slice(nullptr, SliceKind::injected_write, writable_view(data), address, key);
  if (lanes_.fails_over) {
    slice.copy.assign(data.begin(), data.end());
    slice.memory = slice.copy;
  }
  if (!post_or_drop(slice, flags)) return false;
  ++injected_;
  return true;
}

bool BondedWork::transfer(const heddle_work& work, bool writes) {
  BondJob& job = begin_job(work);
  if (job.context->is_staged || job.context->request->buffer.length < lanes_.link.tuning.stripe_threshold) {
    return post_or_drop(
        add_slice(&job, writes ? SliceKind::write : SliceKind::read, job.memory, work.remote_address, work.remote_key),
        work.flags);
  }
  stripe(job, work, writes);
  return true;
}

void BondedWork::stripe(BondJob& job, const heddle_work& work, bool writes) {
  const std::size_t size =
      std::clamp(round_up(work.length / (2 * lanes_.all.size()), 4096), shortest_slice, longest_slice);
  Slices cut;
  for (std::size_t offset = 0; offset < work.length; offset += size) {
    const MutableBytes part = job.memory.subspan(offset, std::min(size, work.length - offset));
    cut.push_back(add_slice(&job, writes ? SliceKind::striped_write : SliceKind::striped_read, part,
                            work.remote_address + offset, work.remote_key));
  }
  loose_.splice(loose_.end(), cut);
  lanes_.note_demand();
  pump_accepted();
}

bool BondedWork::flush(Work& context) {
  return post_or_drop(add_slice(&begin_job({.context = &context}), SliceKind::flush), 0);
}

bool BondedWork::atomic(const heddle_work& work, heddle_atomic_kind kind, std::uint64_t operand,
                        std::uint64_t expected) {
  BondJob& job = begin_job(work);
  Slice& slice = add_slice(&job, SliceKind::atomic, job.memory, work.remote_address, work.remote_key);
  slice.atomic_kind = kind;
  slice.operand = operand;
  slice.expected = expected;
  atomics_.push_back(slice);
  pump_accepted();
  return true;
}

/// The core must not take work for refused once it has been queued.
void BondedWork::pump_accepted() noexcept try {
  if (pump()) lanes_.schedule();
} catch (const std::bad_alloc&) {
  lanes_.fail(HEDDLE_CAUSE_LIMIT, "out of memory");
}

/// On the main lane.
[[gnu::always_inline]] inline bool BondedWork::post_or_drop(Slice& slice, std::uint32_t flags) {
  if (post(slice, *lanes_.main, flags)) {
    writes_posted_ += slice.is_ordered_write() ? 1 : 0;
    return true;
  }
  if (slice.job) {
    lanes_.worker.give_up_room(1);
    free_job(*slice.job);
  }
  lanes_.worker.slices.give_back(slice);
  return false;
}

// Posting.

const BondJob::Cover& BondedWork::cover(Slice& slice, Rail& rail) {
  BondJob& job = *slice.job;
  if (const auto found = std::ranges::find(job.covers, &rail, &BondJob::Cover::rail); found != job.covers.end())
    return *found;
  BondJob::Cover& made = job.covers.emplace_back(&rail);
  const std::uint32_t access = slice.writes() ? 0 : HEDDLE_ACCESS_LOCAL_WRITE;
  if (rail.memory().try_lend(job.memory, access, made.lease) ||
      rail.memory().lend(job.memory, access, 0, made.lease).ok())
    made.registration = made.lease.get();
  return made;
}

bool BondedWork::post(Slice& slice, BondedLane& lane, std::uint32_t flags) {
  const heddle_provider& calls = lane.calls();
  heddle_work work{.data = slice.memory.data(),
                   .length = slice.memory.size(),
                   .context = static_cast<Work*>(&slice),
                   .flags = flags};
  if (!slice.memory.empty()) {
    const std::optional<wire::Alias> alias = lane.resolve(slice.key);
    if (!alias) return false;
    if (alias->use == wire::Alias::none) {
      lanes_.fail(HEDDLE_CAUSE_ACCESS, "a transfer has a key that is no longer valid");
      return false;
    }
    work.remote_address = slice.address + alias->shift;
    work.remote_key = alias->key;
  }
  if (slice.job && !slice.memory.empty() && lane.rail.can(HEDDLE_CAP_REGISTER_LOCAL)) {
    work.registration = cover(slice, lane.rail).registration;
    if (!work.registration) {
      std::erase_if(slice.job->covers, [](const BondJob::Cover& each) { return !each.registration; });
      lanes_.note_refusal(lane, refused_since_);
      return false;
    }
    refused_since_ = {};
  }
  heddle_result result = HEDDLE_FULL;
  if (slice.kind == SliceKind::injected_write) {
    result = calls.inject_write(lane.connection, work.data, work.length, work.remote_address, work.remote_key, flags);
  } else if (slice.kind == SliceKind::atomic) {
    result = calls.atomic(lane.connection, &work, slice.atomic_kind, slice.operand, slice.expected);
  } else if (slice.memory.empty()) {
    result = calls.flush(lane.connection, work.context);
  } else {
    result = (slice.writes() ? calls.write : calls.read)(lane.connection, &work);
  }
  if (result != HEDDLE_OK) return false;
  slice.is_with_provider = slice.kind != SliceKind::injected_write;
  leave<Slice>(slice);
  lane.slices.push_back(slice);
  if (slice.kind != SliceKind::own_flush) lanes_.note_post(lane);
  if (slice.kind == SliceKind::striped_write) lane.needs_flush = true;
  if (slice.kind == SliceKind::injected_write && ++lane.unflushed >= injected_between_flushes) {
    lane.needs_flush = true;
    if (!post_flush(lane)) lanes_.schedule();
  }
  return true;
}

bool BondedWork::post_flush(BondedLane& lane) {
  Slice& flush = add_slice(nullptr, SliceKind::own_flush);
  lane.needs_flush = !post(flush, lane);
  if (lane.needs_flush) lanes_.worker.slices.give_back(flush);
  if (!lane.needs_flush) lane.unflushed = 0;
  return !lane.needs_flush;
}

/// Nothing passes a short put that its caller has seen end, as nothing would on one lane.
bool BondedWork::may_take(const Slice& slice, const BondedLane& lane) const noexcept {
  return lane.is_open() && (slice.writes_before <= writes_ended_ || (&lane == lanes_.main && ordered_.empty()));
}

/// A lane that cannot take it yet may be able to in a moment, as when its alias is just behind an offer. So such a
/// lane's share waits, until another slice of the job has come back.
bool BondedWork::post_loose(Slice& slice) {
  const Clock::time_point now = Clock::now();
  const std::size_t size = slice.memory.size();
  BondJob& job = *slice.job;
  const auto is_ready = [&](const BondedLane& lane) { return may_take(slice, lane) && lane.resolve(slice.key); };
  LaneSet::Mask candidates = 0;
  LaneSet::Mask bit = 1;
  for (BondedLane& lane : lanes_.all) {
    const bool needs_cover = lane.rail.can(HEDDLE_CAP_REGISTER_LOCAL) && &lane != lanes_.main;
    if (is_ready(lane) ? !needs_cover || cover(slice, lane.rail).registration : job.has_begun && !job.has_headway)
      candidates |= bit;
    bit <<= 1;
  }
  BondedLane* const lane = lanes_.least_loaded(candidates, size, now);
  if (!lane || !is_ready(*lane)) return false;
  // A lane of unknown speed may be very slow.
  const std::size_t room = lanes_.all.size() > 1 && lane->load.best_rate(now) == 0 ? 2 * size : LaneSet::lane_window;
  if (lane->load.in_flight() >= room || !post(slice, *lane)) return false;
  job.has_begun = true;
  if (slice.is_striped()) lanes_.add_load(*lane, size, now);
  return true;
}

/// A card's atomics are atomic only among themselves, so the region's owner says which lanes may carry them.
bool BondedWork::post_atomic(Slice& slice) {
  for (BondedLane& lane : lanes_.open()) {
    const std::optional<wire::Alias> alias = lane.resolve(slice.key);
    if (!alias || alias->use == wire::Alias::transfers) continue;
    unreachable_since_ = {};
    // It may be a signal that those puts have landed, after which they must not be posted again.
    if (slice.writes_before <= writes_ended_ || (!lanes_.fails_over && &lane == lanes_.main)) return post(slice, lane);
    if (BondedLane* const main = lanes_.open_main(); main && main->unflushed != 0) main->needs_flush = true;
    return false;
  }
  lanes_.note_demand();
  const BondedLane* const main = lanes_.open_main();
  if (!main || !main->is_peers_main || !lanes_.has_waited_long(unreachable_since_)) return false;
  finish(slice, event_atomic_lost, static_cast<std::uint32_t>(LostAtomic::unreachable));
  return true;
}

bool BondedWork::pump() {
  while (!atomics_.empty() && post_atomic(atomics_.front())) {
  }
  while (!loose_.empty() && post_loose(loose_.front())) {
  }
  bool is_left = is_waiting();
  for (BondedLane& lane : lanes_.open()) is_left |= lane.needs_flush && !post_flush(lane);
  return is_left;
}

// What comes back.

void BondedWork::on_completed(BondedLane& lane, Slice& slice) noexcept {
  slice.is_with_provider = false;
  const auto land = [&](Slice& each) {
    if (each.is_striped()) {
      lane.load.remove(each.memory.size(), Clock::now());
      lanes_.ports[lane.port].striped_bytes += each.memory.size();
    }
    finish(each);
  };
  for (auto next = lane.slices.begin(); &*next != &slice;) {
    Slice& earlier = *next++;
    earlier.has_landed |=
        earlier.kind == SliceKind::injected_write || (earlier.kind == SliceKind::striped_write && !slice.writes());
    if (earlier.has_landed && !earlier.is_with_provider) land(earlier);
  }
  if (slice.kind != SliceKind::striped_write || slice.has_landed || lanes_.has_ended) land(slice);
}

void BondedWork::on_returned(Slice& slice) noexcept {
  slice.is_with_provider = false;
  if (lanes_.link.is_stopped) finish(slice);
}

void BondedWork::on_lost(BondedLane& lane) noexcept {
  while (!lane.slices.empty()) {
    Slice& slice = lane.slices.back();
    lane.slices.pop_back();
    slice.has_landed = false;
    if (slice.job) slice.job->has_headway = true;
    lanes_.note_repeat(++slice.losses, lane);
    if (slice.kind == SliceKind::own_flush) {
      finish(slice);
    } else if (slice.kind == SliceKind::atomic) {
      finish(slice, event_atomic_lost, static_cast<std::uint32_t>(LostAtomic::in_flight));
    } else {
      (slice.is_ordered() ? ordered_ : loose_).push_front(slice);
    }
  }
}

/// If a later message has arrived, then so has a write, and its target may be using those bytes for something else.
bool BondedWork::repost(std::uint64_t position) {
  while (!ordered_.empty() && ordered_.front().position <= position) {
    Slice& slice = ordered_.front();
    if (slice.position < messages_.confirmed()) {
      finish(slice);
    } else if (!post(slice, *lanes_.main)) {
      return false;
    }
  }
  return true;
}

void BondedWork::give_up(bool all) noexcept {
  const auto sweep = [&](Slices& slices) {
    for (auto next = slices.begin(); next != slices.end();) {
      Slice& slice = *next++;
      if (slice.kind != SliceKind::closing && (all || !slice.is_with_provider)) finish(slice);
    }
  };
  for (Slices* slices : {&ordered_, &loose_, &atomics_}) sweep(*slices);
  for (BondedLane& lane : lanes_.all) sweep(lane.slices);
}

}  // namespace heddle::detail
