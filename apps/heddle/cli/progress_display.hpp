#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "measure/client.hpp"
#include "output/printer.hpp"

namespace heddle::app {

/// Follows a client's run for its user: prints the results, shows progress on a terminal, and sees that Ctrl-C ends
/// the process with the results so far, even if the run is stuck.
class ProgressDisplay {
 public:
  ProgressDisplay(Style style, const Plan& plan);

  [[nodiscard]] RunObserver observer();
  /// Prints the rest. Does not return after Ctrl-C.
  void finish(const Report& report);
  /// For a run that has failed. Likewise.
  void leave();

 private:
  void watch(const std::stop_token& stop);
  void show_progress();
  void clear_progress();
  void end_if_interrupted();

  Printer printer_;
  const Plan* plan_;
  Progress progress_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::optional<Report> latest_;
  Clock::time_point size_start_;
  bool is_terminal_;
  bool shows_progress_ = false;
  std::jthread thread_;
};

}  // namespace heddle::app
