#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>

#include "common/descriptor.hpp"
#include "launcher/tree.hpp"

namespace softnic {

using heddle::Descriptor;

/// Sets the variables that put a program, and all that it starts, on the fabric.
void prepare_environment(const Tree& tree, bool trap_doorbells);
/// Makes such a program find the software GPU's driver, with these GPUs, in place of any other.
void offer_gpus(const Tree& tree, const std::vector<GpuAttributes>& gpus);

/// The command under test. From construction on, the launcher's termination signals are held for it.
class Command {
 public:
  Command();
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  /// Kills the command if it still runs.
  ~Command();

  /// `arguments` ends with a null pointer. A program that cannot be run ends with 126 or 127, as in a shell.
  void start(char* const* arguments);

  /// Readable when handle_signals has something to do.
  int descriptor() const { return signals_.get(); }

  /// Forwards signals. Once the command has ended, returns its exit status, or 128 plus the signal that killed it.
  std::optional<int> handle_signals();

 private:
  sigset_t inherited_mask_{};
  Descriptor signals_;
  pid_t child_ = 0;
};

}  // namespace softnic
