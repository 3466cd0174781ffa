#include "driver/race.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <sstream>

namespace heddle::versus {

namespace {

constexpr std::size_t sweep_start = 8;
constexpr std::size_t sweep_end = std::size_t{8} << 20;
// Where a process's pages happen to lie can change its speed for as long as it lives.
constexpr std::size_t rounds_a_process = 3;

/// An entrant, with its processes and its timings.
class Runner {
 public:
  explicit Runner(const Entrant& entrant) : entrant_(&entrant) {}

  [[nodiscard]] const std::string& description() const { return description_; }

  void restart() {
    contender_.reset();
    attempt([&] { contender_ = entrant_->start(); });
  }

  void connect() {
    attempt([&] { description_ = contender_->connect(); });
  }

  /// Chooses the count, so that every contender runs for about as long.
  void run(Trial trial, double seconds) {
    if (timings_[trial.size].size() == entrant_->most_rounds) return;
    attempt([&] {
      double& pace = paces_[trial.size];
      const auto run_for = [&](double duration, double least) {
        trial.count =
            static_cast<std::uint64_t>(std::max(duration / pace / (1 + (trial.pattern == Pattern::pingpong)), least));
        trial.seed = ++seed_;
        const Timing timing = contender_->run(trial);
        // A trial that was disturbed must not make the next one short.
        pace = std::min(timing.seconds, 1.5 * pace);
        return timing;
      };
      if (pace == 0) {
        pace = 2e-6 + static_cast<double>(trial.size) * 0.2e-9;
        run_for(seconds / 8, 1);
      }
      timings_[trial.size].push_back(run_for(seconds, trial.pattern == Pattern::stream ? 4 : 2));
    });
  }

  void report(Results& results) const {
    if (failed_) return;
    for (const auto& [size, rounds] : timings_) {
      Heat& heat = results.heats[size];
      const Series series{entrant_->name, rounds};
      if (entrant_->part == Entrant::Part::ours) {
        heat.ours = series;
      } else {
        (entrant_->part == Entrant::Part::rival ? heat.rivals : heat.references).push_back(series);
      }
    }
  }

 private:
  void attempt(auto step) {
    try {
      if (!failed_) step();
    } catch (const std::exception& error) {
      const std::string problem = fmt::format("{} failed: {}", entrant_->name, error.what());
      if (entrant_->part != Entrant::Part::reference) throw std::runtime_error(problem);
      fmt::print(stderr, "versus: {}\n", problem);
      contender_.reset();
      failed_ = true;
    }
  }

  const Entrant* entrant_;
  std::unique_ptr<Contender> contender_;
  std::string description_;
  bool failed_ = false;
  std::uint64_t seed_ = 0;
  std::map<std::size_t, double> paces_;  // seconds for a message, by size
  std::map<std::size_t, std::vector<Timing>> timings_;
};

void plan_sizes(Results& results, const Row& row, const Options& options, const std::string& description) {
  const std::vector<std::size_t>& listed = row.is_sweep() && !options.sizes.empty() ? options.sizes : row.sizes;
  for (const std::size_t size : listed) results.heats[size];
  const bool whole = listed.empty();
  for (std::size_t size = sweep_start; whole && size <= sweep_end; size *= 2) results.heats[size];

  std::istringstream thresholds(description);
  std::string name;
  for (std::size_t last = 0; thresholds >> name >> last;) {
    const bool chosen = results.heats.contains(last) && results.heats.contains(last + 1);
    if (whole ? last < sweep_start || last >= sweep_end : !chosen) continue;
    results.heats[last];
    results.heats[last + 1];
    std::string& names = results.thresholds[last];
    names += (names.empty() ? "" : ", ") + name;
  }
}

std::size_t window_for(const Row& row, const Options& options) {
  if (row.measure == Measure::latency) return 1;
  return options.window.value_or(row.pattern == Pattern::request ? 32 : 64);
}

}  // namespace

Results race(const Row& row, const Options& options, const std::vector<Entrant>& field) {
  const std::size_t rounds = options.rounds.value_or(row.sizes.empty() ? 7 : 21);
  const double seconds = options.seconds.value_or(row.has_one_size() ? 0.02 : 0.008);
  std::vector<Runner> runners(field.begin(), field.end());
  Runner& ours = runners.front();

  // Heddle runs amid its rivals, so that none is far from it in time.
  std::vector<Runner*> order;
  order.reserve(runners.size());
  for (Runner& runner : runners) order.push_back(&runner);
  const auto rivals = std::ranges::count(field, Entrant::Part::rival, &Entrant::part);
  std::rotate(order.begin(), order.begin() + 1, order.begin() + 1 + (rivals + 1) / 2);

  Results results;
  for (std::size_t round = 0; round < rounds; ++round) {
    if (round % rounds_a_process == 0) {
      std::ranges::for_each(runners, &Runner::restart);
      std::ranges::for_each(runners, &Runner::connect);
    }
    if (round == 0) plan_sizes(results, row, options, ours.description());
    for (const auto& [size, heat] : results.heats) {
      for (Runner* runner : order) runner->run({row.pattern, size, window_for(row, options)}, seconds);
    }
    std::ranges::reverse(order);
  }
  for (const Runner& runner : runners) runner.report(results);
  return results;
}

}  // namespace heddle::versus
