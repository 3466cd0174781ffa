#include "compare/baseline.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/text.hpp"
#include "compare/standings.hpp"
#include "compare/survey.hpp"

namespace heddle::app {

namespace {

void add_once(std::vector<std::string>& notes, std::string text) {
  if (std::ranges::count(notes, text) == 0) notes.push_back(std::move(text));
}

bool is_left_out(const Contender& contender, const Settings& settings) {
  const std::string& path = settings.get("verbs.path");
  if (!contender.path.empty() && path != "auto" && path != contender.path) return true;
  return std::ranges::none_of(split(settings.get("provider"), ','), [&](const std::string& name) {
    return name == "auto" || name == contender.provider || contender.provider.starts_with(name + ":");
  });
}

/// Why the contest does not set out to measure the same. Empty if it does.
std::string difference_from(const SavedFigure& saved, const Contest& contest) {
  const Plan& plan = saved.metric == Metric::latency ? contest.latency : contest.bandwidth;
  if (is_left_out(saved.contender, contest.setup.settings)) {
    return fmt::format("the baseline has {}, which this run's settings leave out", saved.contender.label());
  }
  if (saved.manner != planned_manner(plan)) {
    return fmt::format("the baseline has \"{}\", and this run \"{}\"", saved.manner, planned_manner(plan));
  }
  if (std::ranges::count(plan.sizes, saved.bytes) == 0) {
    return fmt::format("the baseline has the size {}, and this run does not", size_text(saved.bytes));
  }
  return "";
}

std::string reason_for_absence(const Contender& contender, const Comparison& comparison) {
  for (const auto* absences : {&comparison.failed, &comparison.skipped}) {
    for (const Absence& absence : *absences) {
      const Contender& other = absence.contender;
      if (other == contender || other == Contender{contender.provider}) return absence.reason;
    }
  }
  return "it is not among this host's providers";
}

void weigh(const SavedFigure& saved, const Comparison& comparison, Judgement& judgement) {
  const auto entrant = std::ranges::find(comparison.entrants, saved.contender, &Entrant::contender);
  const bool has_run = entrant != comparison.entrants.end() && !entrant->rounds(saved.metric).empty();
  if (!has_run || (entrant->first().emulated && !saved.emulated)) {
    const std::string reason = has_run ? "its device is now emulated" : reason_for_absence(saved.contender, comparison);
    if (reason.starts_with(only_when_named)) {
      add_once(judgement.notes,
               fmt::format("not compared: the baseline has {}, which {}", saved.contender.label(), reason));
    } else if (std::ranges::count(judgement.missing, saved.contender, &Absence::contender) == 0) {
      judgement.missing.push_back({saved.contender, reason});
    }
    return;
  }
  const std::string label = saved.contender.label();
  if (saved.emulated) return add_once(judgement.notes, "not compared: the baseline's " + label + " is emulated");

  const Report& run = entrant->first();
  if (const std::string hosts = run.client_host + " to " + run.server_host; hosts != saved.hosts) {
    add_once(judgement.notes, fmt::format("the baseline ran from {}, and this from {}", saved.hosts, hosts));
  }
  if (run.device != saved.device) {
    add_once(judgement.notes,
             fmt::format("the baseline ran {} on {}, and this on {}", label, saved.device, run.device));
  }
  const std::size_t index = std::ranges::find(run.results, saved.bytes, &Result::bytes) - run.results.begin();
  const double now = figure_of(*spread_of(*entrant, saved.metric, index).value().median, saved.metric);
  const double percent =
      100 * (saved.metric == Metric::latency ? now - saved.figure : saved.figure - now) / saved.figure;
  ++judgement.compared;
  if (percent > judgement.tolerance) {
    judgement.regressions.push_back({saved.contender, saved.metric, saved.bytes, saved.figure, now, percent});
  }
}

}  // namespace

Baseline::Baseline(const std::string& file, const Contest& contest) {
  std::vector<std::string> differences;
  for (SavedFigure& saved : read_saved(file)) {
    if (std::string difference = difference_from(saved, contest); difference.empty()) {
      figures_.push_back(std::move(saved));
    } else {
      add_once(differences, std::move(difference));
    }
  }
  if (std::ranges::all_of(figures_, &SavedFigure::emulated)) {
    std::string causes = figures_.empty() ? "" : "\n  the timings of emulated devices are not compared";
    for (const std::string& difference : differences) causes += "\n  " + difference;
    throw_usage(fmt::format("the baseline {} has nothing to compare with this run:{}", file, causes));
  }
  for (const std::string& difference : differences) notes_.push_back("not compared: " + difference);
}

Judgement Baseline::judge(const Comparison& comparison, double tolerance) const {
  Judgement judgement{.tolerance = tolerance, .notes = notes_};
  for (const SavedFigure& saved : figures_) weigh(saved, comparison, judgement);
  for (const Entrant& entrant : comparison.entrants) {
    if (std::ranges::count(figures_, entrant.contender, &SavedFigure::contender) != 0) continue;
    judgement.notes.push_back("not compared: the baseline has nothing like this run's " + entrant.contender.label());
  }
  return judgement;
}

}  // namespace heddle::app
