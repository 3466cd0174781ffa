#include "compare/compare.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <memory>

#include "bw/bw.hpp"
#include "cli/run_options.hpp"
#include "common/output_file.hpp"
#include "common/text.hpp"
#include "compare/baseline.hpp"
#include "compare/csv.hpp"
#include "compare/host.hpp"
#include "compare/json.hpp"
#include "compare/page/page.hpp"
#include "compare/phrases.hpp"
#include "compare/remote.hpp"
#include "compare/survey.hpp"
#include "compare/table.hpp"
#include "pingpong/pingpong.hpp"
#include "process/interrupt.hpp"
#include "ranks/collective.hpp"

namespace heddle::app {

namespace {

constexpr std::uint64_t default_rounds = 3;
constexpr std::uint64_t max_rounds = 1000;
constexpr double default_tolerance = 10;

struct CompareOptions {
  RunOptions run;
  std::optional<std::uint64_t> rounds;
  std::optional<std::string> html;
  std::optional<std::string> baseline;
  std::optional<double> tolerance;
};

double parse_tolerance(std::string_view text) {
  constexpr double most = 1e6;
  if (text.ends_with('%')) text.remove_suffix(1);
  double percent = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), percent);
  const bool in_range = percent >= 0 && percent <= most;  // false for "nan"
  if (problem != std::errc{} || end != text.end() || !in_range) throw_usage("expected a percentage, such as 10 or 2.5");
  return percent;
}

std::vector<Option> describe_own(CompareOptions& options) {
  const auto file = [](std::optional<std::string>& name) {
    return [&name](Text text) {
      if (text.empty()) throw_usage("expected a file");
      name = text;
    };
  };
  return {
      {"--rounds", "N", fmt::format("How often each provider runs, in turns (default {})", default_rounds),
       [&options](Text text) { options.rounds = parse_count(text, 1, max_rounds); }},
      {"--html", "FILE", "Also write a page with curves, which needs no other file", file(options.html)},
      {"--baseline", "FILE", "Fail if worse than these results, which --json has saved", file(options.baseline)},
      {"--tolerance", "PERCENT", fmt::format("How much worse than the baseline passes (default {})", default_tolerance),
       [&options](Text text) { options.tolerance = parse_tolerance(text); }},
  };
}

ComparePlan plan_comparison(RunOptions options, std::uint64_t rounds) {
  options.local = options.local || !options.host;
  // The rounds share the time that one run would take, for as long as that leaves each enough.
  if (options.iterations == 0 && options.seconds == 0)
    options.seconds = std::max(0.25 / static_cast<double>(rounds), 0.05);
  const std::vector<std::uint64_t> sizes{8, 4096, 65536, 1048576};
  ComparePlan compare_plan{.setup = options.setup()};
  compare_plan.latency = options.plan(pingpong, sizes);
  compare_plan.bandwidth = options.plan(bw, sizes);
  if (options.local) compare_plan.server_cpus = compare_plan.setup.share_host(compare_plan.latency.threads).cpus;
  return compare_plan;
}

Comparison run_comparison(const ComparePlan& compare_plan, std::uint64_t rounds) {
  const Survey survey = survey_providers(compare_plan.setup);
  Comparison comparison{.skipped = survey.skipped,
                        .failed = survey.failed,
                        .rounds = rounds,
                        .started = utc_now(),
                        .client = describe_this_host(compare_plan.setup.settings)};
  catch_interrupt();
  run_rounds(compare_plan, survey, comparison);
  return comparison;
}

bool is_whole(const Comparison& comparison) {
  return !comparison.entrants.empty() && comparison.failed.empty() && !comparison.interrupted;
}

/// On standard error, since standard output may be going to a file.
void note_outcome(const Comparison& comparison) {
  for (const Exclusion& failure : comparison.failed) note(failure.contender.label() + " failed: " + failure.reason);
  if (comparison.interrupted) {
    note("interrupted, so these are the results so far");
  } else if (comparison.entrants.empty() && comparison.failed.empty()) {
    note("no provider could run");
  }
  if (!comparison.baseline_check) return;
  for (const std::string& finding : findings_of(*comparison.baseline_check)) note(finding);
}

/// Reports its own failure, because the results are already out and --json may print only one document.
bool save_page(const OutputFile& file, const std::string& name, const Comparison& comparison) try {
  if (comparison.entrants.empty() || (!is_whole(comparison) && file.would_replace())) {
    note(fmt::format("{} is not written, because the run is incomplete", name));
  } else {
    file.write(page(comparison));
  }
  return true;
} catch (const std::exception& error) {
  note(error.what());
  return false;
}

int compare(const CompareOptions& options) {
  if (options.tolerance && !options.baseline) throw_usage("--tolerance needs a --baseline");
  const std::uint64_t rounds = options.rounds.value_or(default_rounds);
  const ComparePlan compare_plan = plan_comparison(options.run, rounds);
  const auto baseline = options.baseline ? std::make_optional<Baseline>(*options.baseline, compare_plan) : std::nullopt;
  const auto file = options.html ? std::make_optional<OutputFile>(*options.html) : std::nullopt;
  if (std::error_code ignored;
      file && baseline && std::filesystem::equivalent(*options.html, *options.baseline, ignored)) {
    throw_usage("--html would overwrite the baseline");
  }

  Comparison comparison = run_comparison(compare_plan, rounds);
  comparison.in_gigabits = options.run.report_gbits;
  if (baseline && !comparison.interrupted) {
    comparison.baseline_check = baseline->judge(comparison, options.tolerance.value_or(default_tolerance));
  }
  // If that fails, the page may be all that is left of the results.
  const Status printed = status_of([&] {
    emit(options.run.json ? document(comparison) : options.run.csv ? comparison_csv(comparison) : table(comparison));
  });
  if (!printed.ok()) note(printed.message());
  note_outcome(comparison);
  const bool is_saved = !file || save_page(*file, *options.html, comparison);
  if (is_interrupted()) end_as_interrupted();
  const bool has_passed = !comparison.baseline_check || comparison.baseline_check->passed();
  return is_whole(comparison) && printed.ok() && is_saved && has_passed ? exit_success : exit_failed_run;
}

/// Rank 0 is the client, and rank 1 its server.
int compare_ranks(CompareOptions options) {
  World world;
  return run_collectively(world, options.run.json, [&] {
    Setup setup;
    agree_on(world, [&] {
      setup = options.run.setup();
      if (world.size() != 2) throw_usage(fmt::format("compare takes 2 ranks, not {}", world.size()));
      return "compare";
    });
    choose_address(world, options.run, setup);
    std::optional<CompareServer> server;
    const std::vector<RankAddress> addresses =
        gather_addresses(world, [&] { return world.rank() == 1 ? server.emplace(setup).address() : ""; });
    if (server) {
      const ServingThread serving([&] { server->serve(true); }, [&] { server->stop(); });
      world.barrier();
      return exit_success;
    }
    options.run.host = parse_address(addresses[1].address);
    if (options.run.bind) options.run.bind->port.reset();
    options.run.port.reset();
    const int exit_status = guarded(options.run.json, [&] { return compare(options); });
    world.barrier();
    return exit_status;
  });
}

int run(const CompareOptions& options) {
  if (!options.run.names_a_role() && is_one_of_many_ranks()) return compare_ranks(options);
  if (!options.run.serve) return compare(options);
  const Setup setup = options.run.setup();
  if (options.rounds || options.run.csv || options.html || options.baseline || options.tolerance) {
    throw_usage("a server has no results. Give --rounds, --csv, --html, --baseline and --tolerance to its client");
  }
  options.run.note_unused_plan();
  serve_comparisons(setup);
  return exit_success;
}

}  // namespace

Command compare_command() {
  const auto options = std::make_shared<CompareOptions>();
  Command command{.name = "compare",
                  .summary = "Run pingpong and bw on every usable provider, and name the best",
                  .examples =
                      "  heddle compare                             both sides on this host\n"
                      "  heddle compare -P verbs,tcp --op put       only these providers, with puts\n"
                      "  heddle compare -a --html report.html       every size, and a page with curves\n"
                      "  heddle compare --serve                     a server, until it is stopped\n"
                      "  heddle compare node1 --json >good.json     its client, saving the results\n"
                      "  heddle compare node1 --baseline good.json  fail if they are now 10% worse\n"
                      "  mpirun -n 2 heddle compare                 two ranks, which find each other",
                  .options = options->run.describe(),
                  .run = [options] { return guarded(options->run.json, [&] { return run(*options); }); }};
  for (Option& option : describe_own(*options)) command.options.push_back(std::move(option));
  return command;
}

}  // namespace heddle::app
