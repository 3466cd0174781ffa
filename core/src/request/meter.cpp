#include "request/meter.hpp"

namespace heddle::detail {

void Meter::note_failure(Code code) noexcept {
  if (code == Code::ok || code == Code::cancelled) return;
  (code == Code::full ? full : failures).add();
  if (code == Code::timed_out) timeouts.add();
}

void Meter::add_to(Counters& counters) const noexcept {
  counters.messages_sent += sent.count.get();
  counters.bytes_sent += sent.bytes.get();
  counters.puts += put.count.get();
  counters.bytes_put += put.bytes.get();
  counters.gets += got.count.get();
  counters.bytes_got += got.bytes.get();
  counters.atomics += atomics.get();
  counters.messages_received += received.count.get();
  counters.bytes_received += received.bytes.get();
  counters.full += full.get();
  counters.failures += failures.get();
  counters.timeouts += timeouts.get();
  counters.backlog += backlog.get();
  counters.unexpected_bytes += unexpected_bytes.get();
  counters.rail_failures += rail_failures.get();
}

void Meters::add(EndpointId id, const Meter& meter) {
  const std::lock_guard lock(mutex_);
  endpoints_.emplace(id, &meter);
  connections.add();
}

void Meters::retire(EndpointId id) noexcept {
  const std::lock_guard lock(mutex_);
  const auto retiring = endpoints_.extract(id);
  if (retiring) retiring.mapped()->add_to(retired_);
  retired_.backlog = 0;
}

bool Meters::read(EndpointId id, Counters& counters) const noexcept {
  const std::lock_guard lock(mutex_);
  if (id != 0) {
    const auto found = endpoints_.find(id);
    if (found != endpoints_.end()) found->second->add_to(counters);
    return found != endpoints_.end();
  }
  counters = retired_;
  own.add_to(counters);
  for (const auto& [peer, meter] : endpoints_) meter->add_to(counters);
  counters.detached_failures = detached_failures.get();
  counters.connections = connections.get();
  counters.lost_connections = lost_connections.get();
  counters.dropped_diallers = dropped_diallers.get();
  return true;
}

std::vector<EndpointId> Meters::peers() const {
  const std::lock_guard lock(mutex_);
  std::vector<EndpointId> ids;
  ids.reserve(endpoints_.size());
  for (const auto& [id, meter] : endpoints_) ids.push_back(id);
  return ids;
}

}  // namespace heddle::detail
