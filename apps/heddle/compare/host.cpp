#include "compare/host.hpp"

#include <fmt/core.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <ctime>
#include <fstream>

#include "common/lock_limit.hpp"
#include "common/text.hpp"
#include "heddle/context.hpp"

namespace heddle::app {

namespace {

/// The rest of the file's first line that starts with `key`, as in `key : value` or `key="value"`.
std::string host_fact(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(key)) continue;
    line.erase(0, line.find_first_not_of(" \t:=\"", key.size()));
    return line.substr(0, line.find_last_not_of(" \"") + 1);
  }
  return "";
}

std::string changed_settings(const Settings& settings) {
  std::string text;
  for (const Settings::Entry& entry : settings.entries()) {
    if (entry.origin == "default" || entry.key == "plugin.path" || entry.key == "security.secret_file") continue;
    text += fmt::format("{}{} = {}", text.empty() ? "" : "; ", entry.key, entry.readable);
  }
  return text.empty() ? "the defaults" : text;
}

}  // namespace

HostFacts describe_this_host(const Settings& settings) {
  utsname system{};
  uname(&system);
  const double memory = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  const std::uint64_t lockable = lock_limit();
  HostFacts facts{{"name", system.nodename},
                  {"processor", host_fact("/proc/cpuinfo", "model name")},
                  {"cpus", std::to_string(sysconf(_SC_NPROCESSORS_ONLN))},
                  {"governor", host_fact("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor", "")},
                  {"memory", fmt::format("{:.1f} GiB", memory / (1 << 30))},
                  {"lockable", lockable == UINT64_MAX ? "no limit" : size_text(lockable)},
                  {"system", host_fact("/etc/os-release", "PRETTY_NAME")},
                  {"kernel", fmt::format("{} {} {}", system.sysname, system.release, system.machine)},
                  {"heddle", std::string(version())},
                  {"settings", changed_settings(settings)}};
  std::erase_if(facts, [](const auto& fact) { return fact.second.empty(); });
  return facts;
}

std::string utc_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%TZ", gmtime_r(&now, &parts));
  return text.data();
}

}  // namespace heddle::app
