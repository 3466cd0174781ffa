// What heddle/domain.h promises of failures and of timing, which only the software GPU can arrange.
#include "domain_rig.hpp"
#include "support/soft_gpu.hpp"

namespace heddle::test::domain {
namespace {

/// A queue with one copy started.
struct Copying {
  Copying() { must(table->copy, queue.handle, memory.data, queue.pinned, std::size_t{4096}); }

  Allocation memory{4096};
  Queue queue{4096};
};

TEST_SUITE("faults") {
  TEST_CASE_FIXTURE(Copying, "a mark is not passed before its copies have run") {
    soft_gpu::hold_copies(true);
    must(table->mark, queue.handle);
    heddle_error error{};
    for (int turn = 0; turn < 10; ++turn) CHECK(table->pass_mark(queue.handle, &error) == HEDDLE_FULL);
    soft_gpu::hold_copies(false);
    queue.pass();
    CHECK(soft_gpu::counts().pending_copies == 0);
  }

  TEST_CASE_FIXTURE(Copying, "when a mark fails, there is none, and the copies have ended") {
    for (const char* const call : {"cuEventCreate", "cuEventRecord"}) {
      must(table->copy, queue.handle, memory.data, queue.pinned, std::size_t{1});
      soft_gpu::fail_next(call);
      CHECK(refusal(table->mark, queue.handle).find(call) != std::string::npos);
      CHECK(soft_gpu::counts().pending_copies == 0);
      CHECK(refusal(table->pass_mark, queue.handle).find("no mark") != std::string::npos);
    }
  }

  TEST_CASE_FIXTURE(Copying, "a failed copy fails its own mark, which is then gone") {
    must(table->mark, queue.handle);
    must(table->mark, queue.handle);
    soft_gpu::fail_next("cuEventQuery");
    heddle_error error{};
    CHECK(queue.pass(error) == HEDDLE_FAILED);
    CHECK(soft_gpu::counts().pending_copies == 0);
    queue.pass();
    CHECK(refusal(table->pass_mark, queue.handle).find("no mark") != std::string::npos);
  }

  TEST_CASE("an allocation is given back when it is freed, and when it cannot be zeroed") {
    const std::uint64_t before = soft_gpu::counts().allocations;
    void* data = nullptr;
    soft_gpu::fail_next("cuMemsetD8Async");
    CHECK(refusal(table->allocate, gpu, std::size_t{1}, &data).find("cuMemsetD8Async") != std::string::npos);
    must(table->allocate, gpu, std::size_t{1}, &data);
    table->free(gpu, data);
    CHECK(soft_gpu::counts().allocations == before);
  }

  TEST_CASE("allocating frees nothing, since that may wait for all work on the GPU") {
    for (const std::size_t length : {std::size_t{1}, std::size_t{1} << 20, std::size_t{2} << 20}) {
      const std::uint64_t before = soft_gpu::counts().allocations;
      soft_gpu::fail_next("cuMemFree");
      const Allocation memory(length);
      soft_gpu::fail_next("cuMemFree", 0);
      CHECK(soft_gpu::counts().allocations == before + 1);
    }
  }

  TEST_CASE("a driver that refuses the question about pools is asked without it") {
    const Allocation memory(4096);
    const std::uint64_t identity = table->identity(gpu, memory.data, 4096);
    soft_gpu::fail_next("cuPointerGetAttributes");
    CHECK(table->identity(gpu, memory.data, 4096) == identity);
    CHECK(identity != 0);
  }

  TEST_CASE("memory that refuses SYNC_MEMOPS is adopted all the same") {
    const Allocation memory(4096);
    soft_gpu::fail_next("cuPointerSetAttribute");
    const heddle_gpu* owner = nullptr;
    must(table->adopt, memory.data, std::size_t{4096}, &owner);
  }

  TEST_CASE("a flush reaches the driver where the GPU needs one") {
    CHECK(needs_flush() == (std::getenv(softnic::gpu::ordered_writes_variable) == nullptr));
    const std::uint64_t before = soft_gpu::counts().flushes;
    must(table->flush, gpu);
    CHECK(soft_gpu::counts().flushes - before == (needs_flush() ? 1 : 0));
  }
}

}  // namespace
}  // namespace heddle::test::domain
