#include "driver/options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "agents/trial.hpp"
#include "common/text.hpp"
#include "driver/rows.hpp"
#include "heddle/status.hpp"

namespace heddle::versus {

namespace {

constexpr std::string_view usage = R"(Usage: bench/versus/run [ROW...] [OPTION...]

Runs Heddle and its peers in alternating rounds, on the first two cores that are allowed (see taskset).

Rows, by default all. A part of a name, such as "shm", "request" or "sweep", stands for all that have it.
  shm-latency  shm-rate  shm-bandwidth  shm-latency-sweep  shm-bandwidth-sweep
  tcp-latency  tcp-rate  tcp-bandwidth  tcp-latency-sweep  tcp-bandwidth-sweep
  shm-request-latency  shm-request-rate  tcp-call-rate  shm-rate-sweep  instructions

  --rounds N          default 21, or 7 in a sweep of latency or bandwidth
  --time MS           of one trial; default 20, or 8 in a row of several sizes
  --sizes SIZE,...    of a sweep; default 8 to 8M and either side of each of Heddle's thresholds, or 8 to 64 for the rate
  --window N          operations under way, except for a latency; default 64, or 32 requests
  --far NS            the latency of a cache line from which the CPUs count as far apart; default 150
  --peers TEXT,...    only the peers with one of these in their name, such as "default" or "bare"
  --verbose           show every peer at every size, and every round in a row of one size
  --set KEY=VALUE     a setting for Heddle, which otherwise has its defaults
  --tune 'A=B C=D'    one more setting of UCX's variables to try
  --ucx PREFIX        a UCX to run, which `run` supplies

The exit status is 0 if all was measured, 1 if not, and 2 for bad usage.
)";

std::size_t number(std::string_view text, std::size_t most) {
  std::size_t value = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), value);
  if (problem != std::errc{} || end != text.end() || value < 1 || value > most) {
    app::throw_usage(fmt::format("expected a whole number from 1 to {}", most));
  }
  return value;
}

void take(Options& options, std::string_view name, const std::string& value) {
  if (name == "--rounds") {
    options.rounds = number(value, 100'000);
  } else if (name == "--time") {
    options.seconds = static_cast<double>(number(value, 2000)) / 1e3;
  } else if (name == "--window") {
    options.window = number(value, largest_window);
  } else if (name == "--far") {
    options.far = static_cast<double>(number(value, 1'000'000)) / 1e9;
  } else if (name == "--sizes") {
    for (const std::string& size : app::split(value, ',')) {
      options.sizes.push_back(number(std::to_string(parse_size(size)), largest_size));
    }
  } else if (name == "--peers") {
    options.peers = app::split(value, ',');
  } else if (name == "--ucx") {
    options.ucx_prefixes.push_back(value);
  } else if (name == "--set" || name == "--tune") {
    if (value.find('=') == std::string::npos) app::throw_usage("expected NAME=VALUE");
    (name == "--set" ? options.settings : options.ucx_tunings).push_back(value);
  } else {
    app::throw_usage("no such option; see --help");
  }
}

void take_rows(Options& options, const std::string& word) {
  bool found = false;
  for (const Row& row : all_rows()) {
    const bool is_whole_name = std::ranges::count(all_rows(), word, &Row::name) > 0;
    if (is_whole_name ? row.name == word : row.name.find(word) != std::string_view::npos) {
      options.rows.emplace_back(row.name);
      found = true;
    }
  }
  if (!found) app::throw_usage(fmt::format("no row is called \"{}\"; see --help", word));
}

}  // namespace

std::optional<Options> parse_options(std::span<char*> arguments) {
  Options options;
  for (std::size_t index = 0; index < arguments.size(); ++index) {
    const std::string word = arguments[index];
    if (word == "--help" || word == "-h") {
      app::emit(usage);
      return std::nullopt;
    }
    if (word == "--verbose") {
      options.verbose = true;
    } else if (!word.starts_with('-')) {
      take_rows(options, word);
    } else if (++index == arguments.size()) {
      app::throw_usage(fmt::format("{} needs a value, or is no option; see --help", word));
    } else {
      try {
        take(options, word, arguments[index]);
      } catch (const Error& error) {
        app::throw_usage(fmt::format("{} {}: {}", word, arguments[index], error.what()));
      }
    }
  }
  if (options.rows.empty()) take_rows(options, "");
  return options;
}

}  // namespace heddle::versus
