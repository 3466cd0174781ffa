// The cuda domain's table, with no core around it, and the driver as a program's own code would call it.
#pragma once

#include <dlfcn.h>
#include <doctest/doctest.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <thread>
#include <vector>

#include "heddle/domain.h"

namespace heddle::test::domain {

/// Set by main.
inline const heddle_domain* table = nullptr;
inline const heddle_gpu* gpu = nullptr;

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

inline int device_attribute(int which) {
  int device = 0;
  int value = 0;
  try_driver("cuDeviceGet", &device, static_cast<int>(gpu->index));
  return try_driver("cuDeviceGetAttribute", &value, which, device) == 0 ? value : 0;
}

inline bool needs_flush() { return device_attribute(118) < 100; }
inline bool can_flush() { return (device_attribute(117) & 1) != 0; }
inline bool has_dmabuf() { return device_attribute(124) != 0; }

/// The context that a program on the CUDA runtime would have.
struct ProgramContext {
  explicit ProgramContext(int index = static_cast<int>(gpu->index)) {
    int device = 0;
    call_driver("cuDeviceGet", &device, index);
    call_driver("cuDevicePrimaryCtxRetain", &handle, device);
    call_driver("cuCtxPushCurrent_v2", handle);
  }
  ProgramContext(const ProgramContext&) = delete;
  ~ProgramContext() { try_driver("cuCtxPopCurrent_v2", &handle); }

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
