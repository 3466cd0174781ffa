#pragma once

#include <functional>
#include <list>

#include "pipeline/pipeline.hpp"

namespace heddle::detail {

/// A worker's pipelines: one for each GPU whose memory it has been given.
class Pipelines final : public DeviceBinder {
 public:
  /// `start_polling` is called before the first is made, and may throw.
  Pipelines(Completions& completions, DeviceMemories& memories, std::function<void()> start_polling) noexcept
      : completions_(completions), memories_(memories), start_polling_(std::move(start_polling)) {
    completions.devices = this;
  }
  Pipelines(const Pipelines&) = delete;
  Pipelines& operator=(const Pipelines&) = delete;
  ~Pipelines();

  /// Throws `Error`.
  Pipeline& of(const DeviceMemory& memory);

  [[nodiscard]] bool holds(Bytes bytes) const noexcept override { return memories_.holds(bytes); }
  void bind(Request& request) override;

  /// Returns how many requests it has had news for.
  std::size_t poll() noexcept;
  /// Whether the worker must keep polling.
  [[nodiscard]] bool is_busy() const noexcept {
    return !ended_.empty() || std::ranges::any_of(all_, &Pipeline::is_busy);
  }
  /// See `Pipeline::land_puts`.
  Status land_puts() noexcept;
  /// Waits for all copies, and tells their requests.
  void finish() noexcept;

 private:
  Completions& completions_;
  DeviceMemories& memories_;
  std::function<void()> start_polling_;
  EndedCopies ended_;
  std::list<Pipeline> all_;
};

}  // namespace heddle::detail
