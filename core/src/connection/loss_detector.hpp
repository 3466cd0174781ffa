#pragma once

#include <memory>

#include "connection/control_socket.hpp"
#include "peer/worker_parts.hpp"

namespace heddle::detail {

/// Notices that a data path has stopped delivering while the control socket lives, where the provider would not.
///
/// At each look, a side that has sent more tells its peer on the control socket how many. The peer fails the connection
/// if they stay away. It counts looks and not time, and only those at which the messages should have come: while their
/// sender says that it is polling, or once they need no more of its progress. So neither side takes a busy one for
/// lost.
///
/// A read has no message to count. So while a side has lent a buffer, both send probes. While there is nothing to tell
/// or to wait for, no timer runs.
class LossDetector final : public Task {
 public:
  /// `socket` must live until the channel stops.
  LossDetector(std::shared_ptr<Channel> channel, ControlSocket& socket) noexcept
      : channel_(std::move(channel)), socket_(socket) {}

  void look_later() noexcept;
  void on_sent(Frame& frame);
  /// The close has given the final count.
  void stop_telling() noexcept { may_tell_ = false; }
  void stop(const Status& cause) noexcept override;

 private:
  void on_ready() override {}
  void on_deadline() override;

  [[nodiscard]] bool is_at_work() const noexcept;
  void tell();
  void probe() noexcept;
  void check_arrivals();

  std::shared_ptr<Channel> channel_;
  ControlSocket& socket_;
  std::uint64_t told_ = 0;
  std::uint64_t expected_ = 0;
  std::uint64_t received_at_last_look_ = 0;
  std::uint8_t looks_in_vain_ = 0;
  std::uint8_t looks_that_count_ = 0;  ///< While the peer is at work.
  bool peer_is_at_work_ = false;
  bool was_at_work_ = false;
  bool awaits_answer_ = false;  ///< Or the frames for a stopped peer would fill the socket.
  bool owes_answer_ = false;
  bool may_tell_ = true;
};

}  // namespace heddle::detail
