#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "connection/address.hpp"
#include "heddle/listener.hpp"
#include "worker/engine.hpp"

namespace heddle::detail {

class Responder;

/// What a `Listener` is. At most listen.pending connections are in their handshake or wait to be accepted; further
/// diallers wait in the kernel's queue.
class Acceptor final : public Task {
 public:
  /// Throws `Error`.
  static std::shared_ptr<Acceptor> start(Engine& engine, std::string_view address, ListenOptions options);
  Acceptor(Engine& engine, std::string_view address, ListenOptions options);

  Ticket accept() noexcept;
  [[nodiscard]] const Address& address() const noexcept { return address_; }
  void stop(const Status& cause) noexcept override;

  // For responders.
  [[nodiscard]] std::optional<std::string> screen(std::string_view address, std::string_view greeting) const;
  void on_established(Responder& responder, Endpoint endpoint);
  void on_dropped(Responder& responder) noexcept;

 private:
  void on_ready() override;
  void on_deadline() override;
  bool take_one();
  [[nodiscard]] bool has_room() const noexcept;
  void update_watch() noexcept;

  EngineRef engine_;
  ListenOptions options_;
  Descriptor socket_;
  Address address_;
  bool resting_ = false;
  Status stopped_;
  std::set<Responder*> responders_;
  std::deque<Endpoint> established_;
  RequestQueue waiters_;
};

}  // namespace heddle::detail
