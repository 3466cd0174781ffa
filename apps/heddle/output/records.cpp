#include "output/records.hpp"

#include <algorithm>
#include <array>

#include "measure/json.hpp"

namespace heddle::app {

namespace {

/// As JSON pointers, into a report that is merged with one of its results. New ones go at the end.
constexpr std::array record_fields{"/test",
                                   "/op",
                                   "/provider",
                                   "/path",
                                   "/device",
                                   "/emulated",
                                   "/client",
                                   "/server",
                                   "/depth",
                                   "/threads",
                                   "/connections",
                                   "/bidirectional",
                                   "/buffers",
                                   "/bytes",
                                   "/iterations",
                                   "/seconds",
                                   "/bytes_per_second",
                                   "/messages_per_second",
                                   "/verified",
                                   "/latency_ns/mean",
                                   "/latency_ns/p50",
                                   "/latency_ns/p99",
                                   "/latency_ns/p999",
                                   "/latency_ns/max",
                                   "/cache/hits",
                                   "/cache/misses",
                                   "/cpu_percent/client",
                                   "/cpu_percent/server",
                                   "/atomic",
                                   "/events",
                                   "/interrupted",
                                   "/details/mtu",
                                   "/details/gid",
                                   "/working_set",
                                   "/encrypted",
                                   "/details/rails",
                                   "/gpus/client/name",
                                   "/gpus/server/name",
                                   "/gpu_path/client",
                                   "/gpu_path/server"};

}  // namespace

std::vector<std::string> record_names() {
  std::vector<std::string> names;
  for (const std::string_view field : record_fields)
    std::ranges::replace(names.emplace_back(field.substr(1)), '/', '_');
  return names;
}

std::vector<std::string> record_of(const Report& report, const Result& result) {
  Json merged = report;
  merged.update(Json(result));
  merged.update({{"client", report.client_host}, {"server", report.server_host}});
  std::vector<std::string> cells;
  for (const char* field : record_fields) {
    const Json::json_pointer pointer(field);
    const Json value = merged.contains(pointer) ? merged[pointer] : Json("");
    cells.push_back(value.is_string() ? value.get<std::string>() : value.dump());
  }
  return cells;
}

}  // namespace heddle::app
