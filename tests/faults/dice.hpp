#pragma once

#include <atomic>
#include <cstdint>

namespace heddle::test {

/// Random numbers that are the same for one seed with every standard library. Thread-safe. This is SplitMix64.
class Dice {
 public:
  /// Each `stream` of a seed is a sequence of its own.
  Dice(std::uint64_t seed, std::uint64_t stream) : state_(mix(mix(seed) + stream)) {}

  std::uint64_t next() { return mix(state_ += 0x9e3779b97f4a7c15); }
  std::uint64_t below(std::uint64_t bound) { return next() % bound; }
  /// Never, if `odds` is 0.
  bool one_in(std::uint64_t odds) { return odds != 0 && below(odds) == 0; }

 private:
  static std::uint64_t mix(std::uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }

  std::atomic<std::uint64_t> state_;
};

}  // namespace heddle::test
