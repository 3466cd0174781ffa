#include "measure/client.hpp"

#include <random>
#include <span>

#include "common/text.hpp"
#include "measure/crew.hpp"
#include "measure/json.hpp"
#include "measure/passes.hpp"

namespace heddle::app {

namespace {

void connect_all(Crew& crew, const Plan& plan, const Setup& setup, const std::string& address) {
  std::random_device random;
  const std::uint64_t run = std::uniform_int_distribution<std::uint64_t>()(random);
  crew.each([&](Lane& lane, std::size_t thread) {
    const ConnectOptions options{.greeting = encode(Greeting{plan, run, thread}), .from = setup.bind};
    while (lane.sessions().size() < plan.connections) lane.join(lane.worker().connect(address, options).get());
  });
}

template <class... Arguments>
void tell(Watchdog& watchdog, const std::function<void(Arguments...)>& call, Arguments... arguments) {
  watchdog.pause();
  if (call) call(arguments...);
  watchdog.feed();
}

/// Nothing if it was interrupted before the timed pass.
std::optional<Result> measure_size(const Context& context, Crew& crew, std::uint64_t size, const Audience& audience) {
  Gauge& gauge = *audience.gauge;
  const MemoryCounters cold = context.memory_counters();
  std::vector<Pass> passes(crew.size());
  gauge.is_warming_up = true;
  crew.each([&](Lane& lane, std::size_t index) {
    // An earlier size's registration would hide this one's.
    for (Session& session : lane.sessions()) context.invalidate(session.source().bytes());
    passes[index] = warm_up(lane, size, gauge);
  });
  if (gauge.says_stop()) return std::nullopt;
  tell(*crew.first().desk().watchdog, audience.before_timing);
  crew.each([&](Lane& lane, std::size_t) { begin_pass(lane, size); });

  const MemoryCounters warm = context.memory_counters();
  gauge.posted = 0;
  gauge.is_warming_up = false;
  std::vector<Share> shares(crew.size());
  crew.each([&](Lane& lane, std::size_t index) { shares[index] = run_pass(lane, passes[index]); });
  Result result = sum_up(crew.first().plan(), size, shares);
  const MemoryCounters end = context.memory_counters();
  if (crew.first().benchmark().streams)
    result.cache = {.hits = end.hits - warm.hits, .misses = end.misses - cold.misses};
  return result;
}

}  // namespace

Report run_client(const Benchmark& benchmark, const Plan& plan, const Setup& setup, Watchdog& watchdog,
                  const Audience& audience) {
  Gauge own_gauge;
  const Audience whole{audience.on_progress, audience.before_timing, audience.gauge ? audience.gauge : &own_gauge};
  setup.pin(0);
  const Context context(setup.settings);
  Crew crew(context, benchmark, plan, setup, watchdog, *whole.gauge);
  const std::string address = join_address(setup.host, setup.port);
  watchdog.begin("connecting to " + address);
  connect_all(crew, plan, setup, address);
  watchdog.begin("running against " + address);
  if (plan.bidirectional) watchdog.allow(plan.longest_silence());
  crew.each([](Lane& lane, std::size_t) { lane.set_up(); });

  Report report = crew.first().describe();
  tell<const Report&>(watchdog, whole.on_progress, report);
  for (const std::uint64_t size : plan.sizes) {
    const std::optional<Result> result = is_interrupted() ? std::nullopt : measure_size(context, crew, size, whole);
    report.interrupted = is_interrupted();
    if (!result) break;
    report.results.push_back(*result);
    tell<const Report&>(watchdog, whole.on_progress, report);
  }

  const std::string text = encode(report);
  crew.each([&](Lane& lane, std::size_t index) {
    Session& lead = lane.lead();
    lead.signal(Kind::finish);
    if (index == 0) lead.await(lead.send(Peer::tag_of(Kind::report), std::as_bytes(std::span(text))));
    lane.wind_up();
  });
  return report;
}

}  // namespace heddle::app
