#include "compare/baseline.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "common/text.hpp"
#include "compare/standings.hpp"
#include "compare/survey.hpp"

namespace heddle::app {

namespace {

/// Keeps the first of each, in order.
template <class Item, class Key = std::identity>
void drop_repeats(std::vector<Item>& items, Key key = {}) {
  std::set<std::string> seen;
  std::vector<Item> firsts;
  for (Item& item : items) {
    if (seen.insert(key(item)).second) firsts.push_back(std::move(item));
  }
  items = std::move(firsts);
}

bool is_left_out(const Contender& contender, const Settings& settings) {
  const std::string& path = settings.get("verbs.path");
  if (!contender.path.empty() && path != "auto" && path != contender.path) return true;
  return std::ranges::none_of(split(settings.get("provider"), ','), [&](const std::string& name) {
    return name == "auto" || name == contender.provider || contender.provider.starts_with(name + ":");
  });
}

/// Takes out the figures that the contest does not set out to measure, and adds why to `differences`.
void keep_comparable(SavedRun& saved, const Contest& contest, std::vector<std::string>& differences) {
  const Plan& plan = saved.metric == Metric::latency ? contest.latency : contest.bandwidth;
  const std::vector<SavedFigure> figures = std::exchange(saved.figures, {});
  if (is_left_out(saved.contender, contest.setup.settings)) {
    differences.push_back(
        fmt::format("the baseline has {}, which this run's settings leave out", saved.contender.label()));
  } else if (const std::string manner = planned_manner(plan); saved.manner != manner) {
    differences.push_back(fmt::format("the baseline has \"{}\", and this run \"{}\"", saved.manner, manner));
  } else {
    for (const SavedFigure& it : figures) {
      if (std::ranges::count(plan.sizes, it.bytes) != 0) {
        saved.figures.push_back(it);
      } else {
        differences.push_back(fmt::format("the baseline has the size {}, and this run does not", size_text(it.bytes)));
      }
    }
  }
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

void weigh_figures(const SavedRun& saved, const Entrant& entrant, Judgement& judgement) {
  const std::vector<Result>& results = entrant.first().results;
  for (const auto& [bytes, before] : saved.figures) {
    const std::size_t index = std::ranges::find(results, bytes, &Result::bytes) - results.begin();
    const double now = figure_of(*spread_of(entrant, saved.metric, index).value().median, saved.metric);
    const double percent = 100 * (saved.metric == Metric::latency ? now - before : before - now) / before;
    ++judgement.compared;
    if (percent > judgement.tolerance) {
      judgement.regressions.push_back({saved.contender, saved.metric, bytes, before, now, percent});
    }
  }
}

void weigh(const SavedRun& saved, const Comparison& comparison, Judgement& judgement) {
  const std::string label = saved.contender.label();
  std::vector<std::string>& notes = judgement.notes;
  const auto entrant = std::ranges::find(comparison.entrants, saved.contender, &Entrant::contender);
  const bool has_run = entrant != comparison.entrants.end() && !entrant->rounds(saved.metric).empty();
  if (!has_run || (entrant->first().emulated && !saved.emulated)) {
    const std::string reason = has_run ? "its device is now emulated" : reason_for_absence(saved.contender, comparison);
    if (reason.starts_with(only_when_named)) {
      notes.push_back(fmt::format("not compared: the baseline has {}, which {}", label, reason));
    } else {
      judgement.missing.push_back({saved.contender, reason});
    }
    return;
  }
  if (saved.emulated) return notes.push_back("not compared: the baseline's " + label + " is emulated");

  const Report& run = entrant->first();
  if (const std::string hosts = run.client_host + " to " + run.server_host; hosts != saved.hosts) {
    notes.push_back(fmt::format("the baseline ran from {}, and this from {}", saved.hosts, hosts));
  }
  if (run.device != saved.device) {
    notes.push_back(fmt::format("the baseline ran {} on {}, and this on {}", label, saved.device, run.device));
  }
  weigh_figures(saved, *entrant, judgement);
}

}  // namespace

Baseline::Baseline(const std::string& file, const Contest& contest) : runs_(read_saved(file)) {
  std::vector<std::string> differences;
  for (SavedRun& saved : runs_) keep_comparable(saved, contest, differences);
  std::erase_if(runs_, [](const SavedRun& saved) { return saved.figures.empty(); });
  drop_repeats(differences);
  if (std::ranges::all_of(runs_, &SavedRun::emulated)) {
    std::string causes = runs_.empty() ? "" : "\n  the timings of emulated devices are not compared";
    for (const std::string& difference : differences) causes += "\n  " + difference;
    throw_usage(fmt::format("the baseline {} has nothing to compare with this run:{}", file, causes));
  }
  for (const std::string& difference : differences) notes_.push_back("not compared: " + difference);
}

Judgement Baseline::judge(const Comparison& comparison, double tolerance) const {
  Judgement judgement{.tolerance = tolerance, .notes = notes_};
  for (const SavedRun& saved : runs_) weigh(saved, comparison, judgement);
  for (const Entrant& entrant : comparison.entrants) {
    if (std::ranges::count(runs_, entrant.contender, &SavedRun::contender) != 0) continue;
    judgement.notes.push_back("not compared: the baseline has nothing like this run's " + entrant.contender.label());
  }
  drop_repeats(judgement.notes);
  drop_repeats(judgement.missing, [](const Absence& it) { return it.contender.label(); });
  return judgement;
}

}  // namespace heddle::app
