// What heddle/domain.h promises. The cases hold on the software GPU and on a real one alike.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>

#include "domain_rig.hpp"

namespace heddle::test::domain {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20;

bool mentions(const std::string& text, const char* part) { return text.find(part) != std::string::npos; }

std::string adoption(const void* data, std::size_t length) {
  const heddle_gpu* owner = nullptr;
  std::string why = refusal(table->adopt, data, length, &owner);
  if (why.empty()) CHECK(owner == gpu);
  return why;
}

/// Checks the dmabuf if there is one, and otherwise returns why not.
std::string export_refusal(const std::byte* data, std::size_t length) {
  int descriptor = -1;
  std::uint64_t offset = ~std::uint64_t{0};
  std::string why = refusal(table->export_dmabuf, gpu, data, length, &descriptor, &offset);
  if (!why.empty()) return why;
  const auto page = static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
  CHECK(offset % page == reinterpret_cast<std::uintptr_t>(data) % page);
  CHECK(::lseek(descriptor, 0, SEEK_END) >= static_cast<off_t>(offset + length));
  CHECK(::fcntl(descriptor, F_GETFD) == FD_CLOEXEC);
  ::close(descriptor);
  return "";
}

bool must_export() { return has_dmabuf() && (!needs_flush() || can_flush()); }

/// For memory that a driver may export or not.
void print_export(const char* what, const std::byte* data, std::size_t length) {
  const std::string why = export_refusal(data, length);
  std::printf("dmabuf of %s: %s\n", what, why.empty() ? "exported" : why.c_str());
}

void check_round_trip(std::byte* data, std::size_t length) {
  const Data bytes = pattern(length, 5);
  store(data, bytes);
  CHECK((load(data, length) == bytes));
}

std::byte* program_allocates(std::size_t length) {
  std::byte* data = nullptr;
  call_driver("cuMemAlloc_v2", &data, length);
  return data;
}

void* current_context() {
  void* context = nullptr;
  call_driver("cuCtxGetCurrent", &context);
  return context;
}

TEST_CASE("GPUs are found by index, and by the calling thread's context") {
  int count = 0;
  call_driver("cuDeviceGetCount", &count);
  CHECK(gpu->index == 0);
  CHECK(((gpu->flags & HEDDLE_DEVICE_EMULATED) != 0) == (driver_symbol("heddle_soft_gpu_controls") != nullptr));
  for (int index = 0; index < std::min(count, 2); ++index) {
    const heddle_gpu* named = nullptr;
    must(table->find_gpu, index, &named);
    CHECK(named->index == index);
    const std::string address = named->pci_address;
    CHECK(address.size() == std::strlen("0000:00:00.0"));
    CHECK(address.find_first_not_of("0123456789abcdef:.") == std::string::npos);
    const ProgramContext context(index);
    const heddle_gpu* current = nullptr;
    must(table->find_gpu, -1, &current);
    CHECK(current == named);
  }
  for (const int index : {count, -2}) {
    const heddle_gpu* none = nullptr;
    heddle_error error{};
    CHECK(table->find_gpu(index, &none, &error) == HEDDLE_FAILED);
    CHECK(error.cause == HEDDLE_CAUSE_NO_DEVICE);
  }
}

TEST_CASE("an allocation is aligned, and all zeros even where its bytes were used before") {
  for (const std::size_t length : {std::size_t{1}, std::size_t{5000}, mebibyte + 1}) {
    for (int turn = 0; turn < 2; ++turn) {
      const Allocation memory(length);
      CHECK(reinterpret_cast<std::uintptr_t>(memory.data) % 256 == 0);
      CHECK(adoption(memory.data, length) == "");
      CHECK((load(memory.data, length) == Data(length)));
      check_round_trip(memory.data, length);
    }
  }
}

TEST_CASE("an allocation that cannot fit is refused as a limit") {
  for (const std::size_t length : {std::size_t{1} << 46, ~std::size_t{0}}) {
    void* data = nullptr;
    heddle_error error{};
    CHECK(table->allocate(gpu, length, &data, &error) == HEDDLE_FAILED);
    CHECK(error.cause == HEDDLE_CAUSE_LIMIT);
    CHECK(mentions(error.message, std::to_string(length).c_str()));
  }
}

TEST_CASE("a copy between device buffers moves exactly its bytes") {
  const Allocation from(4096);
  const Allocation to(4096);
  const Data bytes = pattern(4096, 1);
  store(from.data, bytes);
  must(table->copy_now, gpu, to.data + 7, from.data + 3, std::size_t{1001});
  Data expected(4096);
  std::copy_n(bytes.begin() + 3, 1001, expected.begin() + 7);
  CHECK((load(to.data, 4096) == expected));
}

TEST_CASE("any part of the program's allocation is adopted, and nothing else") {
  const ProgramContext context;
  constexpr std::size_t length = 2 * mebibyte;
  std::byte* const data = program_allocates(length);
  CHECK(adoption(data, length) == "");
  CHECK(adoption(data + 513, 1000) == "");
  check_round_trip(data + 513, 1000);
  CHECK(mentions(adoption(data, std::size_t{1} << 44), "only the first"));
  CHECK(adoption(data, ~std::size_t{0}) != "");
  call_driver("cuMemFree_v2", data);
  CHECK(mentions(adoption(data, 1), "not CUDA device memory"));

  const Data host(64);
  CHECK(mentions(adoption(host.data(), host.size()), "not CUDA device memory"));
  const Queue queue(4096);
  CHECK(mentions(adoption(queue.pinned, 4096), "not CUDA device memory"));
}

TEST_CASE("an identity lasts until the memory is freed, and does not come back with its address") {
  const ProgramContext context;
  std::byte* const first = program_allocates(mebibyte);
  const std::uint64_t identity = table->identity(gpu, first + 100, 1000);
  CHECK(identity != 0);
  store(first, pattern(2000, 0));
  CHECK(table->identity(gpu, first + 100, 1000) == identity);
  call_driver("cuMemFree_v2", first);
  CHECK(table->identity(gpu, first + 100, 1000) != identity);
  std::byte* const second = program_allocates(mebibyte);
  std::printf("a freed address is %s\n", second == first ? "reused at once" : "not reused at once");
  CHECK(table->identity(gpu, first + 100, 1000) != identity);
  call_driver("cuMemFree_v2", second);
}

TEST_CASE("managed memory is copied, and never given to a card") {
  const ProgramContext context;
  std::byte* data = nullptr;
  call_driver("cuMemAllocManaged", &data, mebibyte, 1U);
  CHECK(adoption(data + 8, mebibyte - 8) == "");
  CHECK(adoption(data, 64 * mebibyte) != "");
  CHECK(table->identity(gpu, data, mebibyte) == 0);
  CHECK(export_refusal(data, mebibyte) != "");
  check_round_trip(data + 8, 70000);
  call_driver("cuMemFree_v2", data);
}

TEST_CASE("our allocations export at any size and alignment, if the GPU exports at all") {
  const Allocation tiny(1);
  const Allocation odd(mebibyte + 1);
  for (const auto& [data, length] :
       {std::pair{tiny.data, std::size_t{1}}, std::pair{odd.data, mebibyte + 1},
        std::pair{odd.data + 4095, std::size_t{2}}, std::pair{odd.data + 70001, 9 * 4096UL}}) {
    const std::string why = export_refusal(data, length);
    CHECK_MESSAGE(why.empty() == must_export(), why);
  }
  CHECK(refusal(table->flush, gpu).empty() == (!needs_flush() || can_flush()));
}

TEST_CASE("small allocations of the program's have identities of their own, though they may share a page") {
  const ProgramContext context;
  std::byte* const first = program_allocates(100);
  std::byte* const second = program_allocates(100);
  CHECK(adoption(second, 100) == "");
  const std::uint64_t identity = table->identity(gpu, second, 100);
  CHECK(table->identity(gpu, first, 100) != identity);
  std::printf("two allocations of 100 bytes lie %td bytes apart\n", second - first);
  print_export("the program's 100 bytes", second, 100);
  call_driver("cuMemFree_v2", first);
  CHECK(table->identity(gpu, second, 100) == identity);
  call_driver("cuMemFree_v2", second);
}

TEST_CASE("a queue's copies run in order, and its marks are passed oldest first") {
  constexpr std::size_t piece = 65536;
  constexpr std::size_t most = 5;
  const Allocation memory(piece);
  const Queue queue(2 * most * piece);
  // One mark stays behind each round, so that the number in use grows while some are outstanding.
  must(table->mark, queue.handle);
  for (unsigned count = 1; count <= most; ++count) {
    for (unsigned i = 0; i < count; ++i) {
      std::byte* const out = queue.pinned + 2 * piece * i;
      std::ranges::copy(pattern(piece, 10 * count + i), out);
      must(table->copy, queue.handle, memory.data, out, piece);
      must(table->copy, queue.handle, out + piece, memory.data, piece);
      must(table->mark, queue.handle);
    }
    must(table->mark, queue.handle);
    queue.pass();
    for (unsigned i = 0; i < count; ++i) {
      queue.pass();
      CHECK(std::memcmp(queue.pinned + 2 * piece * i + piece, pattern(piece, 10 * count + i).data(), piece) == 0);
    }
  }
  queue.pass();
  CHECK(mentions(refusal(table->pass_mark, queue.handle), "no mark"));
}

TEST_CASE("closing a queue waits for its copies") {
  const Allocation memory(mebibyte);
  const Data bytes = pattern(mebibyte, 9);
  {
    const Queue queue(mebibyte);
    std::ranges::copy(bytes, queue.pinned);
    must(table->copy, queue.handle, memory.data, queue.pinned, mebibyte);
  }
  CHECK((load(memory.data, mebibyte) == bytes));
}

void use_every_call(unsigned seed) {
  const Allocation memory(8192);
  CHECK(adoption(memory.data, 8192) == "");
  CHECK(table->identity(gpu, memory.data, 8192) != 0);
  CHECK(export_refusal(memory.data, 8192).empty() == must_export());
  refusal(table->flush, gpu);
  const Data bytes = pattern(8192, seed);
  store(memory.data, bytes);
  const Queue queue(8192);
  must(table->copy, queue.handle, queue.pinned, memory.data, bytes.size());
  must(table->mark, queue.handle);
  queue.pass();
  CHECK(std::memcmp(queue.pinned, bytes.data(), bytes.size()) == 0);
}

TEST_CASE("a thread keeps its own context, or its lack of one") {
  use_every_call(0);
  CHECK(current_context() == nullptr);
  int count = 0;
  call_driver("cuDeviceGetCount", &count);
  const ProgramContext context(count - 1);
  use_every_call(1);
  CHECK(current_context() == context.handle);
}

TEST_CASE("threads use the domain at once") {
  std::array<std::jthread, 4> threads;
  for (unsigned i = 0; i < threads.size(); ++i) {
    threads[i] = std::jthread([i] {
      for (unsigned turn = 0; turn < 10; ++turn) CHECK_NOTHROW(use_every_call(10 * i + turn));
    });
  }
}

TEST_CASE("a forked child is refused clearly, and what it releases stays the parent's") {
  const Allocation memory(4096);
  const Data bytes = pattern(4096, 3);
  store(memory.data, bytes);
  const Queue queue(4096);
  const pid_t child = ::fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    void* data = nullptr;
    const bool is_refused = mentions(refusal(table->allocate, gpu, std::size_t{1}, &data), "forked") &&
                            table->identity(gpu, memory.data, 4096) == 0;
    table->close_queue(queue.handle);
    table->free(gpu, memory.data);
    ::_exit(is_refused ? 0 : 1);
  }
  int status = -1;
  REQUIRE(::waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK((load(memory.data, 4096) == bytes));
}

// The software GPU has neither pools nor mappings, so main leaves this suite out there.
TEST_SUITE("allocators") {
  TEST_CASE("memory from a stream-ordered pool is adopted, and changes its identity when the pool reuses it") {
    const ProgramContext context;
    void* const stream = nullptr;
    const auto take = [&] {
      std::byte* data = nullptr;
      call_driver("cuMemAllocAsync", &data, mebibyte, stream);
      call_driver("cuStreamSynchronize", stream);
      return data;
    };
    std::byte* const first = take();
    CHECK(adoption(first + 1, mebibyte - 1) == "");
    check_round_trip(first + 1, mebibyte - 1);
    print_export("a pool's memory", first, mebibyte);
    const std::uint64_t identity = table->identity(gpu, first, mebibyte);
    CHECK(identity != 0);
    call_driver("cuMemFreeAsync", first, stream);
    std::byte* const second = take();
    CHECK(table->identity(gpu, first, mebibyte) != identity);
    call_driver("cuMemFreeAsync", second, stream);
    call_driver("cuStreamSynchronize", stream);
  }

  TEST_CASE("copies go on while the program captures a graph, and do not spoil it") {
    const ProgramContext context;
    const Allocation memory(mebibyte);
    const Queue queue(mebibyte);
    void* stream = nullptr;
    void* graph = nullptr;
    constexpr int global_mode = 0;
    call_driver("cuStreamCreate", &stream, 1U);
    call_driver("cuStreamBeginCapture_v2", stream, global_mode);
    must(table->copy, queue.handle, queue.pinned, memory.data, mebibyte);
    must(table->mark, queue.handle);
    queue.pass();
    check_round_trip(memory.data, mebibyte);
    call_driver("cuStreamEndCapture", stream, &graph);
    call_driver("cuGraphDestroy", graph);
    call_driver("cuStreamDestroy_v2", stream);
  }

  TEST_CASE("a range may span mappings, and changes its identity when any of them is replaced") {
    const ProgramContext context;
    constexpr std::size_t granule = 2 * mebibyte;
    constexpr std::uint64_t none = 0;
    // Pinned memory of GPU 0, which that GPU may read and write.
    struct Properties {
      int type = 1, handle_types = 0, location = 1, device = 0;
      void* unused = nullptr;
      std::array<unsigned char, 8> flags{};
    } properties;
    properties.flags[1] = device_attribute(110) != 0 ? 1 : 0;  // for cards
    const std::array<int, 3> access{1, 0, 3};
    const auto map = [&](std::byte* at) {
      std::uint64_t handle = 0;
      call_driver("cuMemCreate", &handle, granule, &properties, none);
      call_driver("cuMemMap", at, granule, none, handle, none);
      call_driver("cuMemRelease", handle);
      call_driver("cuMemSetAccess", at, granule, access.data(), std::size_t{1});
    };
    std::byte* data = nullptr;
    call_driver("cuMemAddressReserve", &data, 3 * granule, none, none, none);
    map(data);
    map(data + granule);
    CHECK(adoption(data + 1, 2 * granule - 1) == "");
    CHECK(adoption(data + 1, 2 * granule) != "");
    check_round_trip(data + 1, 2 * granule - 1);
    print_export("two mappings", data + 1, 2 * granule - 1);
    const std::uint64_t identity = table->identity(gpu, data, 2 * granule);
    CHECK(identity != 0);
    call_driver("cuMemUnmap", data + granule, granule);
    CHECK(table->identity(gpu, data, 2 * granule) != identity);
    map(data + granule);
    CHECK(table->identity(gpu, data, 2 * granule) != identity);
    for (std::byte* const at : {data, data + granule}) call_driver("cuMemUnmap", at, granule);
    call_driver("cuMemAddressFree", data, 3 * granule);
  }
}

}  // namespace
}  // namespace heddle::test::domain
