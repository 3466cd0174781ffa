#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>

#include "connection/address.hpp"
#include "heddle/detail.hpp"
#include "heddle/provider.h"
#include "memory/staging.hpp"
#include "memory/transport_memory.hpp"
#include "plugin/environment.hpp"

namespace heddle::detail {

using Events = std::array<heddle_event, 32>;

/// One worker's open provider, with the channels that run on it.
class Transport {
 public:
  /// Throws `Error`.
  Transport(Environment& environment, const Candidate& candidate, const std::string& device, const Address& local);
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  /// Ends what the provider still holds. Every channel must have been stopped.
  ~Transport();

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
  [[nodiscard]] TransportMemory& memory() noexcept { return *memory_; }
  [[nodiscard]] Log& log() const noexcept { return log_; }

  /// Connections with equal details share one list. Throws `Error`.
  [[nodiscard]] std::shared_ptr<const std::vector<Detail>> describe(heddle_connection* connection);

  /// Keeps a channel alive until the provider has released its connection.
  void keep(std::shared_ptr<Channel> channel);
  void drop(const Channel& channel) noexcept { channels_.erase(&channel); }

  /// Handles one batch of events, and returns its size.
  std::size_t poll(std::size_t most = SIZE_MAX) noexcept;
  /// The same in two steps.
  std::size_t fetch(Events& events, std::size_t most) noexcept {
    return calls_.poll(handle(), events.data(), std::clamp<std::size_t>(most, 8, events.size()));
  }
  static inline bool take(const heddle_event& event) noexcept;
  [[gnu::noinline]] static void take_all(std::span<const heddle_event> events) noexcept;
  /// Handles all that has arrived so far.
  void poll_dry() noexcept;

  [[nodiscard]] int wait_descriptor() const noexcept { return wait_descriptor_; }
  /// Whether it is safe to sleep on the descriptor, or for a moment if there is none.
  [[nodiscard]] bool arm() noexcept { return wait_descriptor_ < 0 || calls_.arm(handle()) != 0; }

 private:
  void check_capabilities();
  [[gnu::noinline]] static void dispatch(const heddle_event& event) noexcept;

  Log& log_;
  std::string name_;
  Address local_;
  heddle_provider calls_;
  heddle_capabilities capabilities_{.size = sizeof(heddle_capabilities)};
  int wait_descriptor_ = -1;
  std::unordered_map<const Channel*, std::shared_ptr<Channel>> channels_;
  std::optional<StagingPool> staging_;  // outlives the handle, which may be reading from it
  std::unique_ptr<heddle_transport, void (*)(heddle_transport*)> handle_{nullptr, nullptr};
  std::optional<TransportMemory> memory_;  // deregisters before the handle closes
  std::shared_ptr<const std::vector<Detail>> last_details_;
};

}  // namespace heddle::detail
