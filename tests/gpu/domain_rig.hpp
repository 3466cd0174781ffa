// The cuda domain's table, with no core around it, and the driver as a program's own code would call it.
#pragma once

#include <dlfcn.h>
#include <doctest/doctest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

#include "heddle/domain.h"

namespace heddle::test::domain {

/// Set by main.
inline const heddle_domain* table = nullptr;
inline const heddle_gpu* gpu = nullptr;
inline const char* plugin_path = nullptr;
inline bool is_own_process = false;

constexpr const char* own_process_option = "--own-process";

/// For a case that needs a GPU which nothing has used yet, or leaves it unusable. In the first process, this runs the
/// case in another and returns false. Its name must have no comma, at which doctest would split it.
inline bool runs_in_own_process() {
  if (is_own_process) return true;
  const std::string filter = std::string("--test-case=") + doctest::getContextOptions()->currentTest->m_name;
  REQUIRE(filter.find(',') == std::string::npos);
  const std::array<const char*, 6> words{"/proc/self/exe", plugin_path, own_process_option, filter.c_str(),
                                         "--minimal"};
  std::fflush(stdout);
  pid_t child = 0;
  int status = -1;
  REQUIRE(::posix_spawn(&child, words[0], nullptr, nullptr, const_cast<char* const*>(words.data()), environ) == 0);
  REQUIRE(::waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  return false;
}

using Data = std::vector<std::byte>;

/// Calls one of the table's calls with an error at the end. Returns "" or the error's message.
template <class Call, class... Arguments>
std::string refusal(Call call, Arguments... arguments) {
  heddle_error error{};
  return call(arguments..., &error) == HEDDLE_OK ? "" : std::string("refused: ") + error.message;
}

template <class Call, class... Arguments>
void must(Call call, Arguments... arguments) {
  REQUIRE(refusal(call, arguments...) == "");
}

inline void* driver_symbol(const char* name) {
  static void* const library = ::dlopen("libcuda.so.1", RTLD_NOW);
  return ::dlsym(library, name);
}

inline bool is_software_gpu() { return driver_symbol("heddle_soft_gpu_controls") != nullptr; }

/// The arguments must have the driver's own widths.
template <class... Arguments>
int try_driver(const char* name, Arguments... arguments) {
  void* const symbol = driver_symbol(name);
  return symbol ? reinterpret_cast<int (*)(Arguments...)>(symbol)(arguments...) : -1;
}

template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  INFO(std::string(name));
  REQUIRE(try_driver(name, arguments...) == 0);
}

/// -1 if there is none.
inline int device_of(unsigned index) {
  int device = -1;
  try_driver("cuDeviceGet", &device, index);
  return device;
}

inline int device_attribute(int which) {
  int value = 0;
  return try_driver("cuDeviceGetAttribute", &value, which, device_of(gpu->index)) == 0 ? value : 0;
}

inline bool needs_flush() { return device_attribute(118) < 100; }
inline bool can_flush() { return (device_attribute(117) & 1) != 0; }
inline bool has_dmabuf() { return device_attribute(124) != 0; }

/// The context that a program on the CUDA runtime would have.
struct ProgramContext {
  explicit ProgramContext(unsigned index = gpu->index) {
    call_driver("cuDevicePrimaryCtxRetain", &handle, device_of(index));
    call_driver("cuCtxPushCurrent_v2", handle);
  }
  ProgramContext(const ProgramContext&) = delete;
  ~ProgramContext() { try_driver("cuCtxPopCurrent_v2", &handle); }

  void* handle = nullptr;
};

/// A context that is not the primary one, and is current while it lives.
struct CreatedContext {
  CreatedContext() { call_driver("cuCtxCreate_v2", &handle, 0U, device_of(gpu->index)); }
  CreatedContext(const CreatedContext&) = delete;
  ~CreatedContext() { try_driver("cuCtxDestroy_v2", handle); }

  void* handle = nullptr;
};

inline Data pattern(std::size_t length, unsigned seed) {
  Data bytes(length);
  for (std::size_t i = 0; i < length; ++i) bytes[i] = static_cast<std::byte>((i + seed) % 251 + 1);
  return bytes;
}

inline void store(std::byte* device, const Data& bytes) {
  must(table->copy_now, gpu, device, bytes.data(), bytes.size());
}

inline Data load(const std::byte* device, std::size_t length) {
  Data bytes(length, std::byte{0xff});
  must(table->copy_now, gpu, bytes.data(), device, length);
  return bytes;
}

struct Allocation {
  explicit Allocation(std::size_t length) { must(table->allocate, gpu, length, reinterpret_cast<void**>(&data)); }
  Allocation(const Allocation&) = delete;
  ~Allocation() { table->free(gpu, data); }

  std::byte* data = nullptr;
};

struct Queue {
  explicit Queue(std::size_t length) {
    must(table->open_queue, gpu, length, &handle, reinterpret_cast<void**>(&pinned));
  }
  Queue(const Queue&) = delete;
  ~Queue() { table->close_queue(handle); }

  /// Waits for the oldest mark.
  heddle_result pass(heddle_error& error) const {
    heddle_result result = HEDDLE_FULL;
    for (int turn = 0; turn < 50'000'000 && result == HEDDLE_FULL; ++turn) {
      result = table->pass_mark(handle, &error);
      if (result == HEDDLE_FULL) std::this_thread::yield();
    }
    return result;
  }
  void pass() const {
    heddle_error error{};
    const heddle_result result = pass(error);
    REQUIRE_MESSAGE(result == HEDDLE_OK, std::string(error.message));
  }

  heddle_copy_queue* handle = nullptr;
  std::byte* pinned = nullptr;
};

}  // namespace heddle::test::domain
