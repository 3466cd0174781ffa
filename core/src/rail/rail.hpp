#pragma once

#include <memory>
#include <optional>
#include <string>

#include "heddle/detail.hpp"
#include "rail/rail_memory.hpp"
#include "rail/staging_pool.hpp"
#include "rail/transport.hpp"
#include "rail/window.hpp"

namespace heddle::detail {

/// One device of one provider, as one worker has opened it.
class Rail {
 public:
  /// Throws `Error`.
  Rail(Environment& environment, Transport opened);
  Rail(const Rail&) = delete;
  Rail& operator=(const Rail&) = delete;
  ~Rail();

  [[nodiscard]] bool serves(const std::string& name, const Address& local) const noexcept {
    return name == transport_.name && (!can(HEDDLE_CAP_ADDRESS_BOUND) || local.same_host(transport_.local));
  }
  [[nodiscard]] bool can(std::uint64_t capability) const noexcept { return (capabilities().flags & capability) != 0; }
  /// The longest message that is copied on its way out. The body of a longer one is the tail of its `send`.
  [[nodiscard]] std::size_t max_staged() const noexcept;
  [[nodiscard]] const std::string& name() const noexcept { return transport_.name; }
  [[nodiscard]] const heddle_capabilities& capabilities() const noexcept { return transport_.capabilities; }
  [[nodiscard]] const heddle_provider& calls() const noexcept { return transport_.calls; }
  [[nodiscard]] heddle_transport* handle() const noexcept { return transport_.handle.get(); }
  [[nodiscard]] StagingPool& staging() noexcept { return *staging_; }
  [[nodiscard]] RailMemory& memory() noexcept { return *memory_; }
  [[nodiscard]] WindowPool& windows() noexcept { return windows_; }
  [[nodiscard]] Log& log() const noexcept { return log_; }

  /// Connections with equal details share one list. Throws `Error`.
  [[nodiscard]] std::shared_ptr<const std::vector<Detail>> describe(heddle_connection* connection);

  [[nodiscard]] int wait_descriptor() const noexcept { return wait_descriptor_; }
  /// Whether it is safe to sleep on the descriptor, or for a moment if there is none.
  [[nodiscard]] bool arm() noexcept { return wait_descriptor_ < 0 || calls().arm(handle()) != 0; }

 private:
  Log& log_;
  int wait_descriptor_ = -1;
  std::optional<StagingPool> staging_;  // outlives the transport, which may be reading from it
  Transport transport_;
  std::optional<RailMemory> memory_;  // deregisters before the transport closes
  WindowPool windows_{transport_.calls.free_window};
  std::shared_ptr<const std::vector<Detail>> last_details_;
};

}  // namespace heddle::detail
