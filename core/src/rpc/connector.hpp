#pragma once

#include "heddle/peer.hpp"
#include "rpc/router.hpp"
#include "rpc/step.hpp"

namespace heddle::rpc::detail {

/// A client's connection: it dials, says hello, waits to be welcomed, and watches for the end.
class Connector {
 public:
  /// Throws `Error`.
  Connector(Caller& owner, Router& router, std::string_view address, const PeerOptions& options);
  Connector(Caller& owner, Router& router, Endpoint server);
  ~Connector() { forget(); }

  /// The connection, while it takes requests. Otherwise empty.
  [[nodiscard]] Endpoint& open() noexcept { return open_; }
  /// The connection, for as long as answers may come by it.
  [[nodiscard]] const Endpoint& current() const noexcept { return current_; }
  [[nodiscard]] const std::string& address() const noexcept { return address_; }
  /// Why there is no open connection, with `Code::unavailable`.
  [[nodiscard]] Status why_not_open() const noexcept;

  /// Works towards an open connection, for as long as the owner wants one.
  void connect() noexcept;
  /// It has refused a post, so it is ending. Answers may still come.
  void stop_posting(const Status& cause) noexcept;
  void on_notice(const wire::Notice& notice) noexcept;
  /// For good.
  void stop() noexcept;

 private:
  void dial();
  void greet(Endpoint server);
  void drop(const Status& cause) noexcept;
  void forget() noexcept;

  Caller& owner_;
  Router& router_;
  std::string address_;
  std::optional<Peer> peer_;  ///< Unless the connection was given.
  Endpoint current_;
  Endpoint open_;
  bool is_welcomed_ = false;
  Status last_failure_;
  Step step_;  ///< The dial, the wait for the welcome, or the pause after a connection that brought none.
  Step watch_;
};

}  // namespace heddle::rpc::detail
