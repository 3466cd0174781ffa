// What is measured, and the targets.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "agents/trial.hpp"

namespace heddle::versus {

enum class Medium { shm, tcp };
enum class Measure { latency, rate, bandwidth };

struct Row {
  std::string_view name;
  Medium medium;
  Measure measure;
  std::size_t size;  ///< 0 for a sweep.
  double target;     ///< See `holds`.

  [[nodiscard]] bool is_sweep() const { return size == 0; }
  [[nodiscard]] Pattern pattern() const { return measure == Measure::latency ? Pattern::pingpong : Pattern::stream; }
  [[nodiscard]] std::string_view provider() const { return medium == Medium::shm ? "shm" : "ofi:tcp"; }
};

inline std::span<const Row> all_rows() {
  static constexpr auto rows = std::to_array<Row>({
      {"shm-latency", Medium::shm, Measure::latency, 8, 0.85},
      {"shm-rate", Medium::shm, Measure::rate, 8, 2},
      {"shm-bandwidth", Medium::shm, Measure::bandwidth, 1 << 20, 1.5},
      {"tcp-latency", Medium::tcp, Measure::latency, 8, 1.05},
      {"tcp-rate", Medium::tcp, Measure::rate, 8, 5},
      {"tcp-bandwidth", Medium::tcp, Measure::bandwidth, 1 << 20, 1},
      {"shm-latency-sweep", Medium::shm, Measure::latency, 0, 1.1},
      {"shm-bandwidth-sweep", Medium::shm, Measure::bandwidth, 0, 0.9},
      {"tcp-latency-sweep", Medium::tcp, Measure::latency, 0, 1.1},
      {"tcp-bandwidth-sweep", Medium::tcp, Measure::bandwidth, 0, 0.9},
  });
  return rows;
}

}  // namespace heddle::versus
