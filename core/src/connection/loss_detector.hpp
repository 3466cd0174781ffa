#pragma once

#include <memory>

#include "connection/control_socket.hpp"
#include "peer/worker_parts.hpp"

namespace heddle::detail {

/// Notices that the last messages of a burst were lost, which a provider without connections may not report.
///
/// Any other loss shows as a gap in the messages' numbers. So a side that has gone idle tells its peer, on the control
/// socket, how many it has sent. The peer fails the connection if they stay away for peer.timeout. While there is
/// nothing to tell or to wait for, no timer runs.
class LossDetector final : public Task {
 public:
  /// `socket` must live until the channel stops.
  LossDetector(std::shared_ptr<Channel> channel, ControlSocket& socket) noexcept
      : channel_(std::move(channel)), socket_(socket) {}

  /// The provider has finished every message that was posted.
  void on_all_sent() noexcept;
  /// The peer has sent this many.
  void expect(std::uint64_t count) noexcept;
  /// The close has given the final count.
  void stop_telling() noexcept { may_tell_ = false; }
  void stop(const Status& cause) noexcept override;

 private:
  void on_ready() override {}
  void on_deadline() override;

  [[nodiscard]] Clock::duration period() const noexcept;
  void start_timer() noexcept;
  bool tell_if_idle();
  bool check_arrivals();

  std::shared_ptr<Channel> channel_;
  ControlSocket& socket_;
  std::uint64_t told_ = 0;
  std::uint64_t expected_ = 0;
  std::uint64_t sent_at_last_look_ = 0;
  std::uint64_t received_at_last_look_ = 0;
  Clock::duration waited_{};
  bool may_tell_ = true;
};

}  // namespace heddle::detail
