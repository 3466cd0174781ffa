#include <sched.h>

#include <csignal>
#include <cstdlib>

#include "heddle/context.hpp"
#include "support/checks.hpp"

namespace heddle::test {
namespace {

void own_handler(int) {}

int allowed_cpus() {
  cpu_set_t allowed{};
  REQUIRE(::sched_getaffinity(0, sizeof allowed, &allowed) == 0);
  return CPU_COUNT(&allowed);
}

}  // namespace

/// Stands for what the program does on another thread meanwhile.
extern "C" [[gnu::visibility("default")]] void heddle_test_while_loading() { std::signal(SIGUSR2, own_handler); }

TEST_CASE("signal handlers and CPU affinity are as the program left them after a plugin has loaded, or failed to") {
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGTERM, SIG_DFL);
  std::signal(SIGUSR1, own_handler);
  const int cpus = allowed_cpus();
  const Settings settings = Settings().set("provider", "rude").set("plugin.path", HEDDLE_PLUGIN_FOLDER);
  CHECK(thrown_by([&] { const Context context(settings); }) == Mentions{"is no Heddle plugin"});
  REQUIRE(std::getenv("HEDDLE_TEST_RUDE") != nullptr);
  CHECK((std::signal(SIGINT, SIG_DFL) == SIG_IGN));
  CHECK((std::signal(SIGTERM, SIG_DFL) == SIG_DFL));
  CHECK((std::signal(SIGUSR1, SIG_DFL) == own_handler));
  CHECK((std::signal(SIGUSR2, SIG_DFL) == own_handler));
  CHECK(allowed_cpus() == cpus);
}

}  // namespace heddle::test
