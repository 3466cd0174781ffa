#include "cli/progress_display.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "common/text.hpp"

namespace heddle::app {

ProgressDisplay::ProgressDisplay(Style style, const Plan& plan)
    : printer_(style), plan_(&plan), is_terminal_(isatty(STDERR_FILENO) == 1) {
  catch_interrupt();
  thread_ = std::jthread(std::bind_front(&ProgressDisplay::watch, this));
}

RunObserver ProgressDisplay::observer() {
  const auto on_progress = [this](const Report& report) {
    const std::lock_guard lock(mutex_);
    clear_progress();
    latest_ = report;
    size_start_ = Clock::now();
    printer_.follow(report);
  };
  return {.on_progress = on_progress, .progress = &progress_};
}

void ProgressDisplay::finish(const Report& report) {
  thread_ = {};
  latest_ = report;
  leave();
  printer_.finish(report);
}

void ProgressDisplay::leave() {
  const std::lock_guard lock(mutex_);
  is_terminal_ = false;
  clear_progress();
  end_if_interrupted();
}

void ProgressDisplay::watch(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds tick(200);
  // For the transfers under way to end, so that they count and the server hears of it.
  int ticks_of_grace = 10;
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, stop, tick, [&] { return stop.stop_requested(); })) {
    if (!is_interrupted()) {
      show_progress();
    } else if (!latest_ || --ticks_of_grace == 0) {
      clear_progress();
      end_if_interrupted();
    }
  }
}

void ProgressDisplay::show_progress() {
  if (!is_terminal_ || !latest_ || latest_->results.size() == plan_->sizes.size()) return;
  const std::size_t index = latest_->results.size();
  const std::string stage = progress_.is_warming_up ? "warming up" : fmt::format("{} posted", progress_.posted.load());
  write_whole(STDERR_FILENO,
              fmt::format("\r\033[Ksize {} of {}, {}: {:.0f} s, {}", index + 1, plan_->sizes.size(),
                          size_text(plan_->sizes[index]), Seconds(Clock::now() - size_start_).count(), stage));
  shows_progress_ = true;
}

void ProgressDisplay::clear_progress() {
  if (std::exchange(shows_progress_, false)) write_whole(STDERR_FILENO, "\r\033[K");
}

void ProgressDisplay::end_if_interrupted() {
  if (!is_interrupted()) return;
  if (latest_) {
    latest_->interrupted = true;
    if (const Status status = status_of([this] { printer_.finish(*latest_); }); !status.ok()) note(status.message());
  }
  end_as_interrupted();
}

}  // namespace heddle::app
