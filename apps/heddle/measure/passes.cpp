#include "measure/passes.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace heddle::app {

namespace {

constexpr double default_seconds = 0.25;
constexpr double default_warm_up = 0.05;
constexpr double burst_seconds = 100e-6;

std::uint64_t fitting(double seconds, double seconds_each, double most) {
  return static_cast<std::uint64_t>(std::clamp(seconds / seconds_each, 1.0, most));
}

/// `seconds_each` is what an iteration took in the warm-up, if there was one.
Pass timed_pass(const Plan& plan, std::uint64_t size, std::optional<double> seconds_each) {
  constexpr double guess_per_byte = 1e-9;
  const double each = seconds_each.value_or(10e-6 + static_cast<double>(size) * guess_per_byte);
  Pass pass{.size = size, .burst = fitting(burst_seconds, each, 1024)};
  const double seconds = plan.seconds > 0 ? plan.seconds : default_seconds;
  const std::uint64_t window = plan.depth * plan.connections;
  if (plan.iterations != 0) {
    pass.iterations = plan.iterations * plan.connections;
  } else if (window > 1 && each * static_cast<double>(window) > seconds) {
    // A full window is posted in no time, and would then take longer to drain than the whole pass should.
    pass.iterations = fitting(seconds, each, max_under_way) + 1;
  } else {
    pass.seconds = seconds;
  }
  return pass;
}

Latency latency_of(const Histogram& samples, double legs) {
  const auto each = [legs](std::uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / legs; };
  return {.mean = each(samples.sum()) / static_cast<double>(samples.count()),
          .p50 = each(samples.percentile(500)),
          .p99 = each(samples.percentile(990)),
          .p999 = each(samples.percentile(999)),
          .max = each(samples.max())};
}

}  // namespace

void begin_pass(Runner& runner, std::uint64_t size) {
  runner.lead().signal(Kind::begin, size);
  runner.lead().expect(Kind::ready);
}

ThreadResult run_pass(Runner& runner, const Pass& pass) {
  const std::uint64_t verified_before = runner.verified();
  const CpuMeter meter;
  Tally tally = runner.benchmark().drive(runner, pass);
  ServerTotals server{};
  const std::uint64_t server_path = runner.lead().expect(Kind::done, std::as_writable_bytes(std::span(&server, 1)));
  if (!tally.end) tally.end = Clock::now();
  const CpuUse cpu{.client = meter.percent(), .server = server.cpu_percent >= 0 ? server.cpu_percent : 0};
  if (server_path >= gpu_path_names.size())
    runner.lead().reject({.tag = Peer::tag_of(Kind::done, server_path), .length = sizeof server});
  runner.end_pass();
  tally.iterations += server.iterations;
  const std::uint64_t checked = server.verified + runner.verified() - verified_before;
  if (runner.plan().verify && checked < tally.iterations) {
    runner.lead().fail({Code::protocol_error, fmt::format("verification failed: only {} of {} transfers were checked",
                                                          checked, tally.iterations)});
  }
  return {std::move(tally), cpu, static_cast<GpuPath>(server_path)};
}

Pass warm_up(Runner& runner, std::uint64_t size, Progress& progress) {
  const Plan& plan = runner.plan();
  const std::uint64_t most = plan.iterations != 0 ? plan.iterations : max_iterations;
  const double seconds = plan.warm_up.value_or(default_warm_up);
  const Clock::time_point start = Clock::now();
  const auto left = [&] { return seconds - Seconds(Clock::now() - start).count(); };
  std::optional<double> best;
  // The first pass pays for what happens once, so a second always follows.
  for (std::uint64_t count = 1, passes = 0; seconds > 0 && !progress.should_stop(); count = std::min(2 * count, most)) {
    if (++passes > 2 && left() <= 0) break;
    const std::uint64_t iterations = count * plan.connections;
    begin_pass(runner, size);
    const ThreadResult share = run_pass(runner, {.size = size,
                                                 .iterations = iterations,
                                                 .seconds = std::max(left(), default_seconds),
                                                 .burst = best ? fitting(burst_seconds, *best, 1024) : 1,
                                                 .progress = &progress});
    const double each = Seconds(*share.tally.end - share.tally.start).count() * (plan.bidirectional ? 2 : 1) /
                        static_cast<double>(share.tally.iterations);
    best = std::min(best.value_or(each), each);
    if (2 * count > most && !plan.warm_up) break;
  }
  Pass pass = timed_pass(plan, size, best);
  pass.progress = &progress;
  return pass;
}

Result sum_up(const Plan& plan, std::uint64_t size, std::span<const ThreadResult> shares) {
  Result result{.bytes = size, .verified = plan.verify};
  Clock::time_point start = Clock::time_point::max();
  Clock::time_point end = Clock::time_point::min();
  Histogram samples;
  std::uint64_t longest_sum = 0;
  for (const auto& [tally, cpu, server_path] : shares) {
    result.gpu_path.server = std::max(result.gpu_path.server, server_path);
    result.iterations += tally.iterations;
    result.cpu.client += cpu.client;
    result.cpu.server += cpu.server;
    start = std::min(start, tally.start);
    end = std::max(end, tally.end.value());
    if (!tally.samples) continue;
    samples.add(*tally.samples);
    longest_sum = std::max(longest_sum, tally.samples->sum());
  }
  if (samples.count() != 0) result.latency = latency_of(samples, is_round_trip(plan.op) ? 1 : 2);
  result.seconds = result.latency ? static_cast<double>(longest_sum) / 1e9 : Seconds(end - start).count();
  return result;
}

}  // namespace heddle::app
