#include "measure/serving.hpp"

#include <algorithm>
#include <span>

#include "measure/json.hpp"

namespace heddle::app {

namespace {

void accept_the_rest(Runner& runner) {
  while (runner.sessions().size() < runner.plan().connections) {
    Operation<Endpoint> next = runner.worker().accept();
    runner.thread_state().waiter.until([&] { return next.ready() || runner.lead().is_gone(); });
    if (!next.ready()) runner.lead().fail_as_gone();
    runner.join(runner.lead().await(std::move(next)));
  }
}

void serve_passes(Runner& runner, bool is_paced, const GpuRuns& gpu_runs) {
  Session& lead = runner.lead();
  const std::vector<std::uint64_t>& sizes = runner.plan().sizes;
  for (;;) {
    if (is_paced) runner.thread_state().watchdog->pause();
    const Received order = lead.await(lead.receive());
    if (Peer::kind_of(order) == Kind::finish) return;
    const std::uint64_t size = Peer::number_of(order);
    if (Peer::kind_of(order) != Kind::begin || std::ranges::find(sizes, size) == sizes.end()) lead.reject(order);
    const std::uint64_t verified_before = runner.verified();
    const StagingMeter staging(runner.context(), runner.plan(), Role::server, &gpu_runs);
    const CpuMeter meter;
    const std::uint64_t iterations = runner.benchmark().serve(runner, size);
    const ServerTotals totals{iterations, runner.verified() - verified_before, meter.percent()};
    const Tag done = Peer::tag_of(Kind::done, static_cast<std::uint64_t>(staging.path(size)));
    lead.await(lead.send(done, std::as_bytes(std::span(&totals, 1))));
    runner.end_pass();
  }
}

/// The client's results, under this side's own heading.
Report receive_report(Runner& runner) {
  Report theirs = runner.lead().expect_text(Kind::report, decode<Report>);
  Report report = runner.describe();
  // The client is closing by now, so only its count is that of the run's end.
  for (Detail& detail : report.details) {
    if (detail.name == "rails") detail.value = theirs.rail_count();
  }
  report.rails = turned_round(std::move(theirs.rails));
  report.add_gpu(Role::client, theirs.gpus.client);
  report.results = std::move(theirs.results);
  report.interrupted = theirs.interrupted;
  return report;
}

}  // namespace

std::optional<Report> serve_thread(Runner& runner, std::uint64_t thread, bool is_paced, int gpu, GpuRuns& gpu_runs) {
  accept_the_rest(runner);
  runner.set_up(gpu);
  std::optional<GpuRuns::Entry> counted;
  if (thread == 0 && runner.plan().uses_gpu(Role::server)) counted.emplace(gpu_runs);
  serve_passes(runner, is_paced, gpu_runs);
  counted.reset();
  runner.lead().send_text(Kind::rails, encode(ServerRails{runner.rails()}));
  std::optional<Report> report;
  if (thread == 0) report = receive_report(runner);
  runner.shut_down();
  return report;
}

}  // namespace heddle::app
