#include <doctest/doctest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "measure/histogram.hpp"
#include "measure/pattern.hpp"

using namespace heddle::app;

TEST_CASE("a wrong bit is found at its offset, in whole words and in the tail") {
  std::vector<std::byte> buffer(29);
  fill_pattern(buffer, 7);
  REQUIRE_FALSE(find_mismatch(buffer, 7));
  for (std::size_t offset = 0; offset < buffer.size(); ++offset) {
    const std::byte right = buffer[offset];
    buffer[offset] ^= std::byte{0x10};
    const auto mismatch = find_mismatch(buffer, 7);
    REQUIRE(mismatch);
    CHECK(mismatch->offset == offset);
    CHECK(mismatch->expected == right);
    CHECK(mismatch->found == buffer[offset]);
    buffer[offset] = right;
  }
}

TEST_CASE("the bytes of another transfer, or from another offset, do not pass") {
  std::vector<std::byte> buffer(std::size_t{256} * 1024);
  fill_pattern(buffer, 0);
  const heddle::Bytes bytes = buffer;
  int passed = 0;
  for (std::uint64_t seed = 1; seed <= 200'000; ++seed) passed += !find_mismatch(bytes.first(8), seed);
  for (std::size_t shift = 1; shift + 8 <= bytes.size(); ++shift) passed += !find_mismatch(bytes.subspan(shift, 8), 0);
  CHECK(passed == 0);
}

TEST_CASE("percentiles are within 0.4% of those of the sorted samples") {
  std::mt19937_64 random(1);
  for (const std::size_t count : {1, 2, 10, 1000, 100'001}) {
    Histogram histogram;
    std::vector<std::uint64_t> samples(count);
    std::uint64_t sum = 0;
    for (std::uint64_t& sample : samples) {
      sample = random();
      sample >>= 24 + random() % 40;
      histogram.record(sample);
      sum += sample;
    }
    std::sort(samples.begin(), samples.end());
    CHECK(histogram.count() == count);
    CHECK(histogram.sum() == sum);
    CHECK(histogram.max() == samples.back());
    for (const std::size_t per_mille : {1, 500, 990, 999, 1000}) {
      const std::uint64_t exact = samples[(count * per_mille + 999) / 1000 - 1];
      const std::uint64_t found = histogram.percentile(per_mille);
      CHECK(std::max(exact, found) - std::min(exact, found) <= exact / 250);
    }
  }
}

TEST_CASE("a histogram takes no samples, and the largest") {
  Histogram histogram;
  CHECK(histogram.percentile(500) == 0);
  histogram.record(UINT64_MAX);
  histogram.record(UINT64_MAX);
  CHECK(histogram.percentile(500) == UINT64_MAX);
}
