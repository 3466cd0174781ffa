#include <cstring>

#include "c/calls.hpp"

static_assert(sizeof(heddle_call_counters) == sizeof(heddle::rpc::CallCounters),
              "a counter is missing from one of the two APIs");

heddle_code heddle_metrics_counters(const heddle_metrics* metrics, heddle_call_counters* counters) {
  return capi::guarded(__func__, [&] {
    const heddle::rpc::CallCounters from = capi::need(metrics, "metrics").counters();
    capi::write_result({.succeeded = from.succeeded,
                        .failed = from.failed,
                        .timed_out = from.timed_out,
                        .cancelled = from.cancelled,
                        .unavailable = from.unavailable,
                        .overloaded = from.overloaded,
                        .unknown_method = from.unknown_method,
                        .calls = from.calls,
                        .bytes = from.bytes,
                        .open_connections = from.open_connections,
                        .connections = from.connections},
                       counters, "counters");
  });
}

void heddle_metrics_destroy(heddle_metrics* metrics) { delete metrics; }

heddle_code heddle_prometheus_text(heddle_metrics* const* sources, size_t count, char** text) {
  return capi::give(__func__, text, "text", [&] {
    std::vector<heddle::rpc::Metrics> all;
    for (const heddle::rpc::Metrics* source : capi::need_array(sources, count, "sources"))
      all.push_back(capi::need(source, "one of the sources"));
    char* const copy = ::strdup(heddle::rpc::prometheus_text(all).c_str());
    if (!copy) throw std::bad_alloc();
    return copy;
  });
}
