// No plugin at all, but a library that takes over signals and moves its thread as it loads, as some of libfabric's do.
#include <sched.h>

#include <csignal>
#include <cstdlib>
#include <initializer_list>

extern "C" void heddle_test_while_loading();

namespace {

[[gnu::constructor]] void take_over() {
  for (const int number : {SIGINT, SIGTERM, SIGUSR1}) std::signal(number, [](int) {});
  heddle_test_while_loading();
  cpu_set_t here{};
  CPU_SET(::sched_getcpu(), &here);
  ::sched_setaffinity(0, sizeof here, &here);
  ::setenv("HEDDLE_TEST_RUDE", "loaded", 1);
}

}  // namespace
