#include "cli/test_command.hpp"

#include <fmt/core.h>

#include <memory>

#include "bw/bw.hpp"
#include "cli/progress_display.hpp"
#include "cli/run_options.hpp"
#include "common/text.hpp"
#include "measure/server.hpp"
#include "pingpong/pingpong.hpp"
#include "ranks/ranks.hpp"
#include "side/side.hpp"

namespace heddle::app {

namespace {

struct TestOptions {
  RunOptions run;
  std::optional<Pattern> pattern;
};

Watchdog start_watchdog(const Setup& setup, bool json) {
  return {setup.timeout, [json](const Status& failure) { report_failure(failure, json); }};
}

/// With --local this process is the client. It starts the server before it loads any provider.
void be_client(const Benchmark& benchmark, const RunOptions& options, Setup setup) {
  const Plan plan = options.plan(benchmark, {benchmark.default_size});
  std::optional<Side> server;
  if (options.local) {
    server.emplace(Job{.task = Task::serve, .setup = setup.share_host(plan.threads), .plan = plan});
    setup.host = setup.bind;
    setup.port = server->next().port;
  }
  ProgressDisplay display(options.style(), plan);
  const auto dial = [&] {
    Watchdog watchdog = start_watchdog(setup, options.json);
    return run_client(benchmark, plan, setup, watchdog, display.observer());
  };
  try {
    display.finish(server ? server->serve_while(dial) : dial());
  } catch (...) {
    display.leave();
    throw;
  }
}

void announce(std::string_view test, const Listener& listener, const Setup& setup, std::string_view more = {}) {
  note(fmt::format("{} server listening on {} (limits: size {}, depth {}, memory {}{})", test, listener.address(),
                   size_text(max_size), max_depth, size_text(setup.max_memory), more));
}

void be_server(const Benchmark& benchmark, const RunOptions& options, const Setup& setup) {
  // A server does not use its own plan, but nonsense in it is still refused.
  if (options.all_sizes || !options.sizes.empty() || options.iterations != 0) {
    RunOptions of_client = options;
    of_client.gpu.reset();
    (void)of_client.plan(benchmark, {0});
  }
  options.note_unused_plan();
  Printer printer(options.style());
  if (options.serve) {
    Server server(
        {.benchmarks = {&benchmark, &benchmark == &bw ? &pingpong : &bw}, .takes_many = true, .counts_queues = true},
        setup);
    announce(benchmark.name, server.listener(), setup,
             fmt::format(" and {} connections for all clients", max_connections));
    return server.serve([&](const ServedRun& served) {
      if (!served.failure().ok()) note(fmt::format("{}: {}", served.address(), served.failure().message()));
      if (!served.report()) return;
      // The client has its results too, and the next one needs us.
      const Status printed = status_of([&] { printer.add(*served.report()); });
      if (!printed.ok()) note(printed.message());
    });
  }
  Watchdog watchdog = start_watchdog(setup, options.json);
  const Report report = run_server(benchmark, setup, watchdog, [&](const Listener& listener) {
    announce(benchmark.name, listener, setup);
    watchdog.pause();
  });
  printer.finish(report);
}

void require_fitting(const Benchmark& benchmark, const RunOptions& options) {
  if (benchmark.streams) return;
  const Plan asked{.sizes = {0},
                   .buffers = options.buffers.value_or(Buffers::reuse),
                   .working_set = options.working_set,
                   .connections = options.connections.value_or(1),
                   .bidirectional = options.bidirectional};
  if (const auto refusal = benchmark.reason_to_refuse(asked, Role::client, options.max_memory)) throw_usage(*refusal);
  if (options.depth.value_or(1) != 1) {
    note(fmt::format("{} makes one transfer at a time, so -t is not used", benchmark.name));
  }
}

int run_test(const Benchmark& benchmark, const TestOptions& all) {
  const RunOptions& options = all.run;
  require_fitting(benchmark, options);
  if (all.pattern && options.names_a_role()) {
    throw_usage("with --pattern the ranks find each other, so it takes no host, --local or --serve");
  }
  if (!options.names_a_role() && (all.pattern || is_one_of_many_ranks())) {
    return run_pattern(benchmark, all.pattern.value_or(Pattern::pairs), options);
  }
  const Setup setup = options.setup(true);
  options.host || options.local ? be_client(benchmark, options, setup) : be_server(benchmark, options, setup);
  return exit_success;
}

}  // namespace

Command test_command(const Benchmark& benchmark, std::string summary, std::string examples) {
  const auto options = std::make_shared<TestOptions>();
  Command command{.name = std::string(benchmark.name),
                  .summary = std::move(summary),
                  .examples = std::move(examples),
                  .options = options->run.describe(),
                  .run = [&benchmark, options] {
                    return guarded(options->run.json, [&] { return run_test(benchmark, *options); });
                  }};
  command.options.push_back({"--pattern", "pairs|incast|alltoall",
                             "Under mpirun or srun: who sends to whom (default pairs)",
                             [options](Text text) { options->pattern = parse_pattern(text); }});
  return command;
}

}  // namespace heddle::app
