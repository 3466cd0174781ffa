#include "ranks/ranks.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "common/text.hpp"
#include "measure/client.hpp"
#include "measure/server.hpp"
#include "process/cpus.hpp"
#include "ranks/collective.hpp"
#include "side/json.hpp"

namespace heddle::app {

namespace {

Watchdog::StallHandler stall_handler_of(const World& world) {
  return [&world](const Status& stall) {
    note(fmt::format("rank {} ({}): {}", world.rank(), host_name(), stall.message()));
    world.abort(exit_failed_run);
  };
}

/// All ranks meet once for each size, so that their timed passes overlap: those too that have failed, or only serve.
Answer take_step(const World& world, const Benchmark& benchmark, const Plan& plan, Setup setup,
                 const RankAddress* server) {
  Answer answer;
  std::size_t meetings = 0;
  const auto barrier = [&] {
    world.barrier();
    ++meetings;
  };
  if (server) {
    answer.status = status_of([&] {
      const Address address = parse_address(server->address);
      setup.host = address.host;
      setup.port = address.port.value();
      Watchdog watchdog(setup.timeout, stall_handler_of(world));
      answer.report = run_client(benchmark, plan, setup, watchdog, {.before_timing = barrier});
    });
  }
  while (meetings < plan.sizes.size()) barrier();
  return answer;
}

void gather_step(World& world, const Answer& own, unsigned step, const std::vector<RankAddress>& addresses,
                 PatternOutcome& outcome) {
  const std::vector<std::string> texts = world.allgather(encode(own));
  for (unsigned rank = 0; rank < world.size() && world.rank() == 0; ++rank) {
    const std::optional<unsigned> server = server_of(outcome.pattern, world.size(), step, rank);
    if (!server) continue;
    Answer answer = decode<Answer>(texts[rank]).value_or(Answer{.status = {Code::protocol_error, "it made no sense"}});
    outcome.pairs.push_back({{rank, addresses[rank].host},
                             {*server, addresses[*server].host},
                             std::move(answer.report),
                             answer.status.ok() ? "" : answer.status.message()});
  }
}

int print_outcome(const PatternOutcome& outcome, Style style) {
  emit(render(outcome, style));
  int exit_status = exit_success;
  for (const Pair& pair : outcome.pairs) {
    if (pair.report) continue;
    note(fmt::format("{} failed: {}", label_of(pair), pair.failure));
    exit_status = exit_failed_run;
  }
  return exit_status;
}

}  // namespace

int run_pattern(const Benchmark& benchmark, Pattern pattern, const RunOptions& options) {
  World world;
  return run_collectively(world, options.json, [&] {
    Setup setup;
    Plan plan;
    agree_on(world, [&] {
      setup = options.setup(true);
      plan = options.plan(benchmark, {benchmark.default_size});
      if (const auto refusal = reason_to_refuse(pattern, world.size())) throw_usage(*refusal);
      return fmt::format("{} --pattern {} -s {}", benchmark.name, name_of(pattern), fmt::join(plan.sizes, ","));
    });
    choose_address(world, options, setup);
    const unsigned served = pattern == Pattern::incast ? world.size() - 1 : 1;
    const bool serves = is_server(pattern, world.size(), world.rank());
    const std::size_t own_threads = server_of(pattern, world.size(), 0, world.rank()) ? plan.threads : 0;
    if (own_threads + (serves ? served * plan.threads : 0) > allowed_cpus().size()) stop_spinning(setup.settings);
    const ServerOptions service{.benchmarks = {&benchmark},
                                .policy = {.on_stall = stall_handler_of(world), .is_paced = true},
                                .takes_many = true,
                                .first_cpu_turn = own_threads};
    std::optional<Server> server;
    const std::vector<RankAddress> addresses =
        gather_addresses(world, [&] { return serves ? server.emplace(service, setup).listener().address() : ""; });
    std::optional<ServingThread> serving;
    // Its clients report their own failures.
    if (server) serving.emplace([&] { server->serve([](const ServedRun&) {}); }, [&] { server->stop(); });

    PatternOutcome outcome{pattern, world.size()};
    for (unsigned step = 0; step < steps_of(pattern, world.size()); ++step) {
      const std::optional<unsigned> target = server_of(pattern, world.size(), step, world.rank());
      const Answer answer = take_step(world, benchmark, plan, setup, target ? &addresses[*target] : nullptr);
      gather_step(world, answer, step, addresses, outcome);
    }
    return world.rank() == 0 ? print_outcome(outcome, options.style()) : exit_success;
  });
}

}  // namespace heddle::app
