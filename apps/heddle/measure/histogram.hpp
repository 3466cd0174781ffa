#pragma once

#include <cstdint>
#include <vector>

namespace heddle::app {

/// Percentiles of any number of samples in 58 KiB. They are within 0.4% of the true ones; sum and maximum are exact.
class Histogram {
 public:
  Histogram();

  void record(std::uint64_t sample);
  void add(const Histogram& other);

  /// The least sample that `per_mille` thousandths of the samples do not exceed. 0 if there are none.
  [[nodiscard]] std::uint64_t percentile(std::uint64_t per_mille) const;
  [[nodiscard]] std::uint64_t count() const { return count_; }
  [[nodiscard]] std::uint64_t sum() const { return sum_; }
  [[nodiscard]] std::uint64_t max() const { return max_; }

 private:
  std::vector<std::uint64_t> buckets_;
  std::uint64_t count_ = 0;
  std::uint64_t sum_ = 0;
  std::uint64_t min_ = UINT64_MAX;
  std::uint64_t max_ = 0;
};

}  // namespace heddle::app
