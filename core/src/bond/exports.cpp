#include "bond/exports.hpp"

#include <algorithm>

namespace heddle::detail {
namespace {

Export::Entrance* entrance_of(Export& exported, const BondedLane& lane) noexcept {
  const auto found = std::ranges::find(exported.entrances, &lane, &Export::Entrance::lane);
  return found == exported.entrances.end() ? nullptr : &*found;
}

bool has_open_window(const Export::Entrance& entrance) noexcept { return entrance.is_window && !entrance.is_closed; }

/// A window's key stays reserved for as long as its export's.
void let_memory_go(Export& exported) noexcept {
  for (Export::Entrance& entrance : exported.entrances)
    entrance.is_window ? Window::of(entrance.lease).note_closed() : entrance.lease.reset();
}

}  // namespace

bool Exports::suits_every_lane(const Export& exported) const noexcept {
  return !exported.is_closed &&
         (exported.has_device_atomics || exported.memory.size() >= lanes_.link.tuning.stripe_threshold);
}

bool Exports::adopt(const Exported& what, Lease& lease, bool is_window, RemoteName name) noexcept try {
  Window* const window = windows_.spare();
  if (!window) throw std::bad_alloc();
  Export& exported = spares_.take();
  static_cast<Exported&>(exported) = what;
  exported.exports = this;
  exported.is_closed = false;
  do {
    exported.number = ++last_number_ % wire::atomics_elsewhere +
                      (name.takes_atomics || !what.has_device_atomics ? 0 : wire::atomics_elsewhere);
  } while (!all_.insert(exported).second);
  BondedLane* const main = lanes_.open_main();
  if (main) {
    exported.entrances.reserve(lanes_.all.size());
    exported.entrances.push_back({main, std::move(lease), is_window});
  } else {
    name = {.address = reinterpret_cast<std::uintptr_t>(what.memory.data()) % sizeof(std::uint64_t)};
    lease.reset();
  }
  exported.remote_address = name.address;
  exported.remote_key = wire::bonded_key(exported.number, static_cast<std::uint32_t>(name.key));
  window->handle = &exported;
  window->hold(lease);
  if (!suits_every_lane(exported)) return true;
  if (!what.region) lanes_.note_demand();
  for (BondedLane& lane : lanes_.open()) {
    if (&lane == main) continue;
    if (lane.to_announce.empty() && !lane.has_notes() && announce(exported, lane)) continue;
    lane.to_announce.push_back(exported.number);
    lanes_.schedule();
  }
  return true;
} catch (const std::bad_alloc&) {
  lanes_.link.fail(Status(Code::out_of_resources));
  return false;
}

void Exports::free(heddle_window* window) noexcept {
  auto& exported = *static_cast<Export*>(window);
  Exports& self = *exported.exports;
  try {
    for (const Export::Entrance& entrance : exported.entrances) {
      if (entrance.has_alias)
        self.lanes_.queue_note(*entrance.lane, wire::NoteKind::withdraw, bytes_of(exported.number));
    }
  } catch (const std::bad_alloc&) {
    self.lanes_.fail(HEDDLE_CAUSE_LIMIT, "out of memory");
  }
  exported.entrances.clear();
  self.all_.erase(self.all_.iterator_to(exported));
  self.spares_.give_back(exported);
}

// Aliases.

void Exports::on_opened(BondedLane& lane) {
  for (const Export& exported : all_) {
    if (suits_every_lane(exported)) lane.to_announce.push_back(exported.number);
  }
}

void Exports::on_main(BondedLane& lane, bool is_new) {
  for (const Export& exported : all_) {
    if (is_new || exported.has_device_atomics) lane.to_announce.push_back(exported.number);
  }
  lane.owes_main |= is_new;
}

/// Returns whether the peer has been told of all.
bool Exports::announce_all(BondedLane& lane) {
  for (; !lane.to_announce.empty(); lane.to_announce.pop_front()) {
    const auto found = all_.find(lane.to_announce.front());
    if (lane.has_notes() || (found != all_.end() && !announce(*found, lane))) return false;
  }
  if (!std::exchange(lane.owes_main, false)) return true;
  lanes_.queue_note(lane, wire::NoteKind::main);
  lanes_.note_post(lane);
  return true;
}

/// False if it has to be tried again.
bool Exports::announce(Export& exported, BondedLane& lane) {
  Export::Entrance* entrance = entrance_of(exported, lane);
  if (entrance && (exported.is_closed || !exported.has_device_atomics)) return true;
  const bool is_new = !entrance;
  if (is_new) entrance = &exported.entrances.emplace_back(&lane);
  // One that is closed says so, or the peer would try a key that this card may have given to something else.
  wire::Alias alias{.number = exported.number, .use = wire::Alias::none};
  if (!exported.is_closed) {
    bool is_full = false;
    const std::optional<RemoteName> name = open(exported, *entrance, is_full);
    if (!name) {
      if (is_new) exported.entrances.pop_back();
      if (!is_full && &lane == lanes_.main) lanes_.note_refusal(lane, refused_since_);
      return !is_full && &lane != lanes_.main;
    }
    if (&lane == lanes_.main) refused_since_ = {};
    alias = {alias.number, static_cast<std::uint32_t>(name->key), name->address - exported.remote_address,
             name->takes_atomics ? wire::Alias::atomics_too : wire::Alias::transfers};
  }
  entrance->has_alias = true;
  lanes_.queue_note(lane, wire::NoteKind::alias, bytes_of(alias));
  lanes_.note_post(lane);
  return true;
}

/// Empty if the lane is full, or its rail refuses the memory.
std::optional<RemoteName> Exports::open(Export& exported, Export::Entrance& entrance, bool& is_full) {
  BondedLane& lane = *entrance.lane;
  RailMemory& memory = lane.rail.memory();
  if (exported.may_use_windows && memory.lend_for_window(exported.memory, 0, entrance.lease)) {
    const Lane::Opening opening =
        Lane::open_window(lane.rail, lane.calls(), lane.connection, exported.memory, exported.access, entrance.lease);
    is_full = opening == Lane::Opening::full;
    if (is_full) return std::nullopt;
    entrance.is_window = opening == Lane::Opening::opened;
  }
  if (entrance.is_window) {
    const heddle_window& window = *Window::of(entrance.lease).handle;
    return RemoteName{window.remote_address, window.remote_key};
  }
  if (!exported.region) {
    const bool is_lent = memory.lend(exported.memory, exported.access, 0, entrance.lease).ok() && entrance.lease;
    return is_lent ? std::optional(RemoteName{entrance.lease.remote_address(), entrance.lease.remote_key()})
                   : std::nullopt;
  }
  try {
    return exported.region->register_for(lane, lanes_, exported.memory);
  } catch (const Error& error) {
    lane.rail.log().warn_once("region on rail", std::string("a key does not serve every rail: ") + error.what());
    return std::nullopt;
  }
}

// Closing.

bool Exports::try_close(const Lease& lease) noexcept {
  auto& exported = *static_cast<Export*>(Window::of(lease).handle);
  if (std::ranges::any_of(exported.entrances, has_open_window)) return false;
  exported.is_closed = true;
  let_memory_go(exported);
  return true;
}

void Exports::close(Export& exported, Work& context) {
  lanes_.worker.set_aside(1);
  exported.is_closed = true;
  exported.closer = &context;
  closing_.push_back(exported);
  lanes_.schedule();
}

/// Returns whether all have been posted.
bool Exports::close_windows(Export& exported) {
  for (Export::Entrance& entrance : exported.entrances) {
    if (!has_open_window(entrance)) continue;
    BondedLane& lane = *entrance.lane;
    Slice& slice = lanes_.worker.slices.take();
    slice.kind = Slice::Kind::closing;
    slice.closing = &exported;
    if (lane.calls().close_window(lane.connection, Window::of(entrance.lease).handle, static_cast<Work*>(&slice)) !=
        HEDDLE_OK) {
      lanes_.worker.slices.give_back(slice);
      return false;
    }
    entrance.is_closed = slice.is_with_provider = true;
    ++exported.windows_closing;
    lane.slices.push_back(slice);
    lanes_.note_post(lane);
  }
  return true;
}

void Exports::on_closed(Slice& closing) noexcept {
  Export& exported = *closing.closing;
  lanes_.worker.slices.give_back(closing);
  --exported.windows_closing;
  end_if_closed(exported);
}

void Exports::end_if_closed(Export& exported) noexcept {
  if (exported.windows_closing != 0 || is_in<Export>(exported)) return;
  let_memory_go(exported);
  lanes_.report_done(*exported.closer);
}

bool Exports::pump() {
  while (!closing_.empty() && close_windows(closing_.front())) end_if_closed(pop_front(closing_));
  bool is_left = !closing_.empty();
  for (BondedLane& lane : lanes_.open()) is_left |= !announce_all(lane);
  return is_left;
}

void Exports::on_dropped(const BondedLane& lane) noexcept {
  for (Export& exported : all_)
    std::erase_if(exported.entrances, [&](const Export::Entrance& each) { return each.lane == &lane; });
}

}  // namespace heddle::detail
