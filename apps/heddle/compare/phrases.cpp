#include "compare/phrases.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/text.hpp"
#include "output/words.hpp"

namespace heddle::app {

namespace {

std::string rounds_sentence(const Comparison& comparison) {
  if (comparison.interrupted)
    return "INTERRUPTED: these are the results so far, from fewer rounds than were asked for.";
  if (comparison.rounds == 1) return "There was one round, so the spread is unknown.";
  return fmt::format("Each figure is the median of {} rounds, in which the providers took turns.", comparison.rounds);
}

std::string regression_line(const Regression& it) {
  const std::string figures = it.metric == Metric::latency
                                  ? fmt::format("{:.3f} to {:.3f} us", microseconds(it.before), microseconds(it.now))
                                  : fmt::format("{:.1f} to {:.1f} messages/s", it.before, it.now);
  return fmt::format("regression: {} {} at {} is {:.1f}% worse, from {}", it.contender.label(), name_of(it.metric),
                     size_text(it.bytes), it.percent, figures);
}

}  // namespace

double in_shown_unit(const Result& result, Metric metric, const Comparison& comparison) {
  if (metric == Metric::latency) return microseconds(figure_of(result, metric));
  return comparison.in_gigabits ? result.bytes_per_second() * 8 / 1e9 : megabytes(result.bytes_per_second());
}

std::string_view bandwidth_unit(const Comparison& comparison) { return rate_unit(comparison.in_gigabits); }

std::string subject_of(const Comparison& comparison) {
  const Report& run = comparison.entrants.front().first();
  std::string text = fmt::format("{} from {} to {}", run.atomic ? name_of(*run.atomic) : name_of(run.op),
                                 run.client_host, run.server_host);
  if (run.threads > 1) text += fmt::format(", {} threads", run.threads);
  return run.events ? text + ", sleeping on events" : text;
}

std::vector<std::string> method_of(const Comparison& comparison) {
  const auto streamed = std::ranges::find_if(comparison.entrants, [](auto& it) { return !it.bandwidth.empty(); });
  std::string options_text;
  if (streamed != comparison.entrants.end()) {
    const Report& stream = streamed->bandwidth.front();
    options_text = fmt::format(" at depth {}, buffers {}", stream.depth, name_of(stream.buffers));
    if (stream.working_set != 0) options_text += ", working set " + size_text(stream.working_set);
    if (stream.connections > 1) options_text += fmt::format(", {} connections a thread", stream.connections);
    if (stream.bidirectional) options_text += ", both directions added up";
  }
  std::vector<std::string> sentences{
      fmt::format("Latency is {}; rates are from bw{}; {}.", latency_meaning(comparison.entrants.front().first().op),
                  options_text, comparison.in_gigabits ? "1 Gbit is 10^9 bits" : "1 MB is 10^6 bytes"),
      rounds_sentence(comparison)};
  if (std::string gpus = gpus_sentence(comparison.entrants.front().first()); !gpus.empty())
    sentences.push_back(std::move(gpus));
  return sentences;
}

std::string caveat_of(const Winner& winner) {
  if (winner.rivals == 0) return "no rival";
  if (!winner.has_spread) return "one round only";
  std::string text;
  for (const Entrant* rival : winner.overlaps) text += (text.empty() ? "overlaps " : ", ") + rival->contender.label();
  return text;
}

std::vector<std::string> findings_of(const BaselineCheck& baseline_check) {
  std::vector<std::string> lines = baseline_check.notes;
  for (const Exclusion& it : baseline_check.missing) {
    lines.push_back(
        fmt::format("missing: the baseline has {}, and this run lacks it: {}", it.contender.label(), it.reason));
  }
  for (const Regression& regression : baseline_check.regressions) lines.push_back(regression_line(regression));
  lines.push_back(fmt::format("{} the baseline: {} of {} figures are more than {}% worse{}",
                              baseline_check.passed() ? "passed against" : "FAILED against",
                              baseline_check.regressions.size(), baseline_check.compared, baseline_check.tolerance,
                              baseline_check.missing.empty() ? "" : ", and not every provider ran"));
  return lines;
}

}  // namespace heddle::app
