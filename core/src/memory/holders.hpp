#pragma once

#include <map>
#include <memory>
#include <optional>

#include "worker/engine.hpp"

namespace heddle::detail {

class Session;

/// The peers that have a region's key on a provider where deregistering refuses new transfers, but lets begun ones run
/// on. To revoke the region, each is asked to say when its own have ended.
class Holders final : public Task {
 public:
  Holders(Engine& engine, bool writable) noexcept : engine_(engine), writable_(writable) {}

  void add(Session& session, std::uint64_t key);

  /// The region has been deregistered. Ends when no holder can touch it. Every call gives the same outcome,
  /// unless a later one runs out of time first.
  Ticket revoke(std::chrono::nanoseconds timeout) noexcept;

 private:
  struct Holder {
    std::shared_ptr<Session> session;
    std::uint64_t key;
    std::uint64_t question = 0;  ///< The id of the request that asks it.
  };

  void on_ready() override {}
  void on_deadline() override;
  void stop(const Status& cause) noexcept override;

  void ask_all();
  void await_end_of(EndpointId id);
  void judge_ended(Session& session) noexcept;
  void dismiss(EndpointId id) noexcept;

  EngineRef engine_;
  const bool writable_;
  std::map<EndpointId, Holder> holders_;
  std::optional<std::chrono::nanoseconds> own_timeout_;
  std::size_t prune_at_ = 16;
  RequestQueue waiters_;
  Status verdict_;
  bool has_begun_ = false;
  bool has_ended_ = false;
};

}  // namespace heddle::detail
