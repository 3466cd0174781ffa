// The benchmark's arithmetic, on timings that are made up, and its check of the bytes.
#include <doctest/doctest.h>

#include <algorithm>
#include <filesystem>

#include "driver/report.hpp"
#include "heddle/settings.hpp"

namespace heddle::versus {
namespace {

using doctest::Approx;
using doctest::Contains;

constexpr double near_line = 70e-9;
constexpr double far_line = 300e-9;

Series series(const std::string& name, const std::vector<double>& microseconds) {
  Series made{name};
  for (const double time : microseconds) made.rounds.push_back({time / 1e6, near_line, near_line});
  return made;
}

const Row& row(std::string_view name) { return *std::ranges::find(all_rows(), name, &Row::name); }

doctest::String summary(std::string_view name, const Results& results) {
  return report_on(row(name), {}, results).summary.c_str();
}

doctest::String details(std::string_view name, const Results& results) {
  return report_on(row(name), {}, results).details.c_str();
}

doctest::String summary(std::string_view name, double ours, double theirs) {
  return summary(name, {.heats = {{row(name).sizes.front(), {series("", {ours}), {series("X", {theirs})}}}}});
}

TEST_CASE("quartiles lie between their neighbours") {
  const Spread spread = spread_of({40, 10, 1000, 20});
  CHECK(spread.low == Approx(17.5));
  CHECK(spread.median == Approx(30));
  CHECK(spread.high == Approx(280));
  CHECK(spread_of({3}).high == 3);
}

TEST_CASE("the ratio is the median of the pairs' ratios, not the ratio of the medians") {
  const Comparison result = compare(series("", {1, 4, 9}), series("", {2, 8, 3})).value();
  CHECK(result.ours * 1e6 == Approx(4));
  CHECK(result.theirs * 1e6 == Approx(3));
  CHECK(result.ratio.median == Approx(0.5));
}

TEST_CASE("a pair is near or far only if it was so throughout") {
  Series ours = series("", {1, 2, 3});
  Series theirs = series("", {10, 10, 10});
  theirs.rounds[1].line_after = far_line;
  for (Timing* timing : {&ours.rounds[2], &theirs.rounds[2]}) timing->line_before = timing->line_after = far_line;
  CHECK(compare(ours, theirs).value().pairs == 3);
  CHECK(compare(ours, theirs, Distance::near, 150e-9).value().ratio.median == Approx(0.1));
  CHECK(compare(ours, theirs, Distance::far, 150e-9).value().ratio.median == Approx(0.3));
  CHECK_FALSE(compare(ours, theirs, Distance::far, 400e-9));
}

TEST_CASE("a row is compared with its best rival, and never with a reference") {
  const Heat heat{
      series("", {1}), {series("slow", {9}), series("fast", {4}), series("slower", {10})}, {series("", {1})}};
  CHECK(summary("tcp-rate", {.heats = {{8, heat}}}) == Contains("1.00 M/s against 0.25 M/s of fast: 4.00"));
  CHECK(summary("tcp-rate", {.heats = {{8, {heat.ours, {}, heat.references}}}}) == Contains("no rival"));
}

TEST_CASE("a latency's ratio is of times, and any other is of rates") {
  CHECK(summary("shm-latency", 0.084, 0.1) == Contains("84 ns against 100 ns of X: 0.84 (0.84 to 0.84)"));
  CHECK(summary("shm-request-latency", 0.5, 1) == Contains("500 ns against 1.00 us of X: 0.50"));
  CHECK(summary("shm-request-rate", 0.5, 1) == Contains("2.00 M/s against 1.00 M/s of X: 2.00"));
  CHECK(summary("shm-bandwidth", 100, 151) == Contains("10.49 GB/s against 6.94 GB/s of X: 1.51 (1.51 to 1.51)"));
}

TEST_CASE("a sweep gives its least and greatest ratios, and the step at each threshold") {
  Results results{.thresholds = {{200, "a limit"}}};
  for (const auto& [size, ours] : {std::pair{100, 1.5}, {200, 1.0}, {201, 4.0}, {300, 2.4}}) {
    results.heats[size] = {series("", {ours}), {series("X", {2})}};
  }
  CHECK(summary("shm-latency-sweep", results) == Contains("4 sizes: ratios from 0.50 at 200 B to 2.00 at 201 B"));
  CHECK(summary("shm-bandwidth-sweep", results) == Contains("4 sizes: ratios from 0.50 at 201 B to 2.00 at 200 B"));
  CHECK(details("shm-latency-sweep", results) == Contains("From 200 to 201 B (a limit): 1.00 us to 4.00 us, 4.00"));
}

TEST_CASE("each size is shown for near and for far CPUs") {
  Heat heat{series("", {1, 4}), {series("X", {2, 5})}};
  CHECK_FALSE(details("shm-rate-sweep", {.heats = {{16, heat}}}) == Contains("far"));
  for (Timing* timing : {&heat.ours.rounds[1], &heat.rivals[0].rounds[1]}) {
    timing->line_before = timing->line_after = far_line;
  }
  const doctest::String text = details("shm-rate-sweep", {.heats = {{16, heat}}});
  CHECK(text == Contains("near        1.00 M/s    0.50 M/s  2.00"));
  CHECK(text == Contains("far         0.25 M/s    0.20 M/s  1.25"));
}

TEST_CASE("a trial whose bytes do not all arrive fails") {
  const auto program = std::filesystem::read_symlink("/proc/self/exe").replace_filename("versus");
  // This one carries eight bytes, whatever it is asked for.
  const auto line = start_agents({program, "bare"}, {"line"}, {}, CpuPair::choose());
  line->connect();
  CHECK(line->run({Pattern::pingpong, 8, 1, 10, 1}).line_after > 0);
  CHECK_THROWS_WITH(line->run({Pattern::pingpong, 16, 1, 10, 2}), "byte 8 of 16 arrived wrong");
}

}  // namespace
}  // namespace heddle::versus
