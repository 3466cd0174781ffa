// The steps and checks that the contract's cases share.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "domain_rig.hpp"

namespace heddle::test::domain {

constexpr std::size_t mebibyte = std::size_t{1} << 20;

inline bool mentions(const std::string& text, const char* part) { return text.find(part) != std::string::npos; }

inline std::string adoption(const void* data, std::size_t length) {
  const heddle_gpu* owner = nullptr;
  std::string why = refusal(table->adopt, data, length, &owner);
  if (why.empty()) CHECK(owner == gpu);
  return why;
}

/// Checks the dmabuf if there is one, and otherwise returns why not.
inline std::string export_refusal(const std::byte* data, std::size_t length) {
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

inline bool must_export() { return has_dmabuf() && (!needs_flush() || can_flush()); }

/// For memory that a driver may export or not.
inline void print_export(const char* what, const std::byte* data, std::size_t length) {
  const std::string why = export_refusal(data, length);
  std::printf("dmabuf of %s: %s\n", what, why.empty() ? "exported" : why.c_str());
}

inline void check_round_trip(std::byte* data, std::size_t length) {
  const Data bytes = pattern(length, 5);
  store(data, bytes);
  CHECK((load(data, length) == bytes));
}

inline std::byte* program_allocates(std::size_t length) {
  std::byte* data = nullptr;
  call_driver("cuMemAlloc_v2", &data, length);
  return data;
}

inline void* current_context() {
  void* context = nullptr;
  call_driver("cuCtxGetCurrent", &context);
  return context;
}

inline void use_every_call(unsigned seed) {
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

/// Sets the calling thread's mode of graph capture to the default, and says whether it was that already.
inline bool has_default_capture_mode() {
  int mode = 0;
  call_driver("cuThreadExchangeStreamCaptureMode", &mode);
  return mode == 0;
}

}  // namespace heddle::test::domain
