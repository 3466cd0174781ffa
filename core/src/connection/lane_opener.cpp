#include "connection/lane_opener.hpp"

#include <algorithm>

namespace heddle::detail {

LaneOpener::LaneOpener(WorkerParts& worker, std::shared_ptr<Channel> channel, RailPlan plan) noexcept
    : worker_(&worker),
      channel_(std::move(channel)),
      bond_(*channel_->link.bond),
      plan_(std::move(plan)),
      preparation_(worker, *this) {}

void LaneOpener::on_change() {
  LaneSet& lanes = bond_.lanes();
  lanes.has_change = false;
  if (lanes.has_ended) return;
  for (const BondedLane& each : lanes.all) {
    if (each.was_open && !each.is_healthy()) failures_[lanes.ports[each.port].device] = ++failure_count_;
  }
  if (has_lane_ && !lane()) {
    const BondedLane* const dropped = lanes.find(serial_);
    give_up_attempt(dropped ? Status(dropped->loss) : Status(Code::peer_lost, "it was dropped"));
  }
  advance();
}

void LaneOpener::on_ready() {
  const BondedLane* const own = lane();
  if (!socket_ || !own) return;
  attempt([&] {
    if (std::unique_ptr<ByteStream> stream = socket_->advance()) {
      socket_.reset();
      own->calls().take_socket(own->connection, stream.release());
    }
  });
  advance();
}

void LaneOpener::finish() noexcept {
  preparation_.cancel();
  socket_.reset();
  worker_->reactor.remove(*this);
}

void LaneOpener::create_lane(bool is_dialler, std::function<void(std::string_view)> then) {
  const auto create = [this, is_dialler, then = std::move(then)](Rail* rail, const Status& problem) {
    if (bond_.lanes().has_ended) return;
    attempt([&] {
      if (!rail) throw Error(problem);
      plan_.require_like_first(*rail);
      heddle_address address{};
      worker_->poller.add_lane(*rail, [&] { bond_.add_lane(*rail, port_, serial_, plan_.local, is_dialler, address); });
      has_lane_ = true;
      then(bytes_of_address(address));
    });
  };
  takes_sockets() ? create(&channel_->link.rail(), {}) : preparation_.open(plan_.candidate, port_, plan_.local, create);
}

void LaneOpener::connect_lane(std::string_view address) {
  const heddle_address peer = address_from(address);
  heddle_error error{};
  if (lane()->calls().connect(lane()->connection, &peer, &error) != HEDDLE_OK)
    throw Error(provider_failure(error, "cannot connect"));
}

BondedLane* LaneOpener::lane() const noexcept {
  BondedLane* const found = has_lane_ ? bond_.lanes().find(serial_) : nullptr;
  return found && found->state < BondedLane::State::closing ? found : nullptr;
}

void LaneOpener::end_attempt(const Status& why) noexcept {
  preparation_.cancel();
  socket_.reset();
  if (BondedLane* const own = lane(); own && !own->is_open()) bond_.drop(*own, why);
  if (!why.ok() && !port_.empty()) {
    const std::string& peer = channel_->link.info.peer_address;
    const Status line = failure(Code::ok, "opened no lane to {} on {}: {}", peer, port_, why.message());
    // The others are what the search for a pair expects.
    if (why.code() == Code::invalid_setting || why.code() == Code::out_of_resources)
      worker_->log.warn_once(why.message(), line.message());
    worker_->log.write(LogLevel::info, "{}", line.message());
    guarded([&] { failures_[port_] = ++failure_count_; });
  }
  port_.clear();
  has_lane_ = false;
}

std::size_t LaneOpener::healthy_lanes_on(const std::string& port) const noexcept {
  const LaneSet& lanes = bond_.lanes();
  return std::ranges::count_if(
      lanes.all, [&](const BondedLane& each) { return each.is_healthy() && lanes.ports[each.port].device == port; });
}

bool LaneOpener::wants_rail() const noexcept {
  const auto is_in_use = [&](const Route& route) { return healthy_lanes_on(route.name) != 0; };
  return bond_.lanes().fails_over &&
         static_cast<std::size_t>(std::ranges::count_if(*plan_.routes, is_in_use)) < plan_.most_rails;
}

bool LaneOpener::needs_spare() const noexcept {
  const LaneSet& lanes = bond_.lanes();
  const Route* const first = plan_.route(plan_.first);
  return lanes.fails_over && lanes.watcher && (!lanes.watcher->has_socket() || (first && first->carries_control));
}

std::uint64_t LaneOpener::last_failure(const std::string& port) const noexcept {
  const auto found = failures_.find(port);
  return found == failures_.end() ? 0 : found->second;
}

}  // namespace heddle::detail
