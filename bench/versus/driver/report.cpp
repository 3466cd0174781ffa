#include "driver/report.hpp"

#include <fmt/format.h>

#include "common/text.hpp"

namespace heddle::versus {

namespace {

class Writer {
 public:
  Writer(const Row& row, const Options& options) : row_(row), options_(options) {}

  [[nodiscard]] Report on_row(const Heat& heat) const {
    std::string text = heading(fmt::format("{} of {}", measure_name(), app::size_text(row_.size)), "Rounds");
    const std::optional<Comparison> best = compare_with_best(heat.ours, heat.rivals);
    for (const auto& [distance, label] :
         {std::pair{Distance::any, "all"}, {Distance::near, "near"}, {Distance::far, "far"}}) {
      if (const auto found = compare_with_best(heat.ours, heat.rivals, distance, options_.far)) {
        text += line(label, row_.size, *found, verdict(*found));
      }
    }
    text += each_peer(heat, row_.size);
    if (options_.verbose) text += each_round(heat);
    if (!best) return {text, fmt::format("{:<20} not judged, for want of a rival", row_.name)};
    return {text, fmt::format("{:<20} {} against {} of {}: {}; target {}: {}", row_.name, figure(best->ours, row_.size),
                              figure(best->theirs, row_.size), best->rival, ratio(*best), target(), verdict(*best))};
  }

  [[nodiscard]] Report on_sweep(const Results& results) const {
    std::string text = heading(fmt::format("{} by size", measure_name()), "Size");
    std::string steps;
    Words faults;
    bool judged = true;
    for (const auto& [size, heat] : results.heats) {
      const std::optional<Comparison> best = compare_with_best(heat.ours, heat.rivals);
      judged = judged && best;
      if (best) text += line(app::size_text(size), size, *best, passes(*best) ? "" : "BEHIND");
      if (best && !passes(*best)) faults.push_back("behind at " + app::size_text(size));
      if (!best || options_.verbose) text += each_peer(heat, size);

      const auto threshold = results.thresholds.find(size);
      if (threshold == results.thresholds.end()) continue;
      const Comparison step = *compare(results.heats.at(size + 1).ours, heat.ours);
      steps +=
          fmt::format("  From {} to {} B ({}): {} to {}, {}{}\n", size, size + 1, threshold->second,
                      figure(step.theirs, size), figure(step.ours, size + 1), ratio(step), passes(step) ? "" : "  DIP");
      if (!passes(step)) faults.push_back("dips after " + app::size_text(size));
    }
    std::string outcome = judged ? "holds" : "not judged, for want of a rival";
    if (!faults.empty()) outcome = fmt::format("MISSED, {}", fmt::join(faults, ", "));
    return {text + steps,
            fmt::format("{:<20} {} sizes; target {}: {}", row_.name, results.heats.size(), target(), outcome)};
  }

 private:
  static constexpr std::string_view columns = "  {:<10}{:>12}{:>12}  {:<22}{:>6}{:>8}  {:<7}{}\n";

  [[nodiscard]] std::string_view measure_name() const {
    return row_.measure == Measure::latency ? "latency" : row_.measure == Measure::rate ? "message rate" : "bandwidth";
  }

  [[nodiscard]] std::string target() const {
    return fmt::format("{} {}", row_.pattern() == Pattern::pingpong ? "at most" : "at least", row_.target);
  }

  [[nodiscard]] bool passes(const Comparison& comparison) const {
    return holds(quoted(comparison.ratio, row_.pattern()).median, row_.target, row_.pattern());
  }

  [[nodiscard]] std::string_view verdict(const Comparison& comparison) const {
    return passes(comparison) ? "holds" : "MISSED";
  }

  [[nodiscard]] std::string figure(double seconds, std::size_t size) const {
    if (row_.measure == Measure::rate) return fmt::format("{:.2f} M/s", 1e-6 / seconds);
    if (row_.measure == Measure::bandwidth) {
      const double megabytes = static_cast<double>(size) * 1e-6 / seconds;
      return megabytes < 1000 ? fmt::format("{:.1f} MB/s", megabytes) : fmt::format("{:.2f} GB/s", megabytes / 1e3);
    }
    return seconds < 1e-6 ? fmt::format("{:.0f} ns", seconds * 1e9) : fmt::format("{:.2f} us", seconds * 1e6);
  }

  [[nodiscard]] std::string ratio(const Comparison& comparison) const {
    const Spread spread = quoted(comparison.ratio, row_.pattern());
    return fmt::format("{:.2f} ({:.2f} to {:.2f})", spread.median, spread.low, spread.high);
  }

  [[nodiscard]] std::string heading(std::string_view title, std::string_view first) const {
    return fmt::format("\n{}: {} on {}, target {}\n", row_.name, title, row_.provider(), target()) +
           fmt::format(columns, first, "Heddle", "Peer", "Ratio (quartiles)", "Pairs", "Line", "", "Which peer");
  }

  [[nodiscard]] std::string line(std::string_view label, std::size_t size, const Comparison& comparison,
                                 std::string_view remark) const {
    return fmt::format(columns, label, figure(comparison.ours, size), figure(comparison.theirs, size),
                       ratio(comparison), comparison.pairs, fmt::format("{:.0f} ns", comparison.line * 1e9), remark,
                       comparison.rival);
  }

  [[nodiscard]] std::string each_peer(const Heat& heat, std::size_t size) const {
    if (heat.rivals.empty() && heat.references.empty()) {
      const Comparison alone = *compare(heat.ours, heat.ours);
      return fmt::format("  {:<10}{:>12}\n", app::size_text(size), figure(alone.ours, size));
    }
    std::string text;
    for (const Series& rival : heat.rivals) text += line("  rival", size, *compare(heat.ours, rival), "");
    for (const Series& other : heat.references) text += line("  beside", size, *compare(heat.ours, other), "");
    return text;
  }

  [[nodiscard]] std::string each_round(const Heat& heat) const {
    std::string text;
    const auto add = [&](const Series& series) {
      text += fmt::format("  {}, with the line before and after:\n", series.name);
      for (const Timing& timing : series.rounds) {
        text += fmt::format("  {:>22}{:>6.0f}{:>6.0f}\n", figure(timing.seconds, row_.size), timing.line_before * 1e9,
                            timing.line_after * 1e9);
      }
    };
    add(heat.ours);
    for (const Series& series : heat.rivals) add(series);
    for (const Series& series : heat.references) add(series);
    return text;
  }

  const Row& row_;
  const Options& options_;
};

}  // namespace

Report report_on(const Row& row, const Options& options, const Results& results) {
  const Writer writer(row, options);
  return row.is_sweep() ? writer.on_sweep(results) : writer.on_row(results.heats.at(row.size));
}

}  // namespace heddle::versus
