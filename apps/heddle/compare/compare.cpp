#include "compare/compare.hpp"

#include <fmt/core.h>

#include <array>
#include <memory>
#include <variant>

#include "bw/bw.hpp"
#include "cli/run_options.hpp"
#include "common/text.hpp"
#include "compare/json.hpp"
#include "compare/remote.hpp"
#include "compare/survey.hpp"
#include "compare/table.hpp"
#include "pingpong/pingpong.hpp"
#include "side/side.hpp"

namespace heddle::app {

namespace {

struct CompareOptions {
  RunOptions run;
};

/// A report, or why the server skips the contender. A failure is thrown.
using Outcome = std::variant<Report, std::string>;

Report run_client_side(const Plan& plan, const Setup& setup, int cpu) {
  return Side({.task = Task::dial, .setup = setup, .plan = plan, .cpu = cpu}).finish().report.value();
}

Outcome run_here(const Plan& plan, Setup setup, CpuPair cpus) {
  Side server({.task = Task::serve, .setup = setup, .plan = plan, .cpu = cpus.server});
  setup.host = setup.bind;
  setup.port = server.next().port;
  return server.serve_while([&] { return run_client_side(plan, setup, cpus.client); });
}

Outcome run_against_server(const Contender& contender, const Plan& plan, Setup setup) {
  const RemoteSide server = request_side({contender, plan.test}, setup);
  if (const Status& status = server.answer.status; !status.ok()) {
    std::string reason = fmt::format("on the server: {}", status.message());
    if (status.code() == Code::provider_unavailable) return reason;
    throw Error(status.code(), reason);
  }
  setup.port = server.answer.port;
  return run_client_side(plan, setup, any_cpu);
}

/// Stops at the contender's first failure, so that one which hangs costs a single timeout.
void try_contender(const Contender& contender, std::span<const Plan> plans, const Setup& common, CpuPair cpus,
                   Comparison& comparison) {
  const Setup setup = setup_for(contender, common);
  for (const Plan& plan : plans) {
    note(fmt::format("running {} on {}", plan.test, contender.label()));
    try {
      Outcome outcome = setup.host.empty() ? run_here(plan, setup, cpus) : run_against_server(contender, plan, setup);
      if (const auto* reason = std::get_if<std::string>(&outcome)) {
        comparison.skipped.push_back({contender, *reason});
        return;
      }
      comparison.runs.push_back(std::get<Report>(std::move(outcome)));
    } catch (const Error& error) {
      comparison.failed.push_back({contender, fmt::format("{}: {}", plan.test, error.what())});
      return;
    }
  }
}

int compare(RunOptions options) {
  options.local = options.local || !options.host;
  Setup setup = options.setup();
  const std::vector<std::uint64_t> sizes{8, 4096, 65536, 1048576};
  const std::array plans{options.plan(pingpong, sizes), options.plan(bw, sizes)};
  const CpuPair cpus = options.local ? place_sides(setup.settings) : CpuPair{};

  const Survey survey = survey_providers(setup);
  Comparison comparison{.skipped = survey.skipped, .failed = survey.failed};
  for (const Contender& contender : survey.usable) try_contender(contender, plans, setup, cpus, comparison);

  emit(options.json ? document(comparison) : table(comparison));
  // The table names the failures, but standard output may be going to a file.
  for (const Absence& failure : comparison.failed) note(failure.contender.label() + " failed: " + failure.reason);
  if (comparison.runs.empty() && comparison.failed.empty()) note("no provider could run");
  return comparison.failed.empty() && !comparison.runs.empty() ? exit_success : exit_failed_run;
}

int run(const CompareOptions& options) {
  if (!options.run.serve) return compare(options.run);
  options.run.note_unused_plan();
  serve_comparisons(options.run.setup());
}

}  // namespace

Command compare_command() {
  const auto options = std::make_shared<CompareOptions>();
  Command command{.name = "compare",
                  .summary = "Run pingpong and bw on every usable provider, side by side",
                  .examples =
                      "  heddle compare                             both sides on this host\n"
                      "  heddle compare -P verbs,ofi:tcp --op put   only these providers, with puts\n"
                      "  heddle compare --serve                     a server, until it is stopped\n"
                      "  heddle compare node1 --json                its client, for a script",
                  .options = options->run.describe(),
                  .run = [options] { return guarded(options->run.json, [&] { return run(*options); }); }};
  return command;
}

}  // namespace heddle::app
