#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "common/json.hpp"
#include "heddle/device.hpp"
#include "heddle/gpu.hpp"
#include "measure/setup.hpp"
#include "process/child.hpp"

namespace heddle::app::checkup {

/// Puts questions to providers in a process of its own, which is started afresh after a crash or a hang. All text
/// that comes back is `plain`. Each call throws `Error`, with `Code::aborted` if that process was lost.
class Probe {
 public:
  explicit Probe(Setup setup) : setup_(std::move(setup)) {}

  /// `entry` is one name for the `provider` setting.
  std::vector<Device> list(const std::string& entry);
  /// See `connect_to_self`.
  std::vector<Detail> connect(const Device& device);
  /// The provider's own steps.
  void examine(const Device& device, const FindingHandler& report);
  /// See `transfer_to_self`.
  void transfer(const Device& device, const FindingHandler& report);
  /// What verbs assumes of a card.
  void check_assumptions(const Device& device, const FindingHandler& report);
  /// See `exercise_rails`.
  void exercise(const Device& rail, const FindingHandler& report);
  void examine_host(const FindingHandler& report);
  /// See `Context::gpus`.
  std::vector<Gpu> list_gpus();
  /// See `transfer_with_gpu`. Returns the step that failed, if one did.
  std::optional<Finding> try_gpu(const Gpu& gpu, const Device& card);
  /// Ends the process, and with it all that drivers keep for it.
  void restart() { child_.reset(); }

 private:
  void ask(const char* task, const Device& subject, const std::function<void(const Json&)>& take, const Gpu& gpu = {});
  void ask_for_findings(const char* task, const Device& subject, const FindingHandler& report);
  [[noreturn]] void give_up();

  Setup setup_;
  std::optional<Child> child_;
};

/// The hidden subcommand that a `Probe` runs.
Command probe_command();

}  // namespace heddle::app::checkup
