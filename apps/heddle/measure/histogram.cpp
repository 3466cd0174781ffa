#include "measure/histogram.hpp"

#include <algorithm>
#include <bit>

namespace heddle::app {

namespace {

// A bucket holds the samples that agree in their leading eight bits.
constexpr std::uint64_t per_doubling = 128;

std::uint64_t bucket_of(std::uint64_t sample) {
  const auto shift = static_cast<std::uint64_t>(std::bit_width(sample / (2 * per_doubling)));
  return shift * per_doubling + (sample >> shift);
}

std::uint64_t middle_of(std::uint64_t bucket) {
  if (bucket < 2 * per_doubling) return bucket;
  const std::uint64_t shift = bucket / per_doubling - 1;
  return (2 * (bucket - shift * per_doubling) + 1) << (shift - 1);
}

}  // namespace

Histogram::Histogram() : buckets_(bucket_of(UINT64_MAX) + 1) {}

void Histogram::record(std::uint64_t sample) {
  ++buckets_[bucket_of(sample)];
  ++count_;
  sum_ += sample;
  min_ = std::min(min_, sample);
  max_ = std::max(max_, sample);
}

void Histogram::add(const Histogram& other) {
  for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket) buckets_[bucket] += other.buckets_[bucket];
  count_ += other.count_;
  sum_ += other.sum_;
  min_ = std::min(min_, other.min_);
  max_ = std::max(max_, other.max_);
}

std::uint64_t Histogram::percentile(std::uint64_t per_mille) const {
  const std::uint64_t rank = (count_ * per_mille + 999) / 1000;
  std::uint64_t seen = 0;
  for (std::uint64_t bucket = 0; bucket < buckets_.size() && rank < count_; ++bucket) {
    seen += buckets_[bucket];
    if (seen >= rank) return std::clamp(middle_of(bucket), min_, max_);
  }
  return max_;
}

}  // namespace heddle::app
