#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "measure/plan.hpp"

namespace heddle::app {

/// In nanoseconds.
struct Latency {
  double mean = 0;
  double p50 = 0;
  double p99 = 0;
  double p999 = 0;
  double max = 0;
};

/// The measurement of one size.
struct Result {
  std::uint64_t bytes = 0;
  std::uint64_t iterations = 0;
  double seconds = 0;
  bool verified = false;
  std::optional<Latency> latency;

  [[nodiscard]] double messages_per_second() const { return static_cast<double>(iterations) / seconds; }
  [[nodiscard]] double bytes_per_second() const { return static_cast<double>(bytes) * messages_per_second(); }
};

/// One test on one connection.
struct Report {
  std::string test;
  Op op = Op::send;
  std::string provider;
  std::string path;
  std::string device;
  bool emulated = false;
  std::uint64_t depth = 1;
  std::string client_host;
  std::string server_host;
  std::vector<Result> results;
};

}  // namespace heddle::app
