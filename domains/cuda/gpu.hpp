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
  /// Fails for ever once the program has reset it: our streams, events and memory went with it, and their handles and
  /// addresses may now be somebody else's.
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
  Context retain_context() const;
  bool was_reset(Context context) const;
  /// A reset keeps the handle and changes this. 0 if the driver is too old to know it.
  unsigned long long id_of(Context context) const;

  int device_ = 0;
  bool needs_flush_ = false;
  std::array<char, 256> name_{};
  std::array<char, 32> pci_address_{};
  mutable std::mutex mutex_;
  mutable std::atomic<Context> context_{nullptr};
  mutable unsigned long long context_id_ = 0;  ///< Written once, before `context_`.
  mutable Stream stream_ = nullptr;
};

/// Relaxes the thread's capture mode for a while. Otherwise the driver would refuse our calls, and spoil the graph,
/// while any thread of the program captures one.
class RelaxedCapture {
 public:
  RelaxedCapture() { calls_.exchange_capture_mode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { calls_.exchange_capture_mode(&mode_); }

 private:
  static constexpr int relaxed = 2;

  const Driver& calls_ = driver();
  int mode_ = relaxed;
};

/// Makes a GPU's primary context current, and then gives the thread its own back.
class CurrentContext {
 public:
  explicit CurrentContext(const Gpu& gpu) : context_(gpu.primary_context()) {
    gpu.check(calls_.push_context(context_), "cuCtxPushCurrent");
  }
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;
  ~CurrentContext() { calls_.pop_context(&context_); }

  Context get() const noexcept { return context_; }

 private:
  RelaxedCapture relaxed_;  ///< Before `context_`, because making the context allocates.
  const Driver& calls_ = driver();
  Context context_;
};

}  // namespace heddle::cuda
