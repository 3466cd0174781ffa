#include "bond/bond.hpp"

#include <algorithm>

#include "base/address.hpp"
#include "base/failure.hpp"
#include "bond/health.hpp"

namespace heddle::detail {
namespace {

using State = BondedLane::State;

/// A change, a failure and the release.
constexpr std::size_t own_events = 3;

/// Such a failure is no fault of the rail, and would happen again on any other.
bool is_refusal(std::uint32_t cause) noexcept {
  return cause == HEDDLE_CAUSE_ACCESS || cause == HEDDLE_CAUSE_TRESPASS || cause == HEDDLE_CAUSE_NONSENSE;
}

std::string_view text_of(const heddle_error& error) noexcept {
  return {error.message, strnlen(error.message, sizeof error.message)};
}

}  // namespace

Bond::Bond(Link& link, Bonds& worker, void* owner, const std::string& port, bool takes_bulk)
    : lanes_(link, worker, owner, *this) {
  BondedLane& first = lanes_.all.emplace_back(*this, worker, link.rail(), 0, port_named(port));
  worker.set_aside(own_events);
  first.state = State::open;
  first.was_open = first.is_peers_main = true;
  first.takes_bulk = takes_bulk;
  lanes_.ports.front().lanes = 1;
  lanes_.main = &first;
  first.connection = link.lane.divert(reinterpret_cast<heddle_connection*>(this), bond_calls());
}

Bond::~Bond() { lanes_.worker.give_up_room(own_events); }

void Bond::start(BondWatcher& watcher) noexcept {
  lanes_.watcher = &watcher;
  guarded([&] { shared_.deliver_frames(); });
  lanes_.has_change = false;
  lanes_.report_change();
}

std::size_t Bond::port_named(const std::string& name) {
  const std::size_t place = std::ranges::find(lanes_.ports, name, &RailInfo::device) - lanes_.ports.begin();
  if (place == lanes_.ports.size()) lanes_.ports.push_back({.device = name});
  return place;
}

std::size_t Bond::rails_in_use() const noexcept {
  const auto count = static_cast<std::size_t>(
      std::ranges::count_if(lanes_.ports, [](const RailInfo& port) { return port.lanes != 0; }));
  const auto is_no_rail = [](const BondedLane& lane) { return lane.is_open() && !lane.takes_bulk; };
  return count > 1 && std::ranges::any_of(lanes_.all, is_no_rail) ? count - 1 : count;
}

// The life of a lane.

BondedLane& Bond::add_lane(Rail& rail, const std::string& port, std::uint32_t serial, const Address& local,
                           bool is_dialler, heddle_address& address) {
  if (lanes_.all.size() == max_lanes) raise(Code::out_of_resources, "it has {} lanes already", max_lanes);
  BondedLane& lane = lanes_.all.emplace_back(*this, lanes_.worker, rail, serial, port_named(port));
  const heddle_connection_params params{sizeof params, lane.as_owner(), is_dialler ? 1U : 0U, local.get()};
  heddle_error error{};
  if (rail.calls().create_connection(rail.handle(), &params, &lane.connection, &address, &error) == HEDDLE_OK)
    return lane;
  lanes_.all.pop_back();
  throw Error(provider_failure(error, "cannot create a connection"));
}

void Bond::open(BondedLane& lane) {
  shared_.tell(wire::Shared::opened, lane.serial);
  start_using(lane);
}

void Bond::start_using(BondedLane& lane) {
  lane.state = State::open;
  lane.was_open = true;
  ++lanes_.ports[lane.port].lanes;
  lane.rail.log().write(LogLevel::info, "opened a lane to {} on {}", lanes_.link.info.peer_address,
                        lanes_.ports[lane.port].device);
  shared_.on_opened(lane);
  exports_.on_opened(lane);
  choose_main();
  drop_dead_lanes();
  lanes_.report_change();
  lanes_.schedule();
}

void Bond::drop(BondedLane& lane, const Status& why) noexcept {
  if (lane.state >= State::closing) return;
  if (lane.is_open()) {
    --lanes_.ports[lane.port].lanes;
    lane.is_barren |= lane.load.in_flight() != 0 && !lane.load.has_carried();
    last_loss_ = failure(why.code(), "{}: {}", lanes_.ports[lane.port].device, why.message());
  }
  lane.loss = why;
  is_ready_ &= &lane != lanes_.main;
  lane.disconnect();
  if (lane.was_open) exports_.on_dropped(lane);
  lanes_.report_change();
  lanes_.schedule();
  if (!lane.was_open || lanes_.has_ended) return;
  const bool has_path = !lanes_.open().empty() || (lanes_.watcher && lanes_.watcher->has_socket());
  if (!lanes_.fails_over || !has_path) return give_up();
  lanes_.watch();
  guarded([&] { shared_.spread(); });
}

void Bond::give_up(std::string_view more) noexcept {
  deliver_last_words();
  const Status why = failure(Code::ok, "{}{}", last_loss_.message(), more);
  lanes_.fail(last_loss_.code() == Code::peer_lost ? HEDDLE_CAUSE_PEER_LOST : HEDDLE_CAUSE_OTHER, why.message());
}

void Bond::drop_dead_lanes() noexcept {
  while (BondedLane* const lane = health::find_dead(lanes_)) {
    drop(*lane, lane->signs.is_down
                    ? Status(Code::provider_error, "its port has gone down")
                    : failure(Code::peer_lost, "it was silent for rails.silence, {}, while another answered",
                              time_text(lanes_.link.tuning.rail_silence)));
  }
}

void Bond::on_failed(BondedLane& lane, const heddle_error& error) noexcept {
  if (!lanes_.watcher || (is_refusal(error.cause) && lane.was_open)) {
    deliver_last_words();
    return lanes_.fail(static_cast<heddle_cause>(error.cause), text_of(error));
  }
  drop(lane,
       failure(error.cause == HEDDLE_CAUSE_PEER_LOST ? Code::peer_lost : Code::provider_error, "{}", text_of(error)));
}

void Bond::on_released(BondedLane& lane) {
  lane.state = State::released;
  if (is_disconnected_) {
    if (std::ranges::all_of(lanes_.all, [](const BondedLane& each) { return each.state == State::released; }))
      lanes_.report(HEDDLE_EVENT_RELEASED, nullptr);
    return;
  }
  shared_.tell(lane.is_barren ? wire::Shared::stopped_barren : wire::Shared::stopped, lane.serial);
  settle(lane);
}

void Bond::on_shared(const wire::Shared& note) {
  BondedLane* const lane = lanes_.find(note.lane);
  if (!lane) return;
  if (note.kind == wire::Shared::opened && lane->state == State::connected)
    lane->may_open ? start_using(*lane) : lanes_.reject("it opened a lane that was not ready");
  if (note.kind != wire::Shared::stopped && note.kind != wire::Shared::stopped_barren) return;
  lane->is_barren |= note.kind == wire::Shared::stopped_barren;
  lane->peer_has_stopped = true;
  drop(*lane, Status(Code::peer_lost, "the peer has dropped it"));
  settle(*lane);
}

/// Does nothing until it has stopped at both ends, and then it is gone.
void Bond::settle(BondedLane& lane) {
  if (lanes_.has_ended || lane.state != State::released || (lane.was_open && !lane.peer_has_stopped)) return;
  const bool was_open = lane.was_open;
  if (was_open) {
    RailInfo& port = lanes_.ports[lane.port];
    ++port.failures;
    ++losses_;
    barren_losses_ = lane.is_barren ? barren_losses_ + 1 : 0;
    lanes_.link.meter.rail_failures.add();
    const std::string line = fmt::format("lost a lane to {} on {}, and carries on without it: {}",
                                         lanes_.link.info.peer_address, port.device, lane.loss.message());
    lane.rail.log().warn_once("rail " + port.device, line);
    lane.rail.log().write(LogLevel::info, "{}", line);
    messages_.on_lost(lane);
    work_.on_lost(lane);
    is_ready_ = false;
  }
  if (lanes_.main == &lane) lanes_.main = nullptr;
  lanes_.all.remove_if([&](const BondedLane& each) { return &each == &lane; });
  if (BondedLane* const main = lanes_.open_main(); main && was_open) exports_.on_main(*main, false);
  choose_main();
  lanes_.report_change();
  lanes_.schedule();
}

/// Both sides come to the same one, since they drop the same lanes, and open them in the same order.
void Bond::choose_main() {
  if (lanes_.main || lanes_.open().empty()) return;
  lanes_.main = &lanes_.open().front();
  if (&lanes_.main->rail != &lanes_.link.rail()) work_.distrust_registrations();
  lanes_.link.lane.move_to(lanes_.main->rail);
  exports_.on_main(*lanes_.main, true);
}

void Bond::disconnect() noexcept {
  lanes_.has_ended = is_disconnected_ = true;
  lanes_.watcher = nullptr;
  is_ready_ = false;
  for (BondedLane& lane : lanes_.all) drop(lane, {});
  work_.give_up();
  guarded([&] { exports_.pump(); });
  if (std::ranges::all_of(lanes_.all, [](const BondedLane& each) { return each.state == State::released; }))
    lanes_.report(HEDDLE_EVENT_RELEASED, nullptr);
  lanes_.schedule();
}

void Bond::drop_in_flight() noexcept {
  work_.give_up(true);
  leave<Pump>(*this);
}

// Events.

void Bond::on_event(BondedLane& lane, const heddle_event& event) noexcept {
  const Bytes bytes(static_cast<const std::byte*>(event.data), event.length);
  switch (event.kind) {
    case HEDDLE_EVENT_MESSAGE:
    case HEDDLE_EVENT_CONTROL:
      if (lanes_.has_ended) return;
      lane.signs.was_heard = true;
      if (bytes.size() < wire::header_size) return lanes_.reject("a message has an impossible size");
      return guarded([&] {
        Credits::kind_of(wire::read_word(bytes.data())) == wire::Kind::note ? on_note(&lane, bytes)
                                                                            : messages_.on_message(lane, bytes);
        if (shared_.has_frames()) [[unlikely]]
          shared_.deliver_frames();
      });
    case HEDDLE_EVENT_COMPLETED:
    case HEDDLE_EVENT_RETURNED:
      return on_work(lane, *static_cast<Work*>(const_cast<void*>(event.data)), event.kind == HEDDLE_EVENT_COMPLETED);
    case HEDDLE_EVENT_CONNECTED:
      if (lane.state == State::connecting) lane.state = State::connected;
      return lane.serial == 0 ? lanes_.report(HEDDLE_EVENT_CONNECTED, nullptr) : lanes_.report_change();
    case HEDDLE_EVENT_FAILED: return on_failed(lane, *static_cast<const heddle_error*>(event.data));
    case HEDDLE_EVENT_RELEASED: return guarded([&] { on_released(lane); });
    case HEDDLE_EVENT_OUTAGE:
      if (!lanes_.fails_over || !lanes_.watcher || !lane.is_open()) return;
      lane.signs.is_down = true;
      lane.signs.was_heard = false;
      lanes_.note_post(lane);
      lanes_.report_change();
      return drop_dead_lanes();
    default: return;
  }
}

void Bond::on_work(BondedLane& lane, Work& work, bool has_succeeded) noexcept {
  // It is a message of the core's, of which there is a copy.
  if (work.is_staged) return lanes_.report(HEDDLE_EVENT_COMPLETED, &work);
  auto& slice = static_cast<Slice&>(work);
  if (slice.kind == Slice::Kind::message) return lane.take_back(slice);
  if (slice.kind == Slice::Kind::closing) return exports_.on_closed(slice);
  lane.signs.was_heard |= has_succeeded;
  has_succeeded ? work_.on_completed(lane, slice) : work_.on_returned(slice);
}

void Bond::on_socket_note(Bytes note) noexcept {
  if (lanes_.has_ended) return;
  note.size() < wire::header_size ? lanes_.reject("a note is cut short") : guarded([&] { on_note(nullptr, note); });
}

void Bond::on_note(BondedLane* lane, Bytes note) {
  const auto header = wire::read_whole<heddle_header>(note.data());
  const Bytes body = note.subspan(sizeof header);
  messages_.on_confirmed(header.second);
  if (wire::note_kind_of(header.first) == wire::NoteKind::shared) {
    last_answer_ = Clock::now();
    if (const std::optional<wire::Shared> shared = shared_.on_note(body)) on_shared(*shared);
  } else if (lane && lane->state < State::closing) {
    on_lane_note(*lane, wire::note_kind_of(header.first), body);
  }
}

void Bond::on_lane_note(BondedLane& lane, wire::NoteKind kind, Bytes body) {
  switch (kind) {
    case wire::NoteKind::ping: lane.owes_pong = true; return lanes_.schedule();
    case wire::NoteKind::pong:
      last_answer_ = Clock::now();
      health::on_pong(lanes_, lane);
      messages_.shrink();
      lanes_.schedule();
      return drop_dead_lanes();
    case wire::NoteKind::main: lane.is_peers_main = true; return;
    case wire::NoteKind::got:
      if (const auto bytes = wire::read<std::uint64_t>(body)) return lane.load.remove(*bytes, Clock::now());
      break;
    case wire::NoteKind::withdraw:
      if (const auto number = wire::read<std::uint32_t>(body)) return void(lane.aliases.erase(*number));
      break;
    case wire::NoteKind::alias:
      if (lane.aliases.size() > 2 * (wire::max_regions + lanes_.link.terms.offers)) break;
      if (const auto alias = wire::read<wire::Alias>(body)) return void(lane.aliases[alias->number] = *alias);
      break;
    default: break;
  }
  lanes_.reject("a note on a lane is of an unknown kind, cut short, or one too many");
}

// The control plane's calls.

void Bond::send_frame(std::string_view frame, bool follows_messages) {
  if (is_disconnected_) return;
  if (follows_messages) shared_.spread();
  shared_.tell_frame(std::as_bytes(std::span(frame)), follows_messages ? messages_.sent() : 0);
}

/// The peer has gone, so its frames need no longer wait for messages.
void Bond::deliver_last_words() noexcept {
  guarded([&] { shared_.deliver_frames(true); });
}

void Bond::probe() noexcept {
  for (BondedLane& lane : lanes_.open()) lanes_.note_post(lane);
}

void Bond::look() noexcept {
  lanes_.is_watched = false;
  const bool is_busy =
      health::look(lanes_, messages_.confirmed() != messages_.sent()) || work_.is_waiting() || !is_ready_;
  is_busy ? lanes_.watch() : messages_.shrink();
  if (lanes_.has_suspect()) guarded([&] { shared_.spread(); });
  drop_dead_lanes();
  lanes_.schedule();
}

// Posting what has had to wait.

/// Returns whether all have gone.
bool Bond::post_signals(BondedLane& lane) {
  if (lane.needs_pong()) lane.ping();
  if (lane.owes_pong) lane.owes_pong = !lane.try_note(wire::NoteKind::pong, lanes_.received);
  if (lane.owes_ping) lane.owes_ping = !lane.try_note(wire::NoteKind::ping, lanes_.received);
  if (lane.owes_got && lane.try_note(wire::NoteKind::got, lanes_.received, bytes_of(lane.long_bytes))) {
    lane.owes_got = false;
    lane.long_bytes = 0;
  }
  return lane.post_notes(lanes_.received) && (!lane.needs_pong() || lane.signs.is_pinged) && !lane.owes_pong &&
         !lane.owes_ping && !lane.owes_got;
}

/// Returns whether all that was lost has been posted again.
bool Bond::recover() {
  BondedLane* const main = lanes_.open_main();
  return main && messages_.resend(*main, [this](std::uint64_t number) { return work_.repost(number); }) &&
         work_.repost(UINT64_MAX);
}

bool Bond::pump() noexcept {
  bool is_left = false;
  if (lanes_.has_ended) return false;
  guarded([&] {
    for (BondedLane& lane : lanes_.open()) is_left |= !post_signals(lane);
    is_left |= exports_.pump();
    if (!is_ready_) is_ready_ = recover();
    is_left |= work_.pump() || (!is_ready_ && lanes_.open_main());
  });
  return is_left;
}

}  // namespace heddle::detail
