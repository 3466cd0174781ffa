// That the domain works while the program captures a graph, and does not spoil it.
#include "contract_checks.hpp"

namespace heddle::test::domain {
namespace {

/// In the global mode, which forbids every thread to allocate, free or wait.
struct Capture {
  Capture() {
    constexpr int global_mode = 0;
    call_driver("cuStreamCreate", &stream, 1U);
    call_driver("cuStreamBeginCapture_v2", stream, global_mode);
  }
  Capture(const Capture&) = delete;
  ~Capture() {
    void* graph = nullptr;
    const int result = try_driver("cuStreamEndCapture", stream, &graph);
    CHECK_MESSAGE(result == 0, "the graph was spoilt");
    if (graph) try_driver("cuGraphDestroy", graph);
    try_driver("cuStreamDestroy_v2", stream);
  }

  void* stream = nullptr;
};

TEST_CASE("every call works on a thread that is capturing a graph") {
  const ProgramContext context;
  const Capture capture;
  use_every_call(0);
  CHECK(has_default_capture_mode());
}

TEST_CASE("every call works while another thread captures a graph") {
  const ProgramContext context;
  const Capture capture;
  const std::jthread other([] { CHECK_NOTHROW(use_every_call(0)); });
}

TEST_CASE("the first use of a GPU may come while a graph is captured") {
  if (!runs_in_own_process()) return;
  const CreatedContext context;
  const Capture capture;
  use_every_call(0);
}

}  // namespace
}  // namespace heddle::test::domain
