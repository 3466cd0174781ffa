#pragma once

#include "connection/handshake.hpp"

namespace heddle::detail {

class Acceptor;

/// The listening side of one handshake.
class Responder final : public Handshake {
 public:
  Responder(Engine& engine, Acceptor& acceptor) noexcept : Handshake(engine), acceptor_(acceptor) {}

  void start(Descriptor socket, const Address& peer);
  void stop(const Status& cause) noexcept override;

 private:
  void on_connected() noexcept override;
  void handle(Frame& frame) override;
  void give_up_attempt(const Status& why) override;

  void on_abort(Frame& frame);
  void on_hello(Frame& frame);
  void on_propose(Frame& frame);
  void finish_if_ready();

  Acceptor& acceptor_;
  Status declined_;  ///< Why the latest attempt failed here.
  bool greeted_ = false;
  bool connected_ = false;
  bool dialler_is_ready_ = false;
};

}  // namespace heddle::detail
