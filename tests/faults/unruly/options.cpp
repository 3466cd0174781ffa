#include "options.hpp"

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "heddle/provider.h"

namespace heddle::unruly {
namespace {

constexpr std::pair<std::string_view, bool Options::*> switches[] = {
    {"delay", &Options::delay},
    {"full", &Options::full},
    {"register-local", &Options::register_local},
    {"least-limits", &Options::least_limits},
};

constexpr std::pair<std::string_view, std::uint64_t> removals[] = {
    {"no-one-sided", HEDDLE_CAP_ONE_SIDED | HEDDLE_CAP_ATOMICS | inject_write_call},
    {"no-send-after-write", HEDDLE_CAP_SEND_AFTER_WRITE | inject_write_call},
    {"no-sender-free", HEDDLE_CAP_SENDER_FREE},
    {"no-target-free", HEDDLE_CAP_TARGET_FREE},
    {"no-abort", HEDDLE_CAP_ABORT},
    {"no-revoke", HEDDLE_CAP_REVOKE},
    {"no-cheap-registration", HEDDLE_CAP_CHEAP_REGISTRATION},
    {"no-on-demand", HEDDLE_CAP_ON_DEMAND},
    {"no-atomics", HEDDLE_CAP_ATOMICS},
    {"no-tail", HEDDLE_CAP_TAIL},
    {"no-inject", inject_call},
    {"no-inject-write", inject_write_call},
    {"no-flush", flush_call},
    {"no-ring", ring_call},
    {"no-wait", wait_calls},
    {"no-shared-registrations", shared_registrations},
};

constexpr std::pair<std::string_view, std::uint64_t Options::*> failures[] = {
    {"fail-open=", &Options::fail_open},         {"fail-create=", &Options::fail_create},
    {"fail-connect=", &Options::fail_connect},   {"fail-link=", &Options::fail_link},
    {"fail-register=", &Options::fail_register}, {"fail-post=", &Options::fail_post},
};

std::string variable(const char* name, const char* otherwise) {
  const char* const value = std::getenv(name);
  return value && *value ? value : otherwise;
}

std::uint64_t number_from(std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end != text.end()) give_up("\"" + std::string(text) + "\" is not a whole number");
  return number;
}

void apply(std::string_view word, Options& options) {
  for (const auto& [name, field] : switches) {
    if (word == name) return void(options.*field = true);
  }
  for (const auto& [name, features] : removals) {
    if (word == name) return void(options.removed |= features);
  }
  for (const auto& [name, odds] : failures) {
    if (word.starts_with(name)) return void(options.*odds = number_from(word.substr(name.size())));
  }
  give_up("unknown word \"" + std::string(word) + "\": see docs/fault-tests.md");
}

}  // namespace

Options Options::read() {
  Options options{.seed = number_from(variable("HEDDLE_TEST_SEED", "1"))};
  const std::string words = variable("HEDDLE_TEST_UNRULY", "") + ",";
  for (std::size_t start = 0, end = 0; start < words.size(); start = end + 1) {
    end = words.find(',', start);
    if (end != start) apply(std::string_view(words).substr(start, end - start), options);
  }
  return options;
}

std::string recipe() {
  return "HEDDLE_TEST_SEED=" + variable("HEDDLE_TEST_SEED", "1") +
         " HEDDLE_TEST_UNRULY=" + variable("HEDDLE_TEST_UNRULY", "");
}

void give_up(const std::string& complaint) {
  std::fprintf(stderr, "heddle-unruly: %s (%s)\n", complaint.c_str(), recipe().c_str());
  std::abort();
}

}  // namespace heddle::unruly
