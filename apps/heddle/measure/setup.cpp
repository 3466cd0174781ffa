#include "measure/setup.hpp"

#include <algorithm>

#include "process/cpus.hpp"

namespace heddle::app {

std::chrono::nanoseconds Setup::time_limit() const {
  return std::chrono::duration_cast<std::chrono::nanoseconds>(std::chrono::duration<double>(timeout));
}

std::chrono::nanoseconds Setup::connect_limit() const {
  return std::min(time_limit() / 10 * 9, std::chrono::nanoseconds(std::stoll(settings.get("connect.timeout"))));
}

void Setup::pin(std::size_t thread) const {
  if (!cpus.empty()) pin_to(cpus[thread % cpus.size()]);
}

Setup Setup::share_host(std::size_t threads) {
  const std::vector<int> both = place_threads(settings, 2 * threads, cpus);
  Setup server = *this;
  const auto middle = both.begin() + std::ssize(both) / 2;
  cpus.assign(both.begin(), middle);
  server.cpus.assign(middle, both.end());
  return server;
}

Settings open_by_default(Settings settings) {
  if (std::ranges::find(settings.entries(), "security.open", &Settings::Entry::key)->origin == "default")
    settings.set("security.open", "true", "a server of test patterns");
  return settings;
}

}  // namespace heddle::app
