#include "measure/client.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <span>

#include "common/text.hpp"
#include "measure/json.hpp"
#include "measure/session.hpp"

namespace heddle::app {

namespace {

constexpr double warm_up_seconds = 0.05;
constexpr double default_seconds = 0.25;
constexpr double burst_seconds = 100e-6;

Result run_pass(const Benchmark& benchmark, Session& session, const Pass& pass) {
  const std::uint64_t verified_before = session.verified();
  session.signal(Kind::begin, pass.size);
  session.expect(Kind::ready);
  Result result = benchmark.drive(session, pass);
  const std::uint64_t checked = session.expect(Kind::done) + session.verified() - verified_before;
  if (session.plan().verify && checked < result.iterations) {
    session.fail({Code::protocol_error, fmt::format("verification failed: only {} of {} transfers were checked",
                                                    checked, result.iterations)});
  }
  result.bytes = pass.size;
  result.verified = session.plan().verify;
  return result;
}

/// Runs ever longer passes, and returns the seconds that an iteration took in the best of them.
double warm_up(const Benchmark& benchmark, Session& session, std::uint64_t size) {
  const std::uint64_t most = session.plan().iterations != 0 ? session.plan().iterations : UINT64_MAX;
  const Clock::time_point end = Clock::now() + std::chrono::duration_cast<Clock::duration>(Seconds(warm_up_seconds));
  double best = std::numeric_limits<double>::max();
  // The first pass pays for what happens once, so a second always follows.
  for (std::uint64_t count = 1; count <= most && (count <= 2 || Clock::now() < end); count *= 2) {
    const Result result = run_pass(benchmark, session, {.size = size, .iterations = count, .burst = count});
    best = std::min(best, result.seconds / static_cast<double>(count));
  }
  return best;
}

Pass timed_pass(const Plan& plan, std::uint64_t size, double seconds_each) {
  const auto fitting = [&](double seconds, double least, double most) {
    return static_cast<std::uint64_t>(std::clamp(seconds / seconds_each, least, most));
  };
  Pass pass{.size = size, .burst = fitting(burst_seconds, 1, 1024)};
  const double seconds = plan.seconds > 0 ? plan.seconds : default_seconds;
  if (plan.iterations != 0) {
    pass.iterations = plan.iterations;
  } else if (plan.depth > 1 && seconds_each * static_cast<double>(plan.depth) > seconds) {
    // A full window is posted in no time, and would then take longer to drain than the whole pass should.
    pass.iterations = fitting(seconds, 1, max_depth) + 1;
  } else {
    pass.seconds = seconds;
  }
  return pass;
}

Result measure_size(const Benchmark& benchmark, const Context& context, Session& session, std::uint64_t size) {
  // An earlier size's registration would hide this one's.
  context.invalidate(session.arena().bytes());
  const MemoryCounters cold = context.memory_counters();
  const double seconds_each = warm_up(benchmark, session, size);
  const MemoryCounters warm = context.memory_counters();
  Result result = run_pass(benchmark, session, timed_pass(session.plan(), size, seconds_each));
  const MemoryCounters end = context.memory_counters();
  if (benchmark.has_buffers) result.cache = {.hits = end.hits - warm.hits, .misses = end.misses - cold.misses};
  return result;
}

Report measure(const Benchmark& benchmark, const Context& context, Session& session, const ReportHandler& on_progress) {
  Report report = session.describe();
  const auto show = [&] {
    // Whoever reads our output may be in no hurry.
    session.watchdog().pause();
    if (on_progress) on_progress(report);
    session.watchdog().feed();
  };
  session.set_up(context, benchmark);
  show();
  for (const std::uint64_t size : session.plan().sizes) {
    report.results.push_back(measure_size(benchmark, context, session, size));
    show();
  }
  session.signal(Kind::finish);
  const std::string text = encode(report);
  session.await(session.send(Peer::tag_of(Kind::report), std::as_bytes(std::span(text))));
  session.await(session.endpoint().close());
  session.revoke();
  return report;
}

}  // namespace

Report run_client(const Benchmark& benchmark, const Plan& plan, const Setup& setup, Watchdog& watchdog,
                  const ReportHandler& on_progress) {
  Arena arena;
  const Context context(setup.settings);
  Worker worker(context);
  const std::string address = join_address(setup.host, setup.port);
  watchdog.begin("connecting to " + address);
  const ConnectOptions options{.greeting = encode(plan), .from = setup.bind};
  Endpoint server = worker.connect(address, options).get();
  watchdog.begin("running against " + address);
  Session session(worker, std::move(server), Role::client, plan, arena, watchdog);
  try {
    return measure(benchmark, context, session, on_progress);
  } catch (const Error& error) {
    session.fail(error.status());
  }
}

}  // namespace heddle::app
