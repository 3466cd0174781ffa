// What heddle/domain.h promises. The cases hold on the software GPU and on a real one alike.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>

#include "contract_checks.hpp"

namespace heddle::test::domain {
namespace {

TEST_CASE("GPUs are found by index, and by the calling thread's context") {
  int count = 0;
  call_driver("cuDeviceGetCount", &count);
  CHECK(gpu->index == 0);
  CHECK(((gpu->flags & HEDDLE_DEVICE_EMULATED) != 0) == is_software_gpu());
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
  for (const std::size_t length : {std::size_t{1}, std::size_t{5000}, mebibyte + 1, 2 * mebibyte}) {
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

TEST_CASE("the program's copies are made synchronous in memory that is adopted, and not in memory that is refused") {
  const ProgramContext context;
  constexpr std::size_t length = 2 * mebibyte;
  std::byte* const data = program_allocates(length);
  std::byte* const neighbour = program_allocates(length);
  std::byte* const lower = std::min(data, neighbour);
  const auto is_synchronous = [&] {
    int sync_memops = 6;
    unsigned value = 0;
    void* to = &value;
    call_driver("cuPointerGetAttributes", 1U, &sync_memops, &to, lower);
    return value != 0;
  };
  const bool are_adjacent = lower + length == std::max(data, neighbour);
  const std::string why = adoption(lower, length + 1);
  CHECK(mentions(why, are_adjacent ? "span several" : " bytes at "));
  CHECK_FALSE(is_synchronous());
  CHECK(adoption(lower, length) == "");
  CHECK(is_synchronous());
  for (std::byte* const each : {data, neighbour}) call_driver("cuMemFree_v2", each);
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

}  // namespace
}  // namespace heddle::test::domain
