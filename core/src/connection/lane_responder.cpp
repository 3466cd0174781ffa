#include "connection/lane_responder.hpp"

#include <algorithm>

#include "config/values.hpp"

namespace heddle::detail {

bool LaneResponder::handle(Frame& frame) {
  if (frame.kind() != FrameKind::lane) return false;
  end_attempt();
  const auto serial = frame.field<std::uint32_t>();
  if (std::exchange(serial_, serial) >= serial) frame.reject_as_unexpected();
  proposal_ = {frame.field<std::uint32_t>(), printable(frame.text()), frame.text(), frame.text(), frame.text()};
  has_agreed_ = false;
  // One `want` stands until the dialler has acted, so they cannot pile up at one that is busy.
  bond_.lanes().wants_demand = true;
  attempt([&] {
    port_ = choose_port();
    create_lane(false, [this](std::string_view address) {
      address_ = address;
      connect_lane(proposal_.address);
    });
  });
  return true;
}

heddle_reach LaneResponder::reach_from(const Route& route) const {
  if (!takes_sockets()) return reach_of(plan_.candidate.table, route, address_from(proposal_.address));
  const Address dialler = Address::parse(proposal_.host + ":0");
  try {
    const Interface own = Interface::find(route.name, dialler.family());
    if (own.address.family() != dialler.family()) return HEDDLE_REACH_NONE;
    return own.shares_subnet(dialler) ? HEDDLE_REACH_SUBNET : HEDDLE_REACH_MAYBE;
  } catch (const Error& error) {
    if (error.code() == Code::invalid_setting) worker_->log.warn_once(error.what(), error.what());
    return HEDDLE_REACH_NONE;
  }
}

/// Throws `Error` if there is none.
std::string LaneResponder::choose_port() const {
  LaneSet& lanes = bond_.lanes();
  if (proposal_.twin != no_twin) {
    const BondedLane* const twin = lanes.find(proposal_.twin);
    const Route* const route = twin ? plan_.route(lanes.ports[twin->port].device) : nullptr;
    if (!route || healthy_lanes_on(route->name) >= route->lanes) raise(Code::refused, "its port needs no further lane");
    return route->name;
  }
  if (!wants_rail()) raise(Code::refused, "it uses as many rails as its rails.count allows");
  const std::vector<std::string_view> failed = split(proposal_.failed, '\n');
  const Route* best = nullptr;
  std::pair<bool, std::uint64_t> best_rank;
  for (const Route& route : *plan_.routes) {
    if (healthy_lanes_on(route.name) != 0 || std::ranges::count(failed, printable(route.name)) != 0) continue;
    const heddle_reach reach = reach_from(route);
    const std::pair rank(reach != HEDDLE_REACH_SUBNET, last_failure(route.name));
    if (reach == HEDDLE_REACH_NONE || (best && rank >= best_rank)) continue;
    best = &route;
    best_rank = rank;
  }
  if (!best) raise(Code::refused, "it has no further port that may reach this one");
  return best->name;
}

void LaneResponder::agree() {
  std::string socket_address;
  if (takes_sockets()) {
    const Address dialler = Address::parse(proposal_.host + ":0");
    socket_ = std::make_unique<LaneSocket>(*worker_, *this, channel_->link.info.encrypted);
    socket_address = socket_->listen(Interface::find(port_, dialler.family()), dialler).text();
  }
  has_agreed_ = true;
  tell(FrameKind::lane_agreed, serial_, port_, address_, socket_address, socket_ ? socket_->token() : "");
}

void LaneResponder::advance() {
  LaneSet& lanes = bond_.lanes();
  if (!std::exchange(had_suspect_, lanes.has_suspect()) && had_suspect_) tell(FrameKind::want, Want::silence);
  if (std::exchange(lanes.has_demand, false)) tell(FrameKind::want, Want::bulk);
  if (!takes_sockets() && needs_spare() && !std::exchange(has_asked_for_spare_, true))
    tell(FrameKind::want, Want::spare);
  const BondedLane* const own = lane();
  if (own && own->is_open()) {
    lanes.ports[own->port].peer_device = proposal_.port;
    end_attempt();
  } else if (own && own->state == BondedLane::State::connected && !has_agreed_) {
    attempt([&] { agree(); });
  }
  if (lane()) lane()->may_open = has_agreed_ && !socket_;
}

/// After it has agreed, the dialler learns of it from the lane's end.
void LaneResponder::give_up_attempt(const Status& why) {
  if (!has_agreed_) tell(FrameKind::lane_declined, serial_, port_, printable(why.message()));
  end_attempt(why);
}

}  // namespace heddle::detail
