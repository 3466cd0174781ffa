#include "gpu/capture.hpp"

#include <algorithm>
#include <array>

#include "gpu/driver.hpp"

namespace softnic::gpu {
namespace {

constexpr std::array<std::string_view, 7> unsafe_calls{"cuMemAlloc",         "cuMemAllocManaged", "cuMemFree",
                                                       "cuMemHostAlloc",     "cuMemFreeHost",     "cuEventQuery",
                                                       "cuStreamSynchronize"};

thread_local constinit CaptureMode thread_mode = CaptureMode::global;

bool is_valid(CaptureMode mode) { return mode >= CaptureMode::global && mode <= CaptureMode::relaxed; }

}  // namespace

Result Captures::begin(const void* stream, CaptureMode mode) {
  return by_stream_.emplace(stream, Capture{.mode = mode}).second ? Result::success : Result::illegal_state;
}

Result Captures::end(const void* stream) {
  const auto ended = by_stream_.extract(stream);
  if (!ended) return Result::illegal_state;
  return ended.mapped().is_invalidated ? Result::capture_invalidated : Result::success;
}

bool Captures::refuses(std::string_view call) {
  return !by_stream_.empty() && std::ranges::count(unsafe_calls, call) != 0 && refuses_unsafe_call();
}

bool Captures::refuses_unsafe_call() {
  if (thread_mode == CaptureMode::relaxed) return false;
  bool is_refused = false;
  for (auto& [stream, capture] : by_stream_) {
    const bool forbids = capture.thread == std::this_thread::get_id()
                             ? capture.mode != CaptureMode::relaxed
                             : capture.mode == CaptureMode::global && thread_mode == CaptureMode::global;
    if (forbids) is_refused = capture.is_invalidated = true;
  }
  return is_refused;
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

Result cuThreadExchangeStreamCaptureMode(CaptureMode* mode) {
  if (!mode || !is_valid(*mode)) return Result::invalid_value;
  std::swap(*mode, thread_mode);
  return Result::success;
}

Result cuStreamBeginCapture_v2(void* handle, CaptureMode mode) {
  return with_stream(__func__, handle, [&](Driver& driver, const auto&) {
    if (reinterpret_cast<uintptr_t>(handle) <= last_default_stream) return Result::capture_unsupported;
    return is_valid(mode) ? driver.captures.begin(handle, mode) : Result::invalid_value;
  });
}

Result cuStreamEndCapture(void* handle, void** graph) {
  return with_stream(__func__, handle, [&](Driver& driver, const auto&) {
    if (!graph) return Result::invalid_value;
    const Result result = driver.captures.end(handle);
    *graph = result == Result::success ? reinterpret_cast<void*>(++driver.last_handle) : nullptr;
    return result;
  });
}

Result cuGraphDestroy(void* graph) {
  return with_driver(__func__, [&](Driver&) { return graph ? Result::success : Result::invalid_value; });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace softnic::gpu
