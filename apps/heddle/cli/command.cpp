#include "cli/command.hpp"

#include <CLI/CLI.hpp>
#include <sstream>

#include "common/text.hpp"
#include "heddle/context.hpp"
#include "heddle/status.hpp"

namespace heddle::app {

namespace {

void add_option(CLI::App& parser, const Option& option) {
  if (option.value.empty()) {
    parser.add_flag_callback(option.names, [&option] { option.take({}); }, option.help);
    return;
  }
  const auto take_all = [&option](const CLI::results_t& values) {
    for (const std::string& value : values) {
      try {
        option.take(value);
      } catch (const Error& error) {
        throw_usage(split(option.names, ',').front() + " '" + value + "': " + error.what());
      }
    }
    return true;
  };
  CLI::Option* added = parser.add_option(option.names, take_all, option.help)->type_name(option.value);
  if (option.names.starts_with('-')) added->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void add_command(CLI::App& parser, const Command& command) {
  CLI::App* added = parser.add_subcommand(command.name, command.summary);
  if (command.summary.empty()) added->group("");
  added->footer("Examples:\n" + command.examples);
  for (const Option& option : command.options) add_option(*added, option);
}

}  // namespace

int dispatch(std::span<const Command> commands, int argc, const char* const* argv) {
  CLI::App parser("Measures, compares and checks Heddle's providers.", "heddle");
  parser.set_version_flag("--version", "heddle " + std::string(version()));
  parser.require_subcommand(0, 1);
  parser.get_formatter()->column_width(32);
  for (const Command& command : commands) add_command(parser, command);
  parser.footer(
      "Examples:\n"
      "  heddle compare            every provider that works on this host, side by side\n"
      "  heddle pingpong --local   latency on the best one\n"
      "  heddle doctor             what works on this host, and what to mend\n"
      "  heddle bw --help          the options of one subcommand\n\n"
      "Exit status: 0 success, 1 a failed run, 2 bad usage or settings.");
  try {
    parser.parse(argc, argv);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    const int exit_status = parser.exit(request, text);
    emit(text.str());
    return exit_status;
  } catch (const CLI::ParseError& error) {
    throw_usage(std::string(error.what()) + ". See --help");
  }
  for (const Command& command : commands) {
    if (parser.got_subcommand(command.name)) return command.run();
  }
  throw_usage("name a subcommand.\n\n" + parser.help());
}

}  // namespace heddle::app
