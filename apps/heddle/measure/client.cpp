#include "measure/client.hpp"

#include <mutex>
#include <random>

#include "common/text.hpp"
#include "measure/client_threads.hpp"
#include "measure/gpu.hpp"
#include "measure/json.hpp"
#include "measure/passes.hpp"

namespace heddle::app {

namespace {

void connect_all(ClientThreads& threads, const Plan& plan, const Setup& setup, const std::string& address) {
  std::random_device random;
  const std::uint64_t run = std::uniform_int_distribution<std::uint64_t>()(random);
  threads.each([&](Runner& runner, std::size_t thread) {
    const ConnectOptions options{
        .greeting = encode(Greeting{plan, run, thread}), .from = setup.bind, .timeout = setup.connect_limit()};
    while (runner.sessions().size() < plan.connections) runner.join(runner.worker().connect(address, options).get());
  });
}

template <class... Arguments>
void tell(Watchdog& watchdog, const std::function<void(Arguments...)>& call, Arguments... arguments) {
  watchdog.pause();
  if (call) call(arguments...);
  watchdog.feed();
}

/// Nothing if it was interrupted before the timed pass.
std::optional<Result> measure_size(const Context& context, ClientThreads& threads, std::uint64_t size,
                                   const RunObserver& observer) {
  Progress& progress = *observer.progress;
  const MemoryCounters cold = context.memory_counters();
  std::vector<Pass> passes(threads.size());
  progress.is_warming_up = true;
  threads.each([&](Runner& runner, std::size_t index) {
    // An earlier size's registration would hide this one's.
    for (Session& session : runner.sessions()) context.invalidate(session.source().bytes());
    passes[index] = warm_up(runner, size, progress);
  });
  if (progress.should_stop()) return std::nullopt;
  tell(*threads.first().thread_state().watchdog, observer.before_timing);
  threads.each([&](Runner& runner, std::size_t) { begin_pass(runner, size); });

  const MemoryCounters warm = context.memory_counters();
  const StagingMeter staging(context, threads.first().plan(), Role::client);
  progress.posted = 0;
  progress.is_warming_up = false;
  std::vector<ThreadResult> shares(threads.size());
  threads.each([&](Runner& runner, std::size_t index) { shares[index] = run_pass(runner, passes[index]); });
  Result result = sum_up(threads.first().plan(), size, shares);
  result.gpu_path.client = staging.path(size);
  const MemoryCounters end = context.memory_counters();
  if (threads.first().benchmark().streams)
    result.cache = {.hits = end.hits - warm.hits, .misses = end.misses - cold.misses};
  return result;
}

/// Ends the server's passes, and returns both sides' figures.
RailTotals finish_passes(ClientThreads& threads) {
  std::mutex mutex;
  RailTotals all;
  bool has_several = false;
  threads.each([&](Runner& runner, std::size_t) {
    runner.lead().signal(Kind::finish);
    const ServerRails server = runner.lead().expect_text(Kind::rails, decode<ServerRails>);
    RailTotals both = runner.rails();
    add_peers_rails(both, server.rails);
    const std::lock_guard lock(mutex);
    add_rails(all, both);
    has_several |= runner.has_several_rails();
  });
  return has_several ? all : RailTotals();
}

}  // namespace

Report run_client(const Benchmark& benchmark, const Plan& plan, const Setup& setup, Watchdog& watchdog,
                  const RunObserver& observer) {
  Progress own_progress;
  const RunObserver whole{observer.on_progress, observer.before_timing,
                          observer.progress ? observer.progress : &own_progress};
  setup.pin(0);
  const Context context(setup.settings);
  const Memory preference = prefer_gpu(context, plan, Role::client, setup.gpu);
  ClientThreads threads(context, benchmark, plan, setup, watchdog, *whole.progress);
  const std::string address = join_address(setup.host, setup.port);
  watchdog.begin("connecting to " + address);
  connect_all(threads, plan, setup, address);
  watchdog.begin("running against " + address);
  watchdog.allow(plan.longest_silence(Role::client));
  threads.each([&](Runner& runner, std::size_t) { runner.set_up(setup.gpu); });

  Report report = threads.first().describe();
  tell<const Report&>(watchdog, whole.on_progress, report);
  for (const std::uint64_t size : plan.sizes) {
    const std::optional<Result> result = is_interrupted() ? std::nullopt : measure_size(context, threads, size, whole);
    report.interrupted = is_interrupted();
    if (!result) break;
    report.results.push_back(*result);
    report.details = threads.first().describe().details;  // lanes open at the first large transfer
    tell<const Report&>(watchdog, whole.on_progress, report);
  }

  report.rails = finish_passes(threads);
  report.details = threads.first().describe().details;
  const std::string text = encode(report);
  threads.each([&](Runner& runner, std::size_t index) {
    if (index == 0) runner.lead().send_text(Kind::report, text);
    runner.shut_down();
  });
  return report;
}

}  // namespace heddle::app
