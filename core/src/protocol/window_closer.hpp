#pragma once

#include "protocol/protocol.hpp"

namespace heddle::detail {

/// Closes the windows of one connection, each as a child of the request that must wait for that.
class WindowCloser final : public Protocol {
 public:
  WindowCloser(Link& link, Backlog& backlog) noexcept : Protocol(link, backlog) {}

  /// Takes the lease over. The child never fails. Null if memory has run out: the connection has then stopped, which
  /// has closed the window, and may have ended `parent`.
  Request* close(Request& parent, Lease& window) noexcept;

 private:
  Posting post(Request& closing) noexcept override;
  void on_work_done(Request& closing) noexcept override;
  /// It can only wait. If that takes too long the connection is aborted, which closes the window too.
  void let_go(Request& /*closing*/, const Status& /*why*/) noexcept override {}
  void end_without_peer(Request& /*closing*/, const Status& /*why*/) noexcept override {}
};

}  // namespace heddle::detail
