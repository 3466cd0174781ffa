// What both sides of the handshake share.
//
// Where there is a secret, both sides first prove it by TLS, which then carries every frame. A side that has one
// accepts no frame in the clear but a refusal.
//
// The dialler says `hello`, and then proposes its providers in order of preference until one works for both:
//
//     dialler                         listener
//     propose (its address)     ->    opens the provider, connects
//     connects                  <-    agree (its address), or decline
//     ready, once connected     ->
//                               <-    ready, once connected too, or decline
//
// Where a provider has routes, each attempt is for one pair of them, and the listener agrees only once it is connected.
//
// A listener may send `again` to a dialler that keeps it waiting, which then starts over. One that has no place for it
// says `full` first, and then the dialler waits a while.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "connection/control_socket.hpp"
#include "connection/preparation.hpp"
#include "connection/rail_plan.hpp"

namespace heddle::detail {

class Handshake : public Task, protected LinkWatcher {
 public:
  static constexpr std::uint32_t max_attempts = 16;

 protected:
  Handshake(WorkerParts& worker, bool is_dialler) noexcept
      : worker_(&worker),
        preparation_(worker, *this),
        time_limit_(worker.tuning.connect_timeout),
        is_dialler_(is_dialler) {}

  virtual void handle(Frame& frame) = 0;
  /// The current attempt has failed on this side.
  virtual void give_up_attempt(const Status& why) = 0;

  void on_ready() override;
  void on_broken(const Status& cause) noexcept override;
  void on_failure(const Status& cause) noexcept override;

  /// Has `on_deadline` run after `delay`, or when the time limit is reached.
  void look_again_in(Clock::duration delay);
  /// The time limit has been reached. `hindrance` is what held the handshake up, if that is known.
  void expire(const std::string& hindrance = "");
  /// Such as "trying verbs". Empty while there is no socket.
  [[nodiscard]] std::string describe_step() const;
  [[nodiscard]] bool gives_socket_away() const noexcept {
    return channel_ && channel_->link.rail().can(HEDDLE_CAP_SOCKET);
  }
  /// Throws `Error` if ended connections have left too much behind for the worker to take on another.
  void check_leftovers() const;
  /// Creates this attempt's channel, on the rail of `route`, and returns its address. Throws `Error`.
  std::string create_channel(Rail& rail, const Candidate& candidate, const Routes& routes, const std::string& route);
  /// What a `propose` or an `agree` has after its Terms.
  struct PeerRoute {
    heddle_address address;
    std::optional<std::uint32_t> number;
  };
  /// The frame has been read up to its Terms. Throws `Error`.
  static PeerRoute peek_at_route(Frame frame);
  /// Reads the peer's Terms and address. Throws `Error`.
  void connect_channel(Frame& frame);
  /// Sends a frame whose last field is left out if it is empty.
  template <class... Fields>
  void send_with(std::optional<std::uint32_t> last, FrameKind kind, const Fields&... fields) {
    last ? socket_->send(kind, fields..., *last) : socket_->send(kind, fields...);
  }
  /// Gives up this attempt's channel, or the wait for its rail.
  void drop_channel(const Status& why) noexcept;
  /// Hands the socket and the channel to a session.
  Endpoint establish(const Status& broken = {});
  /// Tells the peer, and lets go of everything.
  void hang_up(const Status& cause) noexcept;

  Ref<WorkerParts> worker_;
  Preparation preparation_;
  std::chrono::nanoseconds time_limit_;
  Clock::time_point expiry_;
  std::unique_ptr<ControlSocket> socket_;
  std::shared_ptr<Channel> channel_;
  std::string greeting_;
  std::string peer_name_;  ///< A dialler's, for an `ExpectedPeer`.
  std::string peer_host_;
  std::uint32_t attempt_ = 0;
  bool is_paused_ = false;  ///< The frames that follow are another worker's to read.

 private:
  const bool is_dialler_;
  std::unique_ptr<RailPlan> plan_;  ///< The current attempt's, if it could have a bond.
};

}  // namespace heddle::detail
