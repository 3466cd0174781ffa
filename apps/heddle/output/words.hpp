/// What every table says in the same way.
#pragma once

#include <string>
#include <string_view>

#include "measure/report.hpp"

namespace heddle::app {

inline constexpr std::string_view emulation_warning =
    "EMULATED: software stands in for the card. Such timings say nothing about hardware; do not quote them.\n";

inline double microseconds(double nanoseconds) { return nanoseconds / 1e3; }
inline double megabytes(double bytes) { return bytes / 1e6; }

inline bool is_pingpong(const Report& report) { return report.test == "pingpong"; }

inline std::string_view latency_meaning(Op op) { return op == Op::get ? "one whole get" : "half a round trip"; }

inline std::string remarks(bool emulated, bool verified) {
  return std::string(verified ? "  verified" : "") + (emulated ? "  emulated" : "");
}

}  // namespace heddle::app
