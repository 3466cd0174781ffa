#pragma once

#include "connection/control_socket.hpp"
#include "connection/interface.hpp"

namespace heddle::detail {

/// Makes the socket of a further lane, for a provider that takes sockets.
///
/// The listener opens a port on its interface for just this, and tells the dialler of it and of a random token over the
/// lanes that they have. The dialler connects and says `join` with the token, and the listener answers `ready`. Where
/// the connection is encrypted, the token is also the key of the new socket's TLS.
class LaneSocket {
 public:
  /// `task` is woken whenever `advance` may get further.
  LaneSocket(WorkerParts& worker, const Task& task, bool is_encrypted) noexcept
      : worker_(worker), task_(task), is_encrypted_(is_encrypted) {}
  LaneSocket(const LaneSocket&) = delete;
  LaneSocket& operator=(const LaneSocket&) = delete;
  ~LaneSocket();

  // These throw `Error`.

  /// It admits only `dialler`'s host. Gives the address to dial.
  Address listen(const Interface& own, const Address& dialler);
  [[nodiscard]] const std::string& token() const noexcept { return token_; }
  void dial(const Interface& own, const Address& listener, std::string token);
  /// Gives the socket once it is ready.
  std::unique_ptr<ByteStream> advance();

 private:
  enum class Stage : std::uint8_t { dialling, accepting, proving, joining };

  void accept();
  void begin_proof();

  WorkerParts& worker_;
  const Task& task_;
  const bool is_encrypted_;
  bool is_dialler_ = false;
  Stage stage_ = Stage::accepting;
  Address peer_;
  std::string token_;
  Socket listening_;
  std::unique_ptr<ControlSocket> socket_;
};

}  // namespace heddle::detail
