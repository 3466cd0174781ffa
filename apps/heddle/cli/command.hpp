#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace heddle::app {

inline constexpr int exit_success = 0;
inline constexpr int exit_failed_run = 1;
inline constexpr int exit_bad_usage = 2;

/// What an option is given.
using Text = const std::string&;

struct Option {
  std::string names;  ///< Such as "-p,--port". Without a dash it is positional.
  std::string value;  ///< What the help calls its value. Empty for a flag.
  std::string help;
  /// Called for each use, in order. Throws `Error` for a bad value.
  std::function<void(const std::string&)> take;
};

/// A subcommand, described without the parser's heavy header.
struct Command {
  std::string name;
  std::string summary;  ///< Empty hides the command.
  std::string examples;
  std::vector<Option> options;
  /// Returns the exit status, or throws `Error`.
  std::function<int()> run;
};

/// Runs the command that the arguments name, or prints the help or the version. Throws `Error`.
int dispatch(std::span<const Command> commands, int argc, const char* const* argv);

}  // namespace heddle::app
