#pragma once

#include <memory>
#include <optional>

#include "connection/bond_monitor.hpp"
#include "connection/control_socket.hpp"
#include "connection/lane_opener.hpp"
#include "connection/loss_detector.hpp"
#include "peer/worker_parts.hpp"

namespace heddle::detail {

/// The control plane of an established connection: it notices the peer's death, and runs the close.
///
/// To close, each side finishes its own operations and sends `closing` with its count of messages. Once that many have
/// arrived it sends `closed`. A side that has both sent and received `closed` may disconnect.
/// The close fails on both sides if either says, in its `closing`, that it has lost an operation: see `Fence`.
///
/// A side whose close times out only because its peer is busy sends `left`, with the counts that let the peer finish
/// the close alone.
///
/// A provider may take the control socket for its data. It then carries these frames too. So does a bond, beside the
/// socket, and then each arrives twice.
class Session final : public Task, private LinkWatcher {
 public:
  /// Takes over from a handshake. `broken` is a failure that the provider has already reported, if any. `opener` is
  /// null unless the channel has a bond.
  static Endpoint start(WorkerParts& worker, std::unique_ptr<ControlSocket>& socket, std::shared_ptr<Channel>& channel,
                        std::shared_ptr<LaneOpener> opener, const Status& broken);
  explicit Session(WorkerParts& worker) noexcept : worker_(&worker) {}
  ~Session() override;

  Ticket close(std::chrono::nanoseconds timeout) noexcept;
  Ticket closed() noexcept;
  /// For `Endpoint::abort`.
  void abort() noexcept;
  /// Begins the close, and may destroy the session.
  void drop_last_handle() noexcept;

 private:
  /// What the peer's `left` says.
  struct LastCounts {
    std::uint64_t sent;
    std::uint64_t received;
  };

  void on_ready() override;
  void on_deadline() override;
  void stop(const Status& cause) noexcept override;
  void shut_down(const Status& cause) noexcept override;
  Ticket wind_up(const Status& cause, std::chrono::nanoseconds timeout) noexcept override;
  void on_connected() noexcept override;
  void on_control(std::string_view bytes) noexcept override;
  void on_broken(const Status& cause) noexcept override;
  void on_failure(const Status& cause) noexcept override { stop(cause); }
  void on_activity() noexcept override;
  void on_send() noexcept override { loss_detector_->look_later(); }
  void on_released() noexcept override;

  void take_control_socket();
  void start_bond();
  bool handle_for_bond(Frame& frame);
  [[nodiscard]] bool can_lose_socket() const noexcept;
  bool go_on_without_socket() noexcept;
  template <class... Fields>
  void tell(FrameKind kind, const Fields&... fields);
  void begin_close() noexcept;
  bool renew_deadline();
  void read_frames() noexcept;
  void note_peer_failure() noexcept;
  void handle(Frame& frame);
  void advance_close();
  [[nodiscard]] Status explain_timeout() const;
  void leave_busy_peer(const Status& why);
  void end_without_peer() noexcept;
  [[nodiscard]] const char* doubt_after(const LastCounts& peers) const noexcept;
  void end(const Status& outcome) noexcept;
  [[nodiscard]] Status result_of_close() const noexcept;
  /// For a `close` or a `closed()`, whose failure tells its caller of all that was lost.
  Ticket ended(const Status& status) noexcept;
  void end_all(RequestQueue& waiters, const Status& status) noexcept;
  void wind_down() noexcept;
  void depart() noexcept;
  [[nodiscard]] const std::string& peer() const noexcept { return channel_->link.info.peer_address; }

  Ref<WorkerParts> worker_;
  std::unique_ptr<ControlSocket> socket_;  ///< Null if the provider has it.
  std::shared_ptr<Channel> channel_;
  std::shared_ptr<Session> while_held_;          ///< Itself, while its endpoint has a handle.
  std::shared_ptr<LossDetector> loss_detector_;  ///< Only with feature::idle_counts.
  std::shared_ptr<LaneOpener> opener_;           ///< Only with a bond, like the next.
  std::shared_ptr<BondMonitor> monitor_;
  RequestQueue closers_;
  RequestQueue watchers_;
  std::optional<Status> peer_failure_;  ///< What the control socket says has become of the peer.
  std::optional<Status> outcome_;       ///< How the connection ended.
  Status loss_;                         ///< What a `closing` has said was lost.
  std::optional<std::uint64_t> peer_count_;
  std::optional<LastCounts> last_counts_;
  std::uint64_t headway_ = 0;                            ///< When the close's deadline was last set.
  std::optional<std::chrono::nanoseconds> own_timeout_;  ///< A close's, in place of close.timeout.
  bool has_close_deadline_ = false;
  bool ended_in_good_order_ = false;
  bool sent_closing_ = false;
  bool sent_closed_ = false;
  bool got_closed_ = false;
  bool socket_has_closing_ = false;  ///< The peer's has come that way.
  bool is_lingering_ = false;
  bool peer_let_go_ = false;
  bool got_ready_ = false;
  bool has_departed_ = false;
};

}  // namespace heddle::detail
