#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/address.hpp"
#include "base/socket.hpp"
#include "peer/worker_parts.hpp"
#include "wire/frame.hpp"

namespace heddle::detail {

/// The TCP socket that carries a connection's handshake and close, and whose end reports the peer's death.
class ControlSocket {
 public:
  ControlSocket(Socket socket, const Address& peer) noexcept : socket_(std::move(socket)), peer_(peer) {}
  ControlSocket(const ControlSocket&) = delete;
  ControlSocket& operator=(const ControlSocket&) = delete;
  ~ControlSocket() { unwatch(); }

  /// Gives it to a worker, under that worker's settings. Throws `Error`.
  void attach(WorkerParts& worker);
  /// Takes it away again, for another thread.
  void detach() noexcept {
    unwatch();
    worker_ = nullptr;
  }

  /// Starts to connect. `from` may be null. Throws `Error`.
  static std::unique_ptr<ControlSocket> dial(WorkerParts& worker, const Address& peer, const Address* from);
  /// Once a dialled socket is writable: throws `Error` if it did not connect.
  void check_dialled() const;

  /// Wakes `task` when there is something to read, or when dialling has ended.
  void watch_input(const Task& task);
  void watch_dialling(const Task& task);
  void unwatch() noexcept {
    if (worker_) worker_->reactor.unwatch(socket_.get());
  }

  /// A failure is not reported here: the peer's last words may still be waiting, and `receive` finds the end after
  /// them.
  template <class... Fields>
  void send(FrameKind kind, const Fields&... fields) {
    write(Frame::encode(kind, fields...));
  }
  /// Tells the peer why we give up, if it can still be told.
  void send_abort(const Status& cause) noexcept;
  /// Likewise, just before the socket is closed.
  void hang_up(const Status& cause) noexcept;
  /// Lets the peer see the end of the socket, while we can still see its own.
  void finish_sending() noexcept;

  /// The next whole frame, if there is one. Throws `Error` on garbage, and with `Code::peer_lost` at the socket's end.
  std::optional<Frame> receive();
  /// Throws away input, and returns whether the socket has ended.
  bool skip_to_end() noexcept;

  /// How long ago the peer connected or last sent anything, by the kernel's record.
  [[nodiscard]] std::chrono::milliseconds silence() const noexcept;
  [[nodiscard]] const Address& peer() const noexcept { return peer_; }
  [[nodiscard]] Address local() const { return Address::local_of(socket_.get()); }

 private:
  void write(const std::string& frame) noexcept;
  bool read_more();

  WorkerParts* worker_ = nullptr;
  Socket socket_;
  Address peer_;
  std::string input_;
};

/// The code and the printable reason in an `abort` frame.
Status read_abort(Frame& frame);

}  // namespace heddle::detail
