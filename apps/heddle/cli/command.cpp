#include "cli/command.hpp"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>
#include <sstream>

#include "common/text.hpp"
#include "heddle/context.hpp"
#include "heddle/status.hpp"

namespace heddle::app {

namespace {

/// Whether a word may hold a secret, yet is no KEY=VALUE for --set. `next` is the word after it.
bool is_misplaced_secret(std::string word, bool follows_set, std::string_view next) {
  constexpr std::size_t shortest_secret = 16;
  constexpr std::size_t longest_key = 24;
  std::ranges::transform(word, word.begin(), [](unsigned char letter) { return std::tolower(letter); });
  const std::size_t equals = word.find('=');
  const std::string key = word.substr(0, equals);
  if (key.find("secret") == std::string::npos && key.find("security") == std::string::npos) return false;
  if (!follows_set) return word.starts_with('-') || equals != std::string::npos || word.starts_with("security.secret");
  if (equals == std::string::npos) return true;
  if (key.size() > longest_key && !key.starts_with("plugin.")) return true;
  return equals + 1 == word.size() && next.size() >= shortest_secret && !next.starts_with('-');
}

/// Before parsing, whose errors quote what they do not understand.
void refuse_misplaced_secrets(std::span<const char* const> words) {
  constexpr std::string_view joined = "--set=";
  for (std::size_t at = 1; at < words.size(); ++at) {
    std::string_view word = words[at];
    const bool follows_set = word.starts_with(joined) || std::string_view(words[at - 1]) == "--set";
    if (word.starts_with(joined)) word.remove_prefix(joined.size());
    if (is_misplaced_secret(std::string(word), follows_set, at + 1 < words.size() ? words[at + 1] : "")) {
      throw_usage(
          fmt::format("argument {} is malformed, and not shown because it may hold a secret. "
                      "The form is --set security.secret_file=FILE, with no space beside the =",
                      at));
    }
  }
}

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
  refuse_misplaced_secrets({argv, static_cast<std::size_t>(argc)});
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
      "Servers admit any host, unless they have a secret, which clients then need too. For --set:\n"
      "  security.secret_file=FILE   or security.secret; 16 bytes or more\n"
      "  security.encrypt=false      with a secret, leave tcp's data in the clear\n"
      "  security.open=false         with none, admit only this host\n\n"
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
