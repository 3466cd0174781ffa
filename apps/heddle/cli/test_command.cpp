#include "cli/test_command.hpp"

#include <fmt/core.h>

#include <memory>

#include "cli/run_options.hpp"
#include "common/text.hpp"
#include "measure/client.hpp"
#include "measure/json.hpp"
#include "measure/server.hpp"
#include "output/table.hpp"
#include "process/cpus.hpp"
#include "side/side.hpp"

namespace heddle::app {

namespace {

Watchdog start_watchdog(const Setup& setup, bool json) {
  return {setup.timeout, [json](const Status& failure) { report_failure(failure, json); }};
}

Report dial(const Benchmark& benchmark, const Plan& plan, const Setup& setup, bool json) {
  const auto print_newest = [](const Report& report) {
    emit(report.results.empty() ? table_heading(report) : table_row(report, report.results.back()));
  };
  Watchdog watchdog = start_watchdog(setup, json);
  return run_client(benchmark, plan, setup, watchdog, json ? ReportHandler{} : print_newest);
}

/// This process is the client. It starts the server before it loads any provider.
Report run_locally(const Benchmark& benchmark, const Plan& plan, Setup setup, bool json) {
  const CpuPair cpus = place_sides(setup.settings);
  Side server({.task = Task::serve, .setup = setup, .plan = plan, .cpu = cpus.server});
  setup.host = setup.bind;
  setup.port = server.next().port;
  pin_to(cpus.client);
  return server.serve_while([&] { return dial(benchmark, plan, setup, json); });
}

Report listen(const Benchmark& benchmark, const Setup& setup, bool json) {
  Watchdog watchdog = start_watchdog(setup, json);
  return run_server(benchmark, setup, watchdog, [&](const Listener& listener) {
    note(fmt::format("{} server listening on {} (limits: size {}, depth {}, memory {})", benchmark.name,
                     listener.address(), size_text(max_size), max_depth, size_text(setup.max_memory)));
    watchdog.pause();
  });
}

int run(const Benchmark& benchmark, const RunOptions& options) {
  if (!benchmark.has_buffers && options.buffers.value_or(Buffers::reuse) != Buffers::reuse) {
    throw_usage(fmt::format("{} always reuses its buffers. Use `heddle bw` for --buffers {}", benchmark.name,
                            name_of(*options.buffers)));
  }
  const Setup setup = options.setup();
  Report report;
  if (options.host || options.local) {
    const Plan plan = options.plan(benchmark, {benchmark.default_size});
    if (!benchmark.has_depth && options.depth.value_or(1) != 1) {
      note(fmt::format("{} makes one transfer at a time, so -t is not used", benchmark.name));
    }
    report =
        options.local ? run_locally(benchmark, plan, setup, options.json) : dial(benchmark, plan, setup, options.json);
  } else {
    // A server does not use its own plan, but nonsense in it is still refused.
    if (options.all_sizes || !options.sizes.empty() || options.iterations != 0) (void)options.plan(benchmark, {0});
    options.note_unused_plan();
    report = listen(benchmark, setup, options.json);
    if (!options.json) emit(table(report));
  }
  if (options.json) emit(document(report));
  return exit_success;
}

}  // namespace

Command test_command(const Benchmark& benchmark, std::string summary, std::string examples) {
  const auto options = std::make_shared<RunOptions>();
  return {.name = std::string(benchmark.name),
          .summary = std::move(summary),
          .examples = std::move(examples),
          .options = options->describe(),
          .run = [&benchmark, options] { return guarded(options->json, [&] { return run(benchmark, *options); }); }};
}

}  // namespace heddle::app
