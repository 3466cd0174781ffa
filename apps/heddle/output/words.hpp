/// What every table says in the same way.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

#include "measure/report.hpp"

namespace heddle::app {

inline constexpr std::string_view emulation_warning =
    "EMULATED: software stands in for a card or GPU. Such timings say nothing about hardware; do not quote them.\n";

inline double microseconds(double nanoseconds) { return nanoseconds / 1e3; }
inline double megabytes(double bytes) { return bytes / 1e6; }

inline bool is_pingpong(const Report& report) { return report.test == "pingpong"; }

inline std::string latency_meaning(Op op) {
  return is_round_trip(op) ? fmt::format("one whole {}", name_of(op)) : "half a round trip";
}

inline std::string_view rate_unit(bool gbits) { return gbits ? "Gbit/s" : "MB/s"; }
inline std::string rate_text(double bytes_per_second, bool gbits) {
  return gbits ? fmt::format("{:.5f}", bytes_per_second * 8 / 1e9) : fmt::format("{:.3f}", megabytes(bytes_per_second));
}

/// Empty for a run on one rail.
inline std::string rails_sentence(const Report& report) {
  if (report.rails.empty()) return "";
  return fmt::format("Rails in use at the end: {}. Shares of the striped bytes: {}.", report.rail_count(),
                     shares_text(report.rails));
}

/// Empty for a run on host memory.
inline std::string gpus_sentence(const Report& report) {
  if (report.buffers != Buffers::device) return "";
  const auto place_of = [](const std::optional<Gpu>& gpu) -> std::string {
    return gpu ? fmt::format("on GPU {}:{} ({})", gpu->domain, gpu->index, gpu->name) : "in host memory";
  };
  return fmt::format("The client's buffers are {}, and the server's {}.", place_of(report.gpus.client),
                     place_of(report.gpus.server));
}

inline std::string remarks(const Report& report, const Result& result) {
  std::string text;
  for (const Role role : both_roles) {
    const GpuPath path = result.gpu_path[role];
    if (path != GpuPath::none) text += fmt::format("  {} {}", name_of(role), name_of(path));
  }
  return text + (result.verified ? "  verified" : "") + (report.emulated ? "  emulated" : "") +
         (report.encrypted ? "  encrypted" : "");
}

}  // namespace heddle::app
