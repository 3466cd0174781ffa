#pragma once

#include "connection/handshake.hpp"

namespace heddle::detail {

class Lobby;

/// One of the listen.pending places of a listener, or of a worker that is assigned connections. Each is a copy of its
/// owner's, and is free again when that copy goes, on whatever thread.
using Place = std::shared_ptr<const void>;

inline bool has_room(const Place& owners, const Tuning& tuning) noexcept {
  return static_cast<std::size_t>(owners.use_count()) - 1 < tuning.listen_pending;
}

/// A dialler on its way to a lobby. It belongs to no worker meanwhile.
struct Arrival {
  std::unique_ptr<ControlSocket> socket;
  Place place;
  bool is_greeted = false;
  std::string peer_host;
  std::string greeting;
};

/// The listening side of one handshake.
class Responder final : public Handshake, public Hook<Responder> {
 public:
  Responder(WorkerParts& worker, Lobby& lobby) noexcept : Handshake(worker, false), lobby_(lobby) {}

  /// Throws `refusal` unless it is a success.
  void start(Arrival arrival, const Status& refusal);
  void stop(const Status& cause) noexcept override;

  /// Whether it has been silent so long that it should give its place to another.
  [[nodiscard]] bool is_idle(Clock::time_point now) const noexcept;
  /// Sends the dialler away, unless it has spoken after all. One of ours dials again.
  void make_way();

 private:
  void on_ready() override;
  void on_deadline() override;
  void on_connected() noexcept override;
  void handle(Frame& frame) override;
  void give_up_attempt(const Status& why) override;

  [[nodiscard]] bool is_on_this_host() const;
  void check_dialler();
  void prove_secret();
  void on_abort(Frame& frame);
  void on_hello(Frame& frame);
  void hand_over();
  void on_propose(Frame& frame);
  void find_proposed(std::size_t next_entry, const std::string& problems);
  void open_route(const Candidate& candidate, const Routes& routes);
  void agree(Rail& rail, const Candidate& candidate, const Routes& routes, const std::string& route);
  void send_agreement();
  void finish_if_ready();
  void send_away(const Status& why);
  void log_drop(const Status& cause) noexcept;

  Lobby& lobby_;
  Place place_;
  Mailbox destination_;
  Clock::time_point heard_;
  Clock::duration grace_{};                   ///< For its hello, while others wait for its place.
  std::string provider_;                      ///< The one that the dialler proposes.
  std::optional<Frame> proposal_;             ///< The rest of its frame, until that provider is open.
  Status declined_;                           ///< Why the latest attempt failed here.
  std::optional<std::uint32_t> route_count_;  ///< How many of ours may reach the dialler's, if the provider has routes.
  std::optional<std::string> address_;        ///< Our channel's, until the dialler has been told.
  unsigned looks_at_own_side_ = 0;            ///< While the agreement waits for it.
  bool greeted_ = false;
  bool was_assigned_ = false;
  bool connected_ = false;
  bool dialler_is_ready_ = false;
};

}  // namespace heddle::detail
