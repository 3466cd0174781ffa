#include "connection/lane_dialler.hpp"

#include <algorithm>

#include "base/random.hpp"
#include "config/values.hpp"

namespace heddle::detail {
namespace {

using namespace std::chrono_literals;

/// The rest doubles this many times, which by default brings it to about 25 s.
constexpr unsigned most_doublings = 8;
/// For a rail that passes its proof and carries nothing, since each try stalls a transfer.
constexpr unsigned most_barren_doublings = 12;
constexpr std::size_t most_failed_ports = 16;

}  // namespace

bool LaneDialler::handle(Frame& frame) {
  if (frame.kind() == FrameKind::want) {
    const auto want = frame.field<Want>();
    has_demand_ = true;
    listener_needs_spare_ |= want == Want::spare;
    if (want == Want::silence) {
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

bool LaneDialler::is_round_due() const noexcept {
  if (is_resting_) return false;
  const auto healthy = std::ranges::count_if(bond_.lanes().all, &BondedLane::is_healthy);
  const bool lacks_spare = healthy == 1 && (needs_spare() || listener_needs_spare_);
  return healthy == 0 || (channel_->link.refusal.ok() && (has_demand_ || lacks_spare));
}

void LaneDialler::advance() {
  LaneSet& lanes = bond_.lanes();
  has_demand_ |= std::exchange(lanes.has_demand, false);
  const bool has_loss = std::exchange(losses_, bond_.losses()) != losses_;
  const bool is_newly_suspect = !std::exchange(had_suspect_, lanes.has_suspect()) && had_suspect_;
  if (has_loss || is_newly_suspect) note_trouble();
  if (const BondedLane* const own = lane(); own && own->state == BondedLane::State::connected && !socket_) succeed();
  if (has_loss && bond_.barren_losses() > 1 && !lanes.open().empty()) {
    end_attempt();
    rest(std::min(2 * bond_.barren_losses(), most_barren_doublings));
  }
  if (!is_in_round_ && is_round_due()) {
    is_in_round_ = true;
    rounds_without_lane_ = lanes.open().empty() ? rounds_without_lane_ + 1 : 0;
    if (rounds_without_lane_ == 1) first_without_lane_ = Clock::now();
  }
  while (is_in_round_ && port_.empty() && !lanes.has_ended) {
    if (!begin_attempt()) end_round();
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
  has_proposed_ = true;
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
  worker_->reactor.set_deadline(*this, usual * (1 << std::min(slow_rounds_, 2U)));
}

void LaneDialler::succeed() {
  Reactor::clear_deadline(*this);
  BondedLane& own = *lane();
  bond_.lanes().ports[own.port].peer_device = listeners_port_;
  bond_.open(own);
  rounds_without_lane_ = 0;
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
  // The listener asks again only once it has had a proposal.
  has_demand_ = has_failed && !std::exchange(has_proposed_, false);
  failed_rounds_ = has_failed ? failed_rounds_ + 1 : 0;
  slow_rounds_ = !has_failed ? 0 : slow_rounds_ + (std::exchange(has_timed_out_, false) ? 1 : 0);
  if (!has_failed) return;
  if (!is_hopeless()) return rest(std::min(failed_rounds_, bond_.lanes().open().empty() ? 3 : most_doublings));
  bond_.give_up(fmt::format(". No other rail works. The last to be tried was {}", last_problem_.message()));
}

void LaneDialler::rest(unsigned doublings) {
  is_in_round_ = false;
  is_resting_ = true;
  const Clock::duration least = worker_->tuning.rail_silence / 10 * (1 << doublings);
  // So that the peers of a card which has failed do not all come back together.
  worker_->reactor.set_deadline(*this, least + least * random_token<std::uint16_t>() / UINT16_MAX);
}

/// An attempt that has timed out may only have waited its turn among many, so those get longer.
bool LaneDialler::is_hopeless() noexcept {
  const Clock::duration patience = slow_rounds_ != 0 ? worker_->tuning.peer_timeout / 4 : 1s;
  return bond_.lanes().open().empty() && rounds_without_lane_ >= 2 && Clock::now() - first_without_lane_ >= patience;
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
