#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/address.hpp"
#include "context/environment.hpp"
#include "heddle/detail.hpp"
#include "heddle/provider.h"
#include "rail/rail_memory.hpp"
#include "rail/staging_pool.hpp"

namespace heddle::detail {

/// One device of one provider, as one worker has opened it.
class Rail {
 public:
  /// Throws `Error`.
  Rail(Environment& environment, const Candidate& candidate, const std::string& device, const Address& local);
  Rail(const Rail&) = delete;
  Rail& operator=(const Rail&) = delete;
  ~Rail();

  [[nodiscard]] bool serves(const std::string& name, const Address& local) const noexcept {
    return name == name_ && (!can(HEDDLE_CAP_ADDRESS_BOUND) || local.same_host(local_));
  }
  [[nodiscard]] bool can(std::uint64_t capability) const noexcept { return (capabilities_.flags & capability) != 0; }
  /// The longest message that is copied on its way out. The body of a longer one is the tail of its `send`.
  [[nodiscard]] std::size_t max_staged() const noexcept;
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] const heddle_capabilities& capabilities() const noexcept { return capabilities_; }
  [[nodiscard]] const heddle_provider& calls() const noexcept { return calls_; }
  [[nodiscard]] heddle_transport* handle() const noexcept { return handle_.get(); }
  [[nodiscard]] StagingPool& staging() noexcept { return *staging_; }
  [[nodiscard]] RailMemory& memory() noexcept { return *memory_; }
  [[nodiscard]] Log& log() const noexcept { return log_; }

  /// Connections with equal details share one list. Throws `Error`.
  [[nodiscard]] std::shared_ptr<const std::vector<Detail>> describe(heddle_connection* connection);

  [[nodiscard]] int wait_descriptor() const noexcept { return wait_descriptor_; }
  /// Whether it is safe to sleep on the descriptor, or for a moment if there is none.
  [[nodiscard]] bool arm() noexcept { return wait_descriptor_ < 0 || calls_.arm(handle()) != 0; }

 private:
  void check_capabilities();

  Log& log_;
  std::string name_;
  Address local_;
  heddle_provider calls_;
  heddle_capabilities capabilities_{.size = sizeof(heddle_capabilities)};
  int wait_descriptor_ = -1;
  std::optional<StagingPool> staging_;  // outlives the handle, which may be reading from it
  std::unique_ptr<heddle_transport, void (*)(heddle_transport*)> handle_{nullptr, nullptr};
  std::optional<RailMemory> memory_;  // deregisters before the handle closes
  std::shared_ptr<const std::vector<Detail>> last_details_;
};

}  // namespace heddle::detail
