#include "measure/setup.hpp"

#include "process/cpus.hpp"

namespace heddle::app {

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

}  // namespace heddle::app
