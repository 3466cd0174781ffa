#include "connection/bond_monitor.hpp"

#include <algorithm>

#include "bond/health.hpp"

namespace heddle::detail {

void BondMonitor::send_note(Bytes note) {
  if (socket_)
    socket_->send(FrameKind::note, std::string_view(reinterpret_cast<const char*>(note.data()), note.size()));
}

void BondMonitor::look_later() noexcept {
  channel_->worker.reactor.set_deadline(*this, channel_->link.tuning.rail_silence / health::looks_to_drop);
}

void BondMonitor::on_socket_lost(const Status& why) noexcept {
  const Status line = failure(Code::ok, "the control socket to {} is cut off, so only its rails are left",
                              channel_->link.info.peer_address);
  channel_->worker.log.warn_once("control socket", line.message());
  has_lost_socket_ = true;
  doubt_ = why;
  channel_->link.bond->probe();
}

void BondMonitor::on_deadline() {
  Bond& bond = *channel_->link.bond;
  LaneSet& lanes = bond.lanes();
  if (!lanes.is_watched) return bond.probe();
  bond.look();
  if (!has_lost_socket_ || lanes.has_ended) return;
  const auto has_answered = [](const BondedLane& lane) {
    return lane.signs.silent_looks == 0 && !lane.signs.has_posted;
  };
  const auto is_silent = [](const BondedLane& lane) { return lane.signs.silent_looks > health::looks_to_drop; };
  if (std::ranges::any_of(lanes.open(), has_answered)) doubt_ = {};
  if (!doubt_.ok() && std::ranges::all_of(lanes.open(), is_silent)) return stop(doubt_);
  if (!lanes.is_watched) channel_->worker.reactor.set_deadline(*this, channel_->link.tuning.peer_timeout / 4);
}

}  // namespace heddle::detail
