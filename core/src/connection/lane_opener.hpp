// What both sides share of opening a bond's further lanes, one at a time. The frames are the bond's shared notes.
//
//     dialler                         listener
//                               <-    want, at a large transfer or a silent lane
//     lane (a port, an address) ->    takes a port that may reach it, and connects
//     connects                  <-    lane_agreed (its port and address), or lane_declined
//     proves the path, and opens it
//
// So ports are paired by proof. If that fails, the dialler asks again, and names the listener's ports that have failed.
#pragma once

#include <map>

#include "connection/lane_socket.hpp"
#include "connection/preparation.hpp"
#include "connection/rail_plan.hpp"

namespace heddle::detail {

class LaneOpener : public Task {
 public:
  /// In a `lane` frame, for one that shares its ports with no other.
  static constexpr std::uint32_t no_twin = UINT32_MAX;

  /// Why a listener says `want`.
  enum class Want : std::uint8_t { bulk, silence, spare };

  LaneOpener(WorkerParts& worker, std::shared_ptr<Channel> channel, RailPlan plan) noexcept;

  /// The bond has changed.
  void on_change();
  /// False if it is no frame of these. Throws `Error`.
  virtual bool handle(Frame& frame) = 0;
  /// The connection has ended.
  void finish() noexcept;
  void stop(const Status& cause) noexcept final { channel_->link.fail(cause); }

 protected:
  /// Does the next step, if one is due.
  virtual void advance() = 0;
  /// The current attempt has failed on this side.
  virtual void give_up_attempt(const Status& why) = 0;

  void on_ready() final;
  void shut_down(const Status& /*cause*/) noexcept final { finish(); }

  template <class... Fields>
  void tell(FrameKind kind, const Fields&... fields) {
    bond_.send_frame(Frame::encode(kind, fields...), false);
  }
  /// Runs a step of the current attempt, which is given up if that throws `Error`.
  template <class Step>
  void attempt(Step step) try {
    step();
  } catch (const Error& error) {
    give_up_attempt(error.status());
  }
  /// Opens the rail of `port_`, creates the lane on it, and calls `then` with its address.
  void create_lane(bool is_dialler, std::function<void(std::string_view)> then);
  /// Throws `Error`.
  void connect_lane(std::string_view address);
  /// That of the current attempt. Null before it is created, or once it has been dropped.
  [[nodiscard]] BondedLane* lane() const noexcept;
  /// Unless its lane is open, that is dropped.
  void end_attempt(const Status& why = {}) noexcept;

  [[nodiscard]] bool takes_sockets() const noexcept { return plan_.first_rail->can(HEDDLE_CAP_SOCKET); }
  [[nodiscard]] std::size_t healthy_lanes_on(const std::string& port) const noexcept;
  /// Whether another port may be taken into use.
  [[nodiscard]] bool wants_rail() const noexcept;
  /// Whether a second lane must be kept open, since none could be arranged once the first had failed.
  [[nodiscard]] bool needs_spare() const noexcept;
  /// Ports that have failed less lately are tried first. It is 0 for one that never has.
  [[nodiscard]] std::uint64_t last_failure(const std::string& port) const noexcept;

  Ref<WorkerParts> worker_;
  std::shared_ptr<Channel> channel_;
  Bond& bond_;
  const RailPlan plan_;
  std::uint32_t serial_ = 0;  ///< Of the latest attempt.
  std::string port_;          ///< Ours in the current attempt. Empty while there is none.
  std::unique_ptr<LaneSocket> socket_;
  bool has_lane_ = false;  ///< The current attempt has created one.

 private:
  Preparation preparation_;
  std::map<std::string, std::uint64_t> failures_;
  std::uint64_t failure_count_ = 0;
};

}  // namespace heddle::detail
