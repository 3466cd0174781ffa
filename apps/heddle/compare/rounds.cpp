#include "compare/rounds.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "common/text.hpp"
#include "compare/ranking.hpp"
#include "compare/remote.hpp"
#include "process/interrupt.hpp"
#include "side/side.hpp"

namespace heddle::app {

namespace {

/// Rewrites one line of a terminal. The cursor goes back to its start, so that a warning takes its place.
void show_turn(std::string_view text) {
  if (isatty(STDERR_FILENO) != 0) write_whole(STDERR_FILENO, fmt::format("\r\033[K{:.72}\r", printable(text)));
}

class RoundRunner {
 public:
  RoundRunner(const ComparePlan& compare_plan, const Survey& survey, Comparison& comparison)
      : compare_plan_(&compare_plan), survey_(&survey), comparison_(&comparison) {
    if (!compare_plan.setup.host.empty()) client_.emplace(compare_plan.setup);
  }

  [[nodiscard]] HostFacts server_facts() const { return client_ ? client_->server_facts() : HostFacts{}; }

  /// A contender is out at its first failure, so that one which hangs costs a single timeout.
  void take_turn(Entrant& entrant, std::string_view place) {
    const auto is_in = [&](const std::vector<Exclusion>& exclusions) {
      return std::ranges::count(exclusions, entrant.contender, &Exclusion::contender) != 0;
    };
    for (const Metric metric : both_metrics) {
      if (is_interrupted() || is_in(comparison_->skipped) || is_in(comparison_->failed)) return;
      const Plan& plan = metric == Metric::latency ? compare_plan_->latency : compare_plan_->bandwidth;
      show_turn(fmt::format("{}: {} on {}", place, plan.test, entrant.contender.label()));
      try {
        const bool is_local = compare_plan_->setup.host.empty();
        std::optional<Report> report = is_local ? run_here(entrant.contender, plan) : run_remotely(entrant, plan);
        if (report) (metric == Metric::latency ? entrant.latency : entrant.bandwidth).push_back(std::move(*report));
      } catch (const Error& error) {
        if (is_interrupted()) return;
        comparison_->failed.push_back({entrant.contender, fmt::format("{}: {}", plan.test, error.what())});
      }
    }
  }

 private:
  Report run_here(const Contender& contender, const Plan& plan) {
    Setup setup = setup_for(contender, compare_plan_->setup);
    Job job{.task = Task::serve, .setup = setup, .plan = plan};
    job.setup.cpus = compare_plan_->server_cpus;
    Side server(job);
    setup.host = setup.bind;
    setup.port = server.next().port;
    return server.serve_while(
        [&] { return Side({.task = Task::dial, .setup = setup, .plan = plan}).finish().report.value(); });
  }

  /// Nothing if the server skips the contender, or is beyond its reach.
  std::optional<Report> run_remotely(const Entrant& entrant, const Plan& plan) {
    try {
      return client_->run(entrant.contender, plan);
    } catch (const NoRemoteSide& refusal) {
      if (refusal.code() != Code::provider_unavailable || !entrant.latency.empty()) throw;
      comparison_->skipped.push_back({entrant.contender, refusal.what()});
      return std::nullopt;
    } catch (const Error& error) {
      const bool is_out_of_reach =
          error.code() == Code::provider_unavailable && survey_->host_only.contains(entrant.contender.provider);
      if (!is_out_of_reach || !entrant.latency.empty()) throw;
    }
    comparison_->skipped.push_back({entrant.contender, "it reaches only this host"});
    return std::nullopt;
  }

  const ComparePlan* compare_plan_;
  const Survey* survey_;
  Comparison* comparison_;
  std::optional<CompareClient> client_;
};

}  // namespace

void run_rounds(const ComparePlan& compare_plan, const Survey& survey, Comparison& comparison) {
  std::vector<Entrant>& entrants = comparison.entrants;
  for (const Contender& contender : survey.usable) entrants.push_back({.contender = contender});
  RoundRunner runner(compare_plan, survey, comparison);
  for (std::size_t round = 0; round < comparison.rounds; ++round) {
    for (std::size_t turn = 0; turn < entrants.size(); ++turn) {
      const std::size_t percent = 100 * (round * entrants.size() + turn) / (comparison.rounds * entrants.size());
      // Each round starts with another contender, so that none always meets a cold host.
      runner.take_turn(entrants[(round + turn) % entrants.size()],
                       fmt::format("{:3}%  round {} of {}", percent, round + 1, comparison.rounds));
    }
  }
  show_turn("");
  comparison.server = runner.server_facts();
  std::erase_if(entrants, [](const Entrant& entrant) { return entrant.latency.empty(); });
  comparison.interrupted = is_interrupted();
}

}  // namespace heddle::app
