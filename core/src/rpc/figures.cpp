#include "rpc/figures.hpp"

#include <cmath>
#include <ctime>

namespace heddle::rpc {
namespace detail {
namespace {

struct Reading {
  double microseconds;
  std::uint64_t ticks;
};

/// Both clocks at one moment: the closest of a few tries, since the thread may be interrupted between them.
Reading read_both_clocks() noexcept {
  Reading best{};
  std::uint64_t least_gap = UINT64_MAX;
  for (int attempt = 0; attempt < 8; ++attempt) {
    timespec time{};
    const std::uint64_t before = read_ticks();
    clock_gettime(CLOCK_MONOTONIC_RAW, &time);
    const std::uint64_t gap = read_ticks() - before;
    if (gap >= least_gap) continue;
    least_gap = gap;
    best = {static_cast<double>(time.tv_sec) * 1e6 + static_cast<double>(time.tv_nsec) / 1e3, before + gap / 2};
  }
  return best;
}

/// Measured once in a process, over about 50 microseconds.
double microseconds_per_tick() noexcept {
  static const double length = [] {
    const Reading first = read_both_clocks();
    Reading last = first;
    for (int round = 0; round < 1000 && last.microseconds - first.microseconds < 50; ++round) last = read_both_clocks();
    return (last.microseconds - first.microseconds) / std::max(1.0, static_cast<double>(last.ticks - first.ticks));
  }();
  return length;
}

}  // namespace

Outcome outcome_of(Code code) noexcept {
  switch (code) {
    case Code::ok: return Outcome::ok;
    case Code::timed_out: return Outcome::timed_out;
    case Code::cancelled: return Outcome::cancelled;
    case Code::unavailable: return Outcome::unavailable;
    case Code::overloaded: return Outcome::overloaded;
    case Code::unknown_method: return Outcome::unknown_method;
    default: return Outcome::failed;
  }
}

MethodFigures::MethodFigures(std::string_view method)
    : name(method), scale_(static_cast<std::uint64_t>(std::ldexp(std::min(microseconds_per_tick(), 0.999), 64))) {}

void MethodFigures::note_end(Outcome outcome, std::uint64_t start) noexcept {
  if (outcome == Outcome::ok) return note_success(start);
  failures_[time(start)].add();
  note_refusal(outcome);
}

std::uint64_t MethodFigures::count(Outcome outcome) const noexcept {
  if (outcome != Outcome::ok) return failure_counts_[static_cast<std::size_t>(outcome)].get();
  std::uint64_t sum = 0;
  for (const Count& bucket : successes_) sum += bucket.get();
  return sum;
}

double MethodFigures::total_seconds() const noexcept {
  return static_cast<double>(total_ticks_.get()) * microseconds_per_tick() / 1e6;
}

MethodFigures& Figures::add_method(std::string_view method) {
  const std::lock_guard lock(mutex_);
  return methods_.emplace_back(method);
}

}  // namespace detail

void Metrics::read_counters(CallCounters& counters) const noexcept {
  if (!figures_) return;
  // In the order of `Outcome`.
  const std::array totals{&counters.succeeded,   &counters.failed,     &counters.timed_out,     &counters.cancelled,
                          &counters.unavailable, &counters.overloaded, &counters.unknown_method};
  figures_->for_each_method([&](const detail::MethodFigures& method) {
    for (std::size_t i = 0; i < totals.size(); ++i) *totals[i] += method.count(static_cast<detail::Outcome>(i));
  });
  counters.calls = figures_->calls.get();
  counters.bytes = figures_->bytes.get();
  counters.open_connections = figures_->open_connections.get();
  counters.connections = figures_->connections.get();
}

}  // namespace heddle::rpc
