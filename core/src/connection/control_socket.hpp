#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/address.hpp"
#include "connection/byte_stream.hpp"
#include "peer/worker_parts.hpp"
#include "wire/frame.hpp"

namespace heddle::detail {

/// The TCP socket that carries a connection's handshake and close, and whose end reports the peer's death.
class ControlSocket {
 public:
  ControlSocket(Socket socket, const Address& peer)
      : stream_(std::make_unique<ByteStream>(std::move(socket))), peer_(peer) {}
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
  /// For a provider that goes on where the handshake has ended. Nothing else may be called afterwards.
  std::unique_ptr<ByteStream> release(bool stays_encrypted) noexcept;

  /// Starts to connect. `from` may be null. Throws `Error`.
  static std::unique_ptr<ControlSocket> dial(WorkerParts& worker, const Address& peer, const Address* from);
  static std::unique_ptr<ControlSocket> dial(WorkerParts& worker, Socket socket, const Address& peer);
  /// False while the dial goes on. Throws `Error` if it has failed.
  [[nodiscard]] bool has_connected() const;

  /// Both sides must now prove the secret, and then all frames are encrypted. Throws `Error`.
  void require_secret(std::string_view secret, bool is_dialler) { stream_->start_tls(secret, is_dialler); }
  /// Goes on with that. After `absent`, frames travel in the clear. Throws `Error` in place of `wrong` and `ended`.
  Tls::Proof prove_secret();
  [[nodiscard]] bool is_proving() const noexcept { return stream_->tls() && !stream_->tls()->is_proven(); }
  [[nodiscard]] bool has_begun_proof() const noexcept { return stream_->tls() && stream_->tls()->has_sent(); }
  [[nodiscard]] bool is_authenticated() const noexcept { return stream_->tls() && stream_->tls()->is_proven(); }

  /// Wakes `task` when there is something to read, or when dialling has ended.
  void watch_input(const Task& task);
  void watch_dialling(const Task& task);
  void unwatch() noexcept {
    if (worker_) worker_->reactor.unwatch(descriptor());
  }

  /// A failure is not reported here: the peer's last words may still be waiting, and `receive` finds the end after
  /// them.
  template <class... Fields>
  void send(FrameKind kind, const Fields&... fields) {
    write(Frame::encode(kind, fields...));
  }
  /// Just before the socket is closed: tells the peer why we give up, if it can still be told.
  void hang_up(const Status& cause) noexcept;
  /// Lets the peer see the end of the socket, while we can still see its own.
  void finish_sending() noexcept;

  /// The next whole frame, if there is one. Throws `Error` on garbage, and with `Code::peer_lost` at the socket's end.
  std::optional<Frame> receive();
  /// Whether `receive` has thrown because the peer's host could not be reached this way.
  [[nodiscard]] bool is_cut_off() const noexcept { return cut_off_by_ != 0; }
  /// Throws away input, and returns whether the socket has ended.
  bool skip_to_end() noexcept;

  /// How long ago the peer connected or last sent anything, by the kernel's record.
  [[nodiscard]] std::chrono::milliseconds silence() const noexcept;
  /// How long ago its kernel last sent anything, if only for the keep-alive.
  [[nodiscard]] std::chrono::milliseconds unanswered_for() const noexcept;
  [[nodiscard]] std::chrono::microseconds round_trip() const noexcept;
  [[nodiscard]] const Address& peer() const noexcept { return peer_; }
  [[nodiscard]] Address local() const { return Address::local_of(descriptor()); }

 private:
  [[nodiscard]] int descriptor() const noexcept { return stream_->descriptor; }
  void write(const std::string& frame) noexcept;
  bool read_more();

  WorkerParts* worker_ = nullptr;
  std::unique_ptr<ByteStream> stream_;
  Address peer_;
  std::string input_;
  int cut_off_by_ = 0;  ///< An errno.
};

/// The code and the printable reason in an `abort` frame.
Status read_abort(Frame& frame);

}  // namespace heddle::detail
