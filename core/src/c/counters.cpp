#include "c/handles.hpp"

namespace heddle::c {
namespace {

static_assert(sizeof(heddle_counters) == sizeof(Counters) && sizeof(heddle_memory_counters) == sizeof(MemoryCounters),
              "a counter is missing from one of the two APIs");

void write_counters(const Counters& from, heddle_counters* counters) {
  write_result({.messages_sent = from.messages_sent,
                .bytes_sent = from.bytes_sent,
                .puts = from.puts,
                .bytes_put = from.bytes_put,
                .gets = from.gets,
                .bytes_got = from.bytes_got,
                .atomics = from.atomics,
                .messages_received = from.messages_received,
                .bytes_received = from.bytes_received,
                .full = from.full,
                .failures = from.failures,
                .timeouts = from.timeouts,
                .backlog = from.backlog,
                .unexpected_bytes = from.unexpected_bytes,
                .detached_failures = from.detached_failures,
                .connections = from.connections,
                .lost_connections = from.lost_connections,
                .dropped_diallers = from.dropped_diallers,
                .rail_failures = from.rail_failures},
               counters, "counters");
}

}  // namespace
}  // namespace heddle::c

heddle_code heddle_endpoint_counters(const heddle_endpoint* endpoint, heddle_counters* counters) {
  return capi::guarded(__func__, [&] { capi::write_counters(capi::need(endpoint, "endpoint").counters(), counters); });
}

heddle_code heddle_worker_counters(const heddle_worker* worker, heddle_counters* counters) {
  return capi::guarded(__func__, [&] { capi::write_counters(capi::need(worker, "worker").counters(), counters); });
}

heddle_code heddle_worker_peers(const heddle_worker* worker, heddle_endpoint_id* ids, size_t capacity, size_t* count) {
  return capi::give(__func__, count, "count", [&] {
    const std::span room = capi::need_array(ids, capacity, "ids");
    const std::vector<heddle::EndpointId> peers = capi::need(worker, "worker").peers();
    std::copy_n(peers.begin(), std::min(peers.size(), room.size()), room.begin());
    return peers.size();
  });
}

heddle_code heddle_worker_peer_counters(const heddle_worker* worker, heddle_endpoint_id peer,
                                        heddle_counters* counters) {
  return capi::guarded(__func__, [&] {
    const std::optional<heddle::Counters> found = capi::need(worker, "worker").counters(peer);
    if (!found) heddle::detail::raise(heddle::Code::closed, "endpoint {} is gone, or was never this worker's", peer);
    capi::write_counters(*found, counters);
  });
}

heddle_code heddle_context_memory_counters(const heddle_context* context, heddle_memory_counters* counters) {
  return capi::guarded(__func__, [&] {
    const heddle::MemoryCounters from = capi::need(context, "context").memory_counters();
    capi::write_result({.hits = from.hits,
                        .misses = from.misses,
                        .evictions = from.evictions,
                        .invalidations = from.invalidations,
                        .cache_entries = from.cache_entries,
                        .cache_bytes = from.cache_bytes,
                        .pinned_bytes = from.pinned_bytes,
                        .device_staged_bytes = from.device_staged_bytes},
                       counters, "counters");
  });
}
