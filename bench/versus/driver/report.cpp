#include "driver/report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.hpp"

namespace heddle::versus {

namespace {

class Writer {
 public:
  Writer(const Row& row, const Options& options) : row_(row), options_(options) {}

  [[nodiscard]] std::string details(const Results& results) const {
    std::string text = heading();
    for (const auto& [size, heat] : results.heats) {
      text += each_distance(heat, size);
      if (row_.has_one_size() || heat.rivals.empty() || options_.verbose) text += each_peer(heat, size);
      if (row_.has_one_size() && options_.verbose) text += each_round(heat, size);
    }
    for (const auto& [size, names] : results.thresholds) {
      const Comparison step = *compare(results.heats.at(size + 1).ours, results.heats.at(size).ours);
      text += fmt::format("  From {} to {} B ({}): {} to {}, {}\n", size, size + 1, names, figure(step.theirs, size),
                          figure(step.ours, size + 1), ratio(step));
    }
    return text;
  }

  [[nodiscard]] std::string summary(const Results& results) const {
    std::vector<std::pair<double, std::size_t>> ratios;
    for (const auto& [size, heat] : results.heats) {
      const std::optional<Comparison> best = compare_with_best(heat.ours, heat.rivals);
      if (!best) return "no rival was run";
      if (results.heats.size() == 1) {
        return fmt::format("{} against {} of {}: {}", figure(best->ours, size), figure(best->theirs, size), best->rival,
                           ratio(*best));
      }
      ratios.emplace_back(quoted(*best).median, size);
    }
    const auto [least, most] = std::ranges::minmax(ratios);
    return fmt::format("{} sizes: ratios from {:.2f} at {} to {:.2f} at {}", ratios.size(), least.first,
                       app::size_text(least.second), most.first, app::size_text(most.second));
  }

 private:
  static constexpr std::string_view columns = "  {:<10}{:<8}{:>12}{:>12}  {:<22}{:>6}{:>8}  {}\n";

  [[nodiscard]] std::string_view measure_name() const {
    if (row_.pattern == Pattern::request) return row_.measure == Measure::latency ? "round trip" : "request rate";
    return row_.measure == Measure::latency ? "latency" : row_.measure == Measure::rate ? "message rate" : "bandwidth";
  }

  [[nodiscard]] Spread quoted(const Comparison& comparison) const {
    return row_.measure == Measure::latency ? comparison.ratio : inverse(comparison.ratio);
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
    const Spread spread = quoted(comparison);
    return fmt::format("{:.2f} ({:.2f} to {:.2f})", spread.median, spread.low, spread.high);
  }

  [[nodiscard]] std::string heading() const {
    return fmt::format("\n{}: {} on {}\n", row_.name, measure_name(), row_.provider()) +
           fmt::format(columns, "Size", "CPUs", "Heddle", "Peer", "Ratio (quartiles)", "Pairs", "Line", "Which peer");
  }

  [[nodiscard]] std::string line(std::size_t size, std::string_view label, const Comparison& comparison) const {
    return fmt::format(columns, app::size_text(size), label, figure(comparison.ours, size),
                       figure(comparison.theirs, size), ratio(comparison), comparison.pairs,
                       fmt::format("{:.0f} ns", comparison.line * 1e9), comparison.rival);
  }

  /// One line if the CPUs kept their distance. Otherwise one for all the rounds, and one for each distance.
  [[nodiscard]] std::string each_distance(const Heat& heat, std::size_t size) const {
    const std::optional<Comparison> best = compare_with_best(heat.ours, heat.rivals);
    if (!best) return {};
    std::string text = line(size, "any", *best);
    for (const auto& [distance, label] : {std::pair{Distance::near, "near"}, {Distance::far, "far"}}) {
      const std::optional<Comparison> found = compare_with_best(heat.ours, heat.rivals, distance, options_.far);
      if (found && found->pairs == best->pairs) return line(size, label, *found);
      if (found) text += line(size, label, *found);
    }
    return text;
  }

  [[nodiscard]] std::string each_peer(const Heat& heat, std::size_t size) const {
    if (heat.rivals.empty() && heat.references.empty()) {
      const Comparison alone = *compare(heat.ours, heat.ours);
      return fmt::format("  {:<18}{:>12}\n", app::size_text(size), figure(alone.ours, size));
    }
    std::string text;
    for (const Series& rival : heat.rivals) text += line(size, "(rival)", *compare(heat.ours, rival));
    for (const Series& other : heat.references) text += line(size, "(beside)", *compare(heat.ours, other));
    return text;
  }

  [[nodiscard]] std::string each_round(const Heat& heat, std::size_t size) const {
    std::string text;
    const auto add = [&](const Series& series) {
      text += fmt::format("  {}, with the line before and after:\n", series.name);
      for (const Timing& timing : series.rounds) {
        text += fmt::format("  {:>22}{:>6.0f}{:>6.0f}\n", figure(timing.seconds, size), timing.line_before * 1e9,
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
  return {writer.details(results), fmt::format("{:<20} {}", row.name, writer.summary(results))};
}

}  // namespace heddle::versus
