#pragma once

#include <deque>
#include <memory>
#include <string_view>

#include "connection/responder.hpp"
#include "heddle/mailbox.hpp"

namespace heddle::detail {

/// The connections that are in their handshake with one worker, or wait to be accepted. A listener is one, and so is
/// the place where a worker takes those that listeners assign to it.
///
/// Each has a place. But until the first `accept`, a worker that has handlers is taken to serve through those alone:
/// its connections then need no place, and are forgotten some time after they have ended.
class Lobby : public Task {
 public:
  explicit Lobby(WorkerParts& worker) : worker_(&worker) {}

  Ticket accept(std::chrono::nanoseconds timeout) noexcept;
  /// Begins or goes on with a handshake.
  void admit(Arrival arrival) noexcept;
  void stop(const Status& cause) noexcept override;

  // For responders.

  /// What diallers must prove. Empty for nothing.
  [[nodiscard]] virtual std::string_view secret() const noexcept { return {}; }
  /// Throws `Error` to refuse the dialler. An empty mailbox keeps it here.
  [[nodiscard]] virtual Mailbox direct(std::string_view /*address*/, std::string_view /*greeting*/) const { return {}; }
  void on_heard(Responder& responder) noexcept;
  void on_established(Endpoint endpoint, Place place);

 protected:
  [[nodiscard]] const Status& stopped() const noexcept { return stopped_; }
  /// Sends away a dialler that only holds its place, if there is one.
  bool evict_one() noexcept;
  /// False unless the worker serves through its handlers alone, and connections had places.
  bool free_places_for_handlers() noexcept;
  [[nodiscard]] bool has_handshakes() const noexcept { return !responders_.empty(); }

  Ref<WorkerParts> worker_;

 private:
  void on_ready() override {}
  void on_deadline() override {}
  Ticket wind_up(const Status& cause, std::chrono::nanoseconds timeout) noexcept override;
  void forget_ended() noexcept;

  Status stopped_;
  List<Responder, Responder> responders_;  ///< The one that has been silent longest comes first.
  std::deque<std::pair<Endpoint, Place>> established_;
  RequestQueue waiters_;
  std::size_t live_at_last_sweep_ = 0;
  bool has_accepted_ = false;
};

}  // namespace heddle::detail
