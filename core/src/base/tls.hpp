// TLS 1.3 with a pre-shared key, through OpenSSL. Nothing else in Heddle does any cryptography.
#pragma once

#include <sys/uio.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

struct ssl_st;

namespace heddle::detail {

/// One side of a session, on a socket that does not block and that outlives it.
class Tls {
 public:
  /// Starts OpenSSL, which reads files and takes some milliseconds. So call it outside progress. Throws `Error`.
  static void prepare();

  /// A key protects at most `records_a_key`. AES-GCM allows about three times the default. Throws `Error`.
  Tls(int socket, std::string_view secret, bool is_dialler, std::uint32_t records_a_key = 1 << 23);
  Tls(const Tls&) = delete;
  Tls& operator=(const Tls&) = delete;
  ~Tls();

  enum class Proof {
    pending,  ///< Call again when there is input.
    done,     ///< Both sides have the secret.
    absent,   ///< The peer has sent something else than TLS, which is still to be read.
    wrong,    ///< The peer has another secret, or the handshake was changed or replayed.
    ended,    ///< The peer has hung up.
  };
  Proof prove() noexcept;
  [[nodiscard]] bool is_proven() const noexcept { return is_proven_; }
  [[nodiscard]] bool has_sent() const noexcept { return has_sent_; }
  /// OpenSSL's words for the last failure.
  [[nodiscard]] const char* reason() const noexcept { return reason_; }

  // These keep the contracts of `heddle_socket`'s `send` and `receive`.

  std::ptrdiff_t write(std::span<const iovec> pieces) noexcept;
  /// Until `read_ahead`, it gives at most one record, and takes nothing after that from the socket.
  std::ptrdiff_t read(std::span<const iovec> pieces) noexcept;
  /// All that follows on the socket is TLS.
  void read_ahead() noexcept;

 private:
  friend struct TlsCallbacks;

  void update_key() noexcept;
  std::ptrdiff_t write_record(const void* data, std::size_t size) noexcept;
  int last_error(int result) noexcept;

  std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
  int socket_;
  std::array<unsigned char, 32> key_{};
  const char* reason_ = "";
  std::uint32_t records_a_key_;
  std::uint32_t records_ = 0;
  std::array<char, 44> key_update_{};  ///< Its record, which has 27 bytes, until the socket has taken it.
  int key_update_left_ = 0;
  std::size_t begun_ = 0;  ///< The size of a record that the socket has not wholly taken.
  int socket_error_ = 0;   ///< Of its last call: an errno, or 0 at the end of its input.
  int read_error_ = EAGAIN;
  bool has_socket_failed_ = false;
  bool is_proven_ = false;
  bool is_absent_ = false;
  bool has_sent_ = false;
  bool has_received_ = false;
  bool is_updating_key_ = false;
  bool more_follows_ = false;
  bool reads_ahead_ = false;
  bool is_drained_ = false;
};

}  // namespace heddle::detail
