// That the software GPU's driver is as strict as docs/softnic.md says. Runs under hosts/gpu.toml.
#include <doctest/doctest.h>

#include "child.hpp"
#include "cuda.hpp"

using namespace rig;

namespace {

constexpr int invalid_value = 1;
constexpr int not_initialized = 3;
constexpr int invalid_context = 201;
constexpr int not_ready = 600;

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

uint64_t buffer_id(const GpuBuffer& buffer) {
  int attribute = 7;
  uint64_t id = 0;
  void* value = &id;
  must("cuPointerGetAttributes", 1U, &attribute, &value, buffer.address);
  return id;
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
  const uint64_t id = buffer_id(*buffer);
  buffer->poke(0);
  buffer.emplace();
  CHECK(buffer->address == address);
  CHECK(buffer_id(*buffer) != id);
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
