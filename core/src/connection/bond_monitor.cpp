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
  for (BondedLane& lane : channel_->link.bond->lanes().open()) lane.signs.was_heard = false;
  channel_->link.bond->lanes().report_change();
  channel_->link.bond->probe();
}

void BondMonitor::on_deadline() {
  Bond& bond = *channel_->link.bond;
  LaneSet& lanes = bond.lanes();
  if (!lanes.is_watched) return bond.probe();
  if (std::ranges::any_of(lanes.open(), [](const BondedLane& lane) { return lane.signs.was_heard; })) doubt_ = {};
  bond.look();
  if (lanes.has_ended) return;
  // The kernel's own timeout starts again with each note that it is given.
  const Link& link = channel_->link;
  if (socket_ && std::ranges::none_of(lanes.all, &BondedLane::is_healthy) &&
      socket_->unanswered_for() >= link.tuning.peer_timeout)
    return stop(failure(Code::peer_lost, "lost {}: its host does not answer, on any rail", link.info.peer_address));
  if (!has_lost_socket_) return;
  const auto is_silent = [](const BondedLane& lane) { return lane.signs.silent_looks > health::looks_to_drop; };
  if (!doubt_.ok() && std::ranges::all_of(lanes.open(), is_silent)) return stop(doubt_);
  if (!lanes.is_watched) channel_->worker.reactor.set_deadline(*this, channel_->link.tuning.peer_timeout / 4);
}

}  // namespace heddle::detail
