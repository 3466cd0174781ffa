#pragma once

#include "connection/control_socket.hpp"

namespace heddle::detail {

/// Gives a bond its clock, and its way to the control socket.
///
/// That socket may run over a card that fails. The connection then goes on without it, if a lane still answers. From
/// there on the lanes are probed now and then, since only they can show that the peer has died.
class BondMonitor final : public Task, public BondWatcher {
 public:
  /// `socket` must live until the channel stops. It is null if a provider has it, or it was lost.
  BondMonitor(std::shared_ptr<Channel> channel, const std::unique_ptr<ControlSocket>& socket) noexcept
      : channel_(std::move(channel)), socket_(socket) {}

  /// `why` ends the connection, unless a lane answers soon.
  void on_socket_lost(const Status& why) noexcept;

  void stop(const Status& cause) noexcept override { channel_->link.fail(cause); }

 private:
  void send_note(Bytes note) override;
  [[nodiscard]] bool has_socket() const noexcept override { return socket_ != nullptr; }
  void look_later() noexcept override;
  void on_ready() override {}
  void on_deadline() override;
  void shut_down(const Status& /*cause*/) noexcept override { channel_->worker.reactor.remove(*this); }

  std::shared_ptr<Channel> channel_;
  const std::unique_ptr<ControlSocket>& socket_;
  bool has_lost_socket_ = false;
  Status doubt_;  ///< Why it was lost, until a lane has answered.
};

}  // namespace heddle::detail
