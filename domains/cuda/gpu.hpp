#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "driver.hpp"
#include "heddle/domain.h"

namespace heddle::cuda {

/// One GPU. It lives for ever, and is thread-safe. Its calls throw `Failure`.
class Gpu : public heddle_gpu {
 public:
  /// With -1, the one of the calling thread's context, or else the first.
  static const Gpu& find(int wanted);

  explicit Gpu(int ordinal);

  /// The one that the CUDA runtime uses too. It takes much of the GPU's memory, so it is retained at first need.
  Context primary_context() const;
  /// For the calls that wait. It never waits for the program's own streams. The context must be current.
  Stream stream() const;

  /// 0 if the driver is too old to know it.
  int attribute(DeviceAttribute which) const;
  /// Whether a running kernel may miss a card's writes until they are flushed.
  bool needs_flush() const noexcept { return needs_flush_; }

  void check(Result result, const char* call) const {
    if (result != Result::success) fail_call(result, call);
  }
  [[noreturn]] void fail_call(Result result, const std::string& call) const;

 private:
  int device_ = 0;
  bool needs_flush_ = false;
  std::array<char, 256> name_{};
  std::array<char, 32> pci_address_{};
  mutable std::mutex mutex_;
  mutable std::atomic<Context> context_{nullptr};
  mutable Stream stream_ = nullptr;
};

/// Makes a GPU's primary context current, and then gives the thread its own back. Meanwhile the thread's capture
/// mode is relaxed, or the driver would refuse our calls, and spoil the graph, while the program captures one.
class CurrentContext {
 public:
  explicit CurrentContext(const Gpu& gpu) : calls_(driver()) {
    gpu.check(calls_.push_context(gpu.primary_context()), "cuCtxPushCurrent");
    calls_.exchange_capture_mode(&capture_mode_);
  }
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;
  ~CurrentContext() {
    calls_.exchange_capture_mode(&capture_mode_);
    Context popped = nullptr;
    calls_.pop_context(&popped);
  }

 private:
  static constexpr int relaxed = 2;

  const Driver& calls_;
  int capture_mode_ = relaxed;
};

}  // namespace heddle::cuda
