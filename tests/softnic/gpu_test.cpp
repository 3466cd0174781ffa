// That the software GPU's driver is as strict as docs/softnic.md says. Runs under hosts/gpu.toml.
#include <doctest/doctest.h>

#include <thread>

#include "child.hpp"
#include "cuda.hpp"

using namespace rig;

namespace {

constexpr int invalid_value = 1;
constexpr int not_initialized = 3;
constexpr int invalid_context = 201;
constexpr int not_ready = 600;
constexpr int context_destroyed = 709;
constexpr int not_supported = 801;
constexpr int capture_unsupported = 900;
constexpr int capture_invalidated = 901;

enum Attribute : int { context_of = 1, sync_memops = 6, buffer_id = 7, range_size = 12, mapped = 13, pool_of = 17 };

/// One word on its way to the GPU, with an event behind it.
struct PendingCopy {
  PendingCopy() {
    target.poke(0);
    must("cuEventCreate", &event, 2U);
    must("cuMemcpyAsync", target.address, &source, sizeof source, nullptr);
    must("cuEventRecord", event, nullptr);
  }
  int query() const { return cuda("cuEventQuery", event); }

  OnGpu gpu;
  GpuBuffer target;
  uint64_t source = 1;
  void* event = nullptr;
};

uint64_t ask(Attribute attribute, uint64_t address) {
  uint64_t answer = 0;
  void* value = &answer;
  must("cuPointerGetAttributes", 1U, &attribute, &value, address);
  return answer;
}

int make_synchronous(uint64_t address) {
  const unsigned on = 1;
  return cuda("cuPointerSetAttribute", &on, sync_memops, address);
}

}  // namespace

// Its cases run in a process of their own, because a child can use the GPU only if its parent has not.
TEST_SUITE("children") {
  TEST_CASE("a touch of device memory by the CPU crashes") {
    Child child{[](const Channel& parent) {
      const OnGpu gpu;
      const GpuBuffer buffer;
      buffer.poke(1);
      std::signal(SIGSEGV, SIG_DFL);
      parent.send(true);
      const std::byte touched = *static_cast<volatile std::byte*>(buffer.data());
      parent.send(touched);
    }};
    CHECK(child.channel.receive<bool>());
    CHECK(child.wait() == 128 + SIGSEGV);
  }

  TEST_CASE("freeing memory under a pending copy aborts") {
    Child child{[](const Channel& parent) {
      std::signal(SIGABRT, SIG_DFL);
      const PendingCopy copy;
      parent.send(true);
    }};
    CHECK(child.channel.receive<bool>());
    CHECK(child.wait() == 128 + SIGABRT);
  }

  TEST_CASE("a reset keeps the context's handle, changes its id, and makes the use of an older stream or event abort") {
    for (const bool is_stream : {true, false}) {
      Child child{[&](const Channel& parent) {
        std::signal(SIGABRT, SIG_DFL);
        const OnGpu gpu;
        void* handle = nullptr;
        uint64_t before = 0;
        uint64_t after = 0;
        must(is_stream ? "cuStreamCreate" : "cuEventCreate", &handle, 0U);
        must("cuCtxGetId", nullptr, &before);
        must("cuDevicePrimaryCtxReset_v2", 0);
        parent.send(cuda("cuStreamSynchronize", nullptr));
        void* context = nullptr;
        must("cuDevicePrimaryCtxRetain", &context, 0);
        must("cuCtxGetId", nullptr, &after);
        parent.send(after != before);
        cuda(is_stream ? "cuStreamSynchronize" : "cuEventQuery", handle);
      }};
      CHECK(child.channel.receive<int>() == context_destroyed);
      CHECK(child.channel.receive<bool>());
      CHECK(child.wait() == 128 + SIGABRT);
    }
  }
}

TEST_CASE("a child that is forked after cuInit has no GPU") {
  const OnGpu gpu;
  const Child child{[](const Channel& parent) { parent.send(cuda("cuInit", 0U)); }};
  CHECK(child.channel.receive<int>() == not_initialized);
}

TEST_CASE("a freed address comes back at once, under a new id and full of junk") {
  const OnGpu gpu;
  std::optional<GpuBuffer> buffer{std::in_place};
  const uint64_t address = buffer->address;
  const uint64_t id = ask(buffer_id, address);
  buffer->poke(0);
  buffer.emplace();
  CHECK(buffer->address == address);
  CHECK(ask(buffer_id, address) != id);
  CHECK(buffer->peek() != 0);
}

TEST_CASE("a copy reads its source and runs at the second query") {
  PendingCopy copy;
  CHECK(copy.query() == not_ready);
  CHECK(copy.target.peek() == 0);
  CHECK(soft_gpu::counts().pending_copies == 1);
  copy.source = 2;
  CHECK(copy.query() == 0);
  CHECK(copy.target.peek() == 2);
}

TEST_CASE("a held copy runs only at a synchronize") {
  const PendingCopy copy;
  soft_gpu::hold_copies(true);
  for (int count = 0; count < 3; ++count) CHECK(copy.query() == not_ready);
  must("cuStreamSynchronize", nullptr);
  CHECK(copy.target.peek() == 1);
  soft_gpu::hold_copies(false);
}

TEST_CASE("a copy or a call fails on request, once") {
  const PendingCopy copy;
  soft_gpu::fail_next("cuEventQuery");
  CHECK(copy.query() == not_ready);
  CHECK(copy.query() > not_ready);
  CHECK(copy.target.peek() == 0);
  soft_gpu::fail_next("cuMemAlloc");
  CHECK_THROWS(GpuBuffer{});
  CHECK_NOTHROW(GpuBuffer{});
  CHECK_THROWS(soft_gpu::fail_next("cuMisspelt"));
}

TEST_CASE("a call without a context, a copy outside an allocation and an unaligned export are refused") {
  uint64_t word = 0;
  must("cuInit", 0U);
  CHECK(cuda("cuMemAlloc_v2", &word, sizeof word) == invalid_context);
  const OnGpu gpu;
  std::optional<GpuBuffer> buffer{std::in_place};
  const uint64_t address = buffer->address;
  CHECK(cuda("cuMemcpyAsync", address + GpuBuffer::size - 4, &word, sizeof word, nullptr) == invalid_value);
  CHECK(buffer->dmabuf(softnic::page_size(), softnic::page_size()));
  CHECK_FALSE(buffer->dmabuf(8, softnic::page_size()));
  CHECK_FALSE(buffer->dmabuf(0, 8));
  CHECK_FALSE(buffer->dmabuf(softnic::page_size(), GpuBuffer::size));
  buffer.reset();
  CHECK(cuda("cuMemcpyAsync", &word, address, sizeof word, nullptr) == invalid_value);
}

TEST_CASE("a GPU that is described without dmabufs exports none") {
  const OnGpu gpu{1};
  CHECK_FALSE(GpuBuffer{}.dmabuf());
}

TEST_CASE("a pool's memory has no context and no dmabuf, and a new id each time") {
  const OnGpu gpu;
  uint64_t last_id = 0;
  for (int turn = 0; turn < 2; ++turn) {
    uint64_t address = 0;
    int descriptor = -1;
    must("cuMemAllocAsync", &address, GpuBuffer::size, nullptr);
    CHECK(ask(context_of, address) == 0);
    CHECK(ask(pool_of, address) != 0);
    CHECK(ask(buffer_id, address) != last_id);
    last_id = ask(buffer_id, address);
    CHECK(make_synchronous(address) == not_supported);
    CHECK(cuda("cuMemGetHandleForAddressRange", &descriptor, address, GpuBuffer::size, 1, 0ULL) == invalid_value);
    must("cuMemFreeAsync", address, nullptr);
  }
}

TEST_CASE("a mapping is copied only once it has access, and a hole beside it never") {
  const OnGpu gpu;
  constexpr size_t granule = 2 << 20;
  const std::array<int, 8> on_first_gpu{1, 0, 1, 0};
  const std::array<int, 3> read_and_write{1, 0, 3};
  uint64_t start = 0;
  uint64_t handle = 0;
  uint64_t word = 0;
  must("cuMemAddressReserve", &start, 2 * granule, 0UL, 0UL, 0ULL);
  must("cuMemCreate", &handle, granule, on_first_gpu.data(), 0ULL);
  must("cuMemMap", start, granule, 0UL, handle, 0ULL);
  must("cuMemRelease", handle);
  const auto copy_from = [&](uint64_t address) { return cuda("cuMemcpyAsync", &word, address, sizeof word, nullptr); };
  CHECK(copy_from(start) == invalid_value);
  must("cuMemSetAccess", start, granule, read_and_write.data(), 1UL);
  CHECK(copy_from(start) == 0);
  CHECK(copy_from(start + granule - 4) == invalid_value);
  must("cuStreamSynchronize", nullptr);

  size_t size = 0;
  must("cuMemGetAddressRange_v2", nullptr, &size, start);
  CHECK(size == granule);
  CHECK(ask(context_of, start) == 0);
  CHECK(make_synchronous(start) == not_supported);
  CHECK(ask(mapped, start + granule) == 0);
  CHECK(ask(range_size, start + granule) == 2 * granule);
  CHECK(cuda("cuMemAddressFree", start, 2 * granule) == invalid_value);
  must("cuMemUnmap", start, granule);
  must("cuMemAddressFree", start, 2 * granule);
}

TEST_CASE("a thread that waits during another's global capture spoils it, unless its mode is relaxed") {
  const OnGpu gpu;
  void* stream = nullptr;
  void* graph = nullptr;
  must("cuStreamCreate", &stream, 1U);
  for (const bool is_relaxed : {false, true}) {
    must("cuStreamBeginCapture_v2", stream, 0);
    std::thread([&] {
      const OnGpu same;
      int mode = is_relaxed ? 2 : 0;
      must("cuThreadExchangeStreamCaptureMode", &mode);
      CHECK(cuda("cuStreamSynchronize", nullptr) == (is_relaxed ? 0 : capture_unsupported));
    }).join();
    CHECK(cuda("cuStreamEndCapture", stream, &graph) == (is_relaxed ? 0 : capture_invalidated));
  }
  must("cuStreamDestroy_v2", stream);
}
