#include "compare/baseline.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "common/text.hpp"
#include "compare/ranking.hpp"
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

/// Takes out the figures that this comparison will not measure, and adds why to `differences`.
void keep_comparable(SavedRun& saved, const ComparePlan& compare_plan, std::vector<std::string>& differences) {
  const Plan& plan = saved.metric == Metric::latency ? compare_plan.latency : compare_plan.bandwidth;
  const std::vector<SavedFigure> figures = std::exchange(saved.figures, {});
  if (is_left_out(saved.contender, compare_plan.setup.settings)) {
    differences.push_back(
        fmt::format("the baseline has {}, which this run's settings leave out", saved.contender.label()));
  } else if (const std::string options_text = planned_options_text(plan); saved.options_text != options_text) {
    differences.push_back(
        fmt::format("the baseline has \"{}\", and this run \"{}\"", saved.options_text, options_text));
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
  for (const auto* exclusions : {&comparison.failed, &comparison.skipped}) {
    for (const Exclusion& exclusion : *exclusions) {
      const Contender& other = exclusion.contender;
      if (other == contender || other == Contender{contender.provider}) return exclusion.reason;
    }
  }
  return "it is not among this host's providers";
}

void compare_figures(const SavedRun& saved, const Entrant& entrant, BaselineCheck& baseline_check) {
  const std::vector<Result>& results = entrant.first().results;
  for (const auto& [bytes, before] : saved.figures) {
    const std::size_t index = std::ranges::find(results, bytes, &Result::bytes) - results.begin();
    const double now = figure_of(*spread_of(entrant, saved.metric, index).value().median, saved.metric);
    const double percent = 100 * (saved.metric == Metric::latency ? now - before : before - now) / before;
    ++baseline_check.compared;
    if (percent > baseline_check.tolerance) {
      baseline_check.regressions.push_back({saved.contender, saved.metric, bytes, before, now, percent});
    }
  }
}

void compare_run(const SavedRun& saved, const Comparison& comparison, BaselineCheck& baseline_check) {
  const std::string label = saved.contender.label();
  std::vector<std::string>& notes = baseline_check.notes;
  const auto entrant = std::ranges::find(comparison.entrants, saved.contender, &Entrant::contender);
  const bool has_run = entrant != comparison.entrants.end() && !entrant->rounds(saved.metric).empty();
  if (!has_run || (entrant->first().emulated && !saved.emulated)) {
    const std::string reason = has_run ? "its device is now emulated" : reason_for_absence(saved.contender, comparison);
    if (reason.starts_with(only_when_named)) {
      notes.push_back(fmt::format("not compared: the baseline has {}, which {}", label, reason));
    } else {
      baseline_check.missing.push_back({saved.contender, reason});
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
  if (const std::string rails = entrant->rounds(saved.metric).front().rail_count(); rails != saved.rails) {
    notes.push_back(fmt::format("the baseline measured the {} of {} with a rail count of {:.8}, and this with {}",
                                name_of(saved.metric), label, saved.rails, rails));
  }
  if (run.encrypted != saved.encrypted) {
    notes.push_back(fmt::format("only {} ran {} encrypted", run.encrypted ? "this" : "the baseline", label));
  }
  compare_figures(saved, *entrant, baseline_check);
}

}  // namespace

Baseline::Baseline(const std::string& file, const ComparePlan& compare_plan) : runs_(read_saved(file)) {
  std::vector<std::string> differences;
  for (SavedRun& saved : runs_) keep_comparable(saved, compare_plan, differences);
  std::erase_if(runs_, [](const SavedRun& saved) { return saved.figures.empty(); });
  drop_repeats(differences);
  if (std::ranges::all_of(runs_, &SavedRun::emulated)) {
    std::string causes = runs_.empty() ? "" : "\n  the timings of emulated devices are not compared";
    for (const std::string& difference : differences) causes += "\n  " + difference;
    throw_usage(fmt::format("the baseline {} has nothing to compare with this run:{}", file, causes));
  }
  for (const std::string& difference : differences) notes_.push_back("not compared: " + difference);
}

BaselineCheck Baseline::judge(const Comparison& comparison, double tolerance) const {
  BaselineCheck baseline_check{.tolerance = tolerance, .notes = notes_};
  for (const SavedRun& saved : runs_) compare_run(saved, comparison, baseline_check);
  for (const Entrant& entrant : comparison.entrants) {
    if (std::ranges::count(runs_, entrant.contender, &SavedRun::contender) != 0) continue;
    baseline_check.notes.push_back("not compared: the baseline has nothing like this run's " +
                                   entrant.contender.label());
  }
  drop_repeats(baseline_check.notes);
  drop_repeats(baseline_check.missing, [](const Exclusion& it) { return it.contender.label(); });
  return baseline_check;
}

}  // namespace heddle::app
