#pragma once

#include <string_view>

#include "heddle/status.hpp"

namespace heddle::detail {

/// How the data plane of a connection calls its control plane: first the handshake, then the session.
class LinkWatcher {
 public:
  virtual void on_connected() noexcept {}
  /// A message has come before the channel was opened. It is refused unless the watcher opens the channel now.
  virtual void on_early_message() noexcept {}
  /// The provider has the control socket, and the peer has sent this frame on it.
  virtual void on_control(std::string_view /*frame*/) noexcept {}
  /// The provider reports the connection broken. The watcher must stop the channel.
  virtual void on_broken(const Status& cause) noexcept = 0;
  /// This side gives the connection up. The watcher must stop the channel.
  virtual void on_failure(const Status& cause) noexcept = 0;
  /// While closing: something has arrived or ended.
  virtual void on_activity() noexcept {}
  /// With `feature::idle_counts`: a message is about to be posted.
  virtual void on_send() noexcept {}
  virtual void on_released() noexcept {}

 protected:
  ~LinkWatcher() = default;
};

}  // namespace heddle::detail
