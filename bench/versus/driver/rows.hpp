// What is measured.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "agents/trial.hpp"

namespace heddle::versus {

enum class Medium { shm, tcp };
enum class Measure { latency, rate, bandwidth };

struct Row {
  std::string_view name;
  Medium medium;
  Measure measure;
  Pattern pattern;
  std::vector<std::size_t> sizes;  ///< None for all from 8 bytes to 8 MiB.

  [[nodiscard]] bool is_sweep() const { return name.ends_with("sweep"); }
  [[nodiscard]] bool has_one_size() const { return sizes.size() == 1; }
  [[nodiscard]] std::string_view provider() const { return medium == Medium::shm ? "shm" : "tcp"; }
  /// Heddle's requests go through its call layer. Its peers have none.
  [[nodiscard]] bool makes_calls() const { return name.find("call") != std::string_view::npos; }
};

inline std::span<const Row> all_rows() {
  using enum Medium;
  using enum Measure;
  using enum Pattern;
  static const std::vector<Row> rows{
      {"shm-latency", shm, latency, pingpong, {8}},
      {"shm-rate", shm, rate, stream, {8}},
      {"shm-bandwidth", shm, bandwidth, stream, {1 << 20}},
      {"shm-request-latency", shm, latency, request, {24, 400, 4096}},
      {"shm-request-rate", shm, rate, request, {24, 400, 4096}},
      {"tcp-latency", tcp, latency, pingpong, {8}},
      {"tcp-rate", tcp, rate, stream, {8}},
      {"tcp-bandwidth", tcp, bandwidth, stream, {1 << 20}},
      {"tcp-call-rate", tcp, rate, request, {24, 400, 4096}},
      {"shm-rate-sweep", shm, rate, stream, {8, 16, 24, 32, 40, 48, 56, 64}},
      {"shm-latency-sweep", shm, latency, pingpong, {}},
      {"shm-bandwidth-sweep", shm, bandwidth, stream, {}},
      {"tcp-latency-sweep", tcp, latency, pingpong, {}},
      {"tcp-bandwidth-sweep", tcp, bandwidth, stream, {}},
  };
  return rows;
}

}  // namespace heddle::versus
