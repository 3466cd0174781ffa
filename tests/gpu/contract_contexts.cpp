// What heddle/domain.h promises where the program has contexts of its own, or resets the one that it shares with us.
#include <optional>

#include "contract_checks.hpp"

namespace heddle::test::domain {
namespace {

TEST_CASE("a thread keeps its own context, or its lack of one") {
  use_every_call(0);
  CHECK(current_context() == nullptr);
  int count = 0;
  call_driver("cuDeviceGetCount", &count);
  const ProgramContext context(count - 1);
  use_every_call(1);
  CHECK(current_context() == context.handle);
}

TEST_CASE("memory of a context that the program has created is refused clearly") {
  const CreatedContext context;
  std::byte* const data = program_allocates(mebibyte);
  CHECK(mentions(adoption(data, mebibyte), "cuCtxCreate"));
  CHECK(current_context() == context.handle);
}

/// Memory and a queue with a mark outstanding, from before a reset.
struct Survivors {
  Survivors() {
    identity = table->identity(gpu, memory.data, length);
    must(table->copy, queue.handle, memory.data, queue.pinned, length);
    must(table->mark, queue.handle);
    call_driver("cuDevicePrimaryCtxReset_v2", device_of(gpu->index));
  }

  void check_every_call_fails() const {
    const auto names_reset = [](const std::string& why) { return mentions(why, "has reset GPU"); };
    void* data = nullptr;
    heddle_copy_queue* another = nullptr;
    std::byte byte{};
    CHECK(names_reset(refusal(table->pass_mark, queue.handle)));
    CHECK(names_reset(refusal(table->copy, queue.handle, memory.data, queue.pinned, length)));
    CHECK(names_reset(refusal(table->mark, queue.handle)));
    CHECK(names_reset(refusal(table->copy_now, gpu, &byte, memory.data, sizeof byte)));
    CHECK(names_reset(refusal(table->allocate, gpu, length, &data)));
    CHECK(names_reset(refusal(table->open_queue, gpu, length, &another, &data)));
    CHECK(export_refusal(memory.data, length) != "");
    CHECK(table->identity(gpu, memory.data, length) != identity);
    CHECK(has_default_capture_mode());
  }

  static constexpr std::size_t length = 2 * mebibyte;
  Allocation memory{length};
  Queue queue{length};
  std::uint64_t identity = 0;
};

TEST_CASE("after a reset calls fail clearly and releasing does not start the GPU again") {
  if (!runs_in_own_process()) return;
  Survivors{}.check_every_call_fails();
  unsigned flags = 0;
  int is_active = 1;
  call_driver("cuDevicePrimaryCtxGetState", device_of(gpu->index), &flags, &is_active);
  CHECK(is_active == 0);
}

TEST_CASE("what the program allocates after a reset is not ours to free") {
  if (!driver_symbol("cuCtxGetId")) {
    std::printf("a driver before CUDA 12 does not show a reset once the GPU is in use again\n");
    return;
  }
  if (!runs_in_own_process()) return;
  std::optional<Survivors> survivors(std::in_place);
  const ProgramContext context;
  std::byte* const data = program_allocates(Survivors::length);
  void* pinned = nullptr;
  call_driver("cuMemHostAlloc", &pinned, Survivors::length, 0U);
  std::printf("after a reset, an address is %s\n", data == survivors->memory.data ? "reused" : "not reused at once");
  CHECK(mentions(adoption(data, Survivors::length), "has reset GPU"));
  survivors->check_every_call_fails();
  survivors.reset();
  call_driver("cuMemFree_v2", data);
  call_driver("cuMemFreeHost", pinned);
}

}  // namespace
}  // namespace heddle::test::domain
