#include "connection/lane_dialler.hpp"

#include <algorithm>

#include "base/random.hpp"
#include "config/values.hpp"

namespace heddle::detail {
namespace {

using namespace std::chrono_literals;

/// The rest doubles this many times, which by default brings it to about 25 s.
constexpr unsigned most_doublings = 8;
constexpr unsigned rounds_without_lane = 3;
constexpr std::size_t most_failed_ports = 16;

}  // namespace

bool LaneDialler::handle(Frame& frame) {
  if (frame.kind() == FrameKind::want) {
    has_demand_ = true;
    if (frame.field<std::uint8_t>() != 0) {
      bond_.probe();
      note_trouble();
    }
  } else if (frame.kind() != FrameKind::lane_agreed && frame.kind() != FrameKind::lane_declined) {
    return false;
  } else if (frame.field<std::uint32_t>() == serial_ && lane() && listeners_port_.empty()) {
    listeners_port_ = printable(frame.text()).substr(0, 128);
    frame.kind() == FrameKind::lane_agreed
        ? attempt([&] { on_agreed(frame); })
        : give_up_attempt(failure(Code::refused, "the listener declined: {}", printable(frame.text())));
  }
  advance();
  return true;
}

/// What earlier rounds have found may no longer hold.
void LaneDialler::note_trouble() {
  has_demand_ = true;
  failed_rounds_ = slow_rounds_ = 0;
  tries_.clear();
  if (std::exchange(is_resting_, false)) Reactor::clear_deadline(*this);
}

/// Where the first lane is the control socket, a lane could not be arranged any more once that had failed.
bool LaneDialler::is_round_due() const noexcept {
  if (is_resting_) return false;
  if (std::ranges::none_of(bond_.lanes().all, &BondedLane::is_healthy)) return true;
  return channel_->link.refusal.ok() && (has_demand_ || takes_sockets());
}

void LaneDialler::advance() {
  LaneSet& lanes = bond_.lanes();
  has_demand_ |= std::exchange(lanes.has_demand, false);
  const bool has_loss = std::exchange(losses_, bond_.losses()) != losses_;
  const bool is_newly_suspect = !std::exchange(had_suspect_, has_suspect()) && had_suspect_;
  if (has_loss || is_newly_suspect) note_trouble();
  if (has_loss) last_had_lane_ = Clock::now();
  if (const BondedLane* const own = lane(); own && own->state == BondedLane::State::connected && !socket_) succeed();
  is_in_round_ |= is_round_due();
  while (is_in_round_ && port_.empty() && !lanes.has_ended) {
    if (!is_hopeless(false) && !begin_attempt()) end_round();
  }
}

/// False if nothing is left to try. Further rails come before further lanes on a port.
bool LaneDialler::begin_attempt() {
  const bool may_add_rail = wants_rail();
  const Route* best = nullptr;
  const auto rank = [&](const Route& route) {
    return std::tuple(healthy_lanes_on(route.name), tries_[route.name].failed.size(), last_failure(route.name));
  };
  for (const Route& route : *plan_.routes) {
    const std::size_t count = healthy_lanes_on(route.name);
    const bool could_add = count == 0 ? may_add_rail : count < route.lanes;
    if (could_add && !tries_[route.name].is_over && (!best || rank(route) < rank(*best))) best = &route;
  }
  if (!best) return false;
  ++serial_;
  port_ = best->name;
  listeners_port_.clear();
  twin_ = no_twin;
  for (const BondedLane& each : bond_.lanes().all) {
    if (each.is_healthy() && bond_.lanes().ports[each.port].device == port_) twin_ = each.serial;
  }
  attempt([&] {
    if (takes_sockets()) interface_ = Interface::find(port_, plan_.local.family());
    create_lane(true, [this](std::string_view address) { propose(address); });
  });
  return true;
}

void LaneDialler::propose(std::string_view address) {
  has_demand_ = false;
  tell(FrameKind::lane, serial_, twin_, port_, address, takes_sockets() ? interface_.address.host_text() : "",
       join(tries_[port_].failed, "\n"));
}

void LaneDialler::on_agreed(Frame& frame) {
  connect_lane(frame.text());
  if (takes_sockets()) {
    const Address listener = Address::parse(frame.text());
    socket_ = std::make_unique<LaneSocket>(*worker_, *this, channel_->link.info.encrypted);
    socket_->dial(interface_, listener, frame.text());
  }
  // A pair that does not work must leave time for the next, and a slow one gets longer in a later round.
  const Clock::duration usual = std::max<Clock::duration>(worker_->tuning.rail_silence / 2, 20ms);
  worker_->reactor.set_deadline(*this, usual * (1 << std::min(slow_rounds_, 4U)));
}

void LaneDialler::succeed() {
  Reactor::clear_deadline(*this);
  BondedLane& own = *lane();
  bond_.lanes().ports[own.port].peer_device = listeners_port_;
  bond_.open(own);
  tries_.erase(port_);
  end_attempt();
}

void LaneDialler::give_up_attempt(const Status& why) {
  Reactor::clear_deadline(*this);
  last_problem_ = failure(why.code(), "{}: {}", port_, why.message());
  has_timed_out_ |= why.code() == Code::timed_out;
  Tries& tries = tries_[port_];
  tries.is_over = listeners_port_.empty() || twin_ != no_twin || tries.failed.size() == most_failed_ports;
  tries.failed.push_back(listeners_port_);
  end_attempt(why);
  // It may have failed on the set-up thread, and then nothing else would go on.
  bond_.lanes().report_change();
}

void LaneDialler::end_round() {
  is_in_round_ = false;
  const bool has_failed = std::ranges::any_of(tries_, [](const auto& each) { return each.second.is_over; });
  tries_.clear();
  if (!has_failed) {
    has_demand_ = false;
    failed_rounds_ = slow_rounds_ = 0;
    return;
  }
  ++failed_rounds_;
  slow_rounds_ += std::exchange(has_timed_out_, false) ? 1 : 0;
  if (is_hopeless(true)) return;
  is_resting_ = true;
  const Clock::duration rest = worker_->tuning.rail_silence / 10 * (1 << std::min(failed_rounds_, most_doublings));
  // So that the peers of a card which has failed do not all come back together.
  worker_->reactor.set_deadline(*this, rest + rest * random_token<std::uint16_t>() / UINT16_MAX);
}

/// If so, it ends the connection.
bool LaneDialler::is_hopeless(bool round_has_ended) {
  if (!bond_.lanes().open().empty() || failed_rounds_ == 0) return false;
  const Clock::duration without = Clock::now() - last_had_lane_;
  const bool has_tried_all = round_has_ended && failed_rounds_ >= rounds_without_lane && without >= 1s;
  if (!has_tried_all && without < worker_->tuning.peer_timeout / 2) return false;
  bond_.give_up(fmt::format(". No other rail works. The last to be tried was {}", last_problem_.message()));
  return true;
}

void LaneDialler::on_deadline() {
  if (std::exchange(is_resting_, false)) {
    bond_.lanes().wants_demand = true;
  } else if (const std::uint32_t slow = serial_; lane()) {
    // It may have connected while our own caller was busy.
    on_ready();
    worker_->poller.poll_until_empty();
    if (serial_ == slow && lane()) give_up_attempt({Code::timed_out, "it does not reach " + listeners_port_});
  }
  advance();
}

}  // namespace heddle::detail
