/// Which GPU a side's buffers are on, and how the bytes of a pass reached them.
#pragma once

#include <atomic>
#include <cstdint>

#include "heddle/context.hpp"
#include "measure/report.hpp"

namespace heddle::app {

/// For --buffers device. Throws `Error` if the host has no such GPU.
Gpu find_gpu(const Context& context, int index);

/// Connections take the cards near a GPU only while the context has memory there, so a side holds this from before it
/// connects. Empty if the side uses no GPU. Throws `Error`.
Memory prefer_gpu(const Context& context, const Plan& plan, Role role, int index);

/// The runs of a server that have buffers on its GPU. They share a context, and so its count of staged bytes.
struct GpuRuns {
  std::atomic<std::uint64_t> begun = 0;
  std::atomic<std::uint64_t> ended = 0;

  /// Counts one run for as long as it lives.
  class Entry {
   public:
    explicit Entry(GpuRuns& runs) : runs_(&runs) { ++runs_->begun; }
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() { ++runs_->ended; }

   private:
    GpuRuns* runs_;
  };
};

/// Watches one side of one pass, from its construction on.
class StagingMeter {
 public:
  /// `runs` is for a server.
  StagingMeter(const Context& context, const Plan& plan, Role role, const GpuRuns* runs = nullptr);

  /// `size` is that of the pass's transfers.
  [[nodiscard]] GpuPath path(std::uint64_t size) const;

 private:
  const Context* context_;  ///< Null if this side has no buffers on a GPU.
  const GpuRuns* runs_;
  std::uint64_t runs_ended_;
  std::uint64_t staged_bytes_;
};

}  // namespace heddle::app
