// Holds the cuda domain to heddle/domain.h, on the software GPU or a real one, and prints what it finds.
//
// Usage: gpu-contract [PLUGIN] [DOCTEST_OPTION...]     HEDDLE_TEST_DOMAIN may name the plugin instead.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "domain_rig.hpp"
#include "process_state.hpp"

namespace {

using namespace heddle::test::domain;

int give_up(const char* why) {
  std::printf("FAILED: %s\n", why);
  return 1;
}

void* lasting_memory = nullptr;
heddle_copy_queue* lasting_queue = nullptr;

/// As a program's static object would, after the driver's own handlers have run.
void release_at_exit() {
  if (lasting_queue) table->close_queue(lasting_queue);
  if (lasting_memory) table->free(gpu, lasting_memory);
}

void print_gpu() {
  int version = 0;
  try_driver("cuDriverGetVersion", &version);
  const auto word = [](bool is_so) { return is_so ? "yes" : "no"; };
  std::printf("GPU %u: %s, at %s, with a driver for CUDA %d.%d\n", gpu->index, gpu->name, gpu->pci_address,
              version / 1000, version % 1000 / 10);
  std::printf("emulated: %s; dmabuf: %s; needs a flush: %s; can flush: %s\n",
              word((gpu->flags & HEDDLE_DEVICE_EMULATED) != 0), word(has_dmabuf()), word(needs_flush()),
              word(can_flush()));
}

}  // namespace

int main(int argc, char** argv) {
  plugin_path = argc > 1 && argv[1][0] != '-' ? argv[1] : std::getenv("HEDDLE_TEST_DOMAIN");
  if (!plugin_path) return give_up("name heddle-cuda.so in the first argument, or in HEDDLE_TEST_DOMAIN");
  is_own_process = std::find(argv, argv + argc, std::string_view(own_process_option)) != argv + argc;
  std::atexit(release_at_exit);

  auto state = heddle::test::ProcessState::now();
  void* const plugin = ::dlopen(plugin_path, RTLD_NOW);
  void* const entry = plugin ? ::dlsym(plugin, "heddle_domain_table") : nullptr;
  if (!entry) return give_up(::dlerror());
  table = reinterpret_cast<decltype(&heddle_domain_table)>(entry)();
  if (table->abi != HEDDLE_DOMAIN_ABI || table->size < sizeof *table) return give_up("the plugin has another ABI");
  if (::dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD)) return give_up("the driver is loaded before its first use");

  heddle_error error{};
  if (table->find_gpu(-1, &gpu, &error) != HEDDLE_OK) {
    if (error.cause != HEDDLE_CAUSE_NO_DEVICE) return give_up(error.message);
    std::printf("SKIP: %s\n", error.message);
    const char* const ci = std::getenv("CI");
    return ci && std::string_view(ci) == "true" ? 1 : 77;
  }

  doctest::Context tests(argc, argv);
  if (!is_software_gpu()) tests.addFilter("test-suite-exclude", "faults");
  if (is_own_process) return tests.run();

  print_gpu();
  state.report("Starting the driver");
  if (table->allocate(gpu, 1, &lasting_memory, &error) != HEDDLE_OK) return give_up(error.message);
  state.report("The first allocation");
  void* pinned = nullptr;
  if (table->open_queue(gpu, 4096, &lasting_queue, &pinned, &error) != HEDDLE_OK) return give_up(error.message);
  state.report("The first queue");
  return tests.run();
}
