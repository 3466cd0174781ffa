#pragma once

#include <memory>
#include <string_view>

#include "base/address.hpp"
#include "connection/lobby.hpp"
#include "heddle/listener.hpp"

namespace heddle::detail {

/// What a `Listener` is. At most listen.pending of its connections are in their handshake or wait to be accepted.
/// Further diallers take the place of silent ones, or wait in the kernel's queue while there are handshakes. If only an
/// `accept` can free a place, they are told so, and dial again.
class Acceptor final : public Lobby {
 public:
  /// Throws `Error`.
  static std::shared_ptr<Acceptor> start(WorkerParts& worker, std::string_view address, ListenOptions options);
  Acceptor(WorkerParts& worker, std::string_view address, ListenOptions options);

  [[nodiscard]] const Address& address() const noexcept { return address_; }
  void stop(const Status& cause) noexcept override;

 private:
  [[nodiscard]] std::string_view secret() const noexcept override { return secret_; }
  [[nodiscard]] Mailbox direct(std::string_view address, std::string_view greeting) const override;
  void on_ready() override;
  void on_deadline() override;
  bool take_one();
  bool put_off_one();
  bool refuse_one(const Status& why);
  void rest(Clock::duration time);

  ListenOptions options_;
  std::string secret_;
  Socket socket_;
  Address address_;
  Place places_ = std::make_shared<char>();
  Descriptor spare_;  ///< Given up for a moment when there is no other, to tell a dialler so.
};

}  // namespace heddle::detail
