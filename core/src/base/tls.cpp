#include "base/tls.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "base/failure.hpp"

namespace heddle::detail {
namespace {

constexpr std::size_t longest_record = SSL3_RT_MAX_PLAIN_LENGTH;
static_assert(longest_record <= HEDDLE_SOCKET_AHEAD);
constexpr std::string_view identity = "heddle";

const char* take_reason() noexcept {
  const char* const reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason ? reason : "no reason is given";
}

void require(bool has_worked) {
  if (!has_worked) raise(Code::out_of_resources, "OpenSSL cannot set up TLS 1.3: {}", take_reason());
}

/// A place in a list of pieces.
struct Cursor {
  [[nodiscard]] char* data() const noexcept { return static_cast<char*>(pieces.front().iov_base) + offset; }
  [[nodiscard]] std::size_t size() const noexcept { return pieces.front().iov_len - offset; }
  void advance(std::size_t count) noexcept {
    for (offset += count; !pieces.empty() && offset >= pieces.front().iov_len; pieces = pieces.subspan(1))
      offset -= pieces.front().iov_len;
  }

  std::span<const iovec> pieces;
  std::size_t offset = 0;
};

}  // namespace

/// OpenSSL's own calls on a socket would raise SIGPIPE.
struct TlsCallbacks {
  static Tls& owner(BIO* socket) noexcept { return *static_cast<Tls*>(BIO_get_data(socket)); }

  static int outcome(BIO* socket, ssize_t count, int direction) noexcept {
    Tls& tls = owner(socket);
    BIO_clear_retry_flags(socket);
    if (count > 0) return static_cast<int>(count);
    tls.socket_error_ = count == 0 ? 0 : errno;
    tls.has_socket_failed_ = tls.socket_error_ != EAGAIN;
    if (!tls.has_socket_failed_) BIO_set_flags(socket, direction | BIO_FLAGS_SHOULD_RETRY);
    return -1;
  }

  static int write(BIO* socket, const char* data, int size) noexcept {
    Tls& tls = owner(socket);
    tls.has_sent_ = true;
    if (tls.is_updating_key_) {
      if (size > std::ssize(tls.key_update_) - tls.key_update_left_) return -1;
      std::memcpy(&tls.key_update_[tls.key_update_left_], data, size);
      tls.key_update_left_ += size;
      return size;
    }
    while (tls.key_update_left_ != 0) {
      const ssize_t count = ::send(tls.socket_, tls.key_update_.data(), tls.key_update_left_, MSG_NOSIGNAL | MSG_MORE);
      if (count <= 0) return outcome(socket, count, BIO_FLAGS_WRITE);
      std::shift_left(tls.key_update_.begin(), tls.key_update_.end(), count);
      tls.key_update_left_ -= static_cast<int>(count);
    }
    const int flags = MSG_NOSIGNAL | (tls.more_follows_ ? MSG_MORE : 0);
    return outcome(socket, ::send(tls.socket_, data, size, flags), BIO_FLAGS_WRITE);
  }

  static int read(BIO* socket, char* data, int size) noexcept {
    Tls& tls = owner(socket);
    if (!tls.has_received_) {
      const ssize_t seen = ::recv(tls.socket_, data, 1, MSG_PEEK);
      if (seen <= 0) return outcome(socket, seen, BIO_FLAGS_READ);
      tls.is_absent_ = *data != SSL3_RT_HANDSHAKE && *data != SSL3_RT_ALERT;
      if (tls.is_absent_) return -1;
      tls.has_received_ = true;
    }
    const ssize_t count = ::recv(tls.socket_, data, size, 0);
    tls.is_drained_ = count < size;
    return outcome(socket, count, BIO_FLAGS_READ);
  }

  static long control(BIO*, int command, long, void*) noexcept { return command == BIO_CTRL_FLUSH ? 1 : 0; }

  static unsigned give_key(SSL* ssl, const char* /*identity*/, unsigned char* key, unsigned room) noexcept {
    const auto& own = owner(SSL_get_rbio(ssl)).key_;
    if (room < own.size()) return 0;
    std::ranges::copy(own, key);
    return own.size();
  }

  static unsigned give_identity_and_key(SSL* ssl, const char* /*hint*/, char* name, unsigned name_room,
                                        unsigned char* key, unsigned room) noexcept {
    name[identity.copy(name, name_room - 1)] = '\0';
    return give_key(ssl, name, key, room);
  }

  /// Never freed, and neither is OpenSSL: a worker may be destroyed after `main`.
  struct Shared {
    Shared() {
      require(OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr) == 1);
      std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> made(SSL_CTX_new(TLS_method()), SSL_CTX_free);
      // A key from these callbacks goes with SHA-256. By default each session also agrees on a fresh key, so a secret
      // that leaks later opens no recording.
      require(made && SSL_CTX_set_min_proto_version(made.get(), TLS1_3_VERSION) == 1 &&
              SSL_CTX_set_ciphersuites(made.get(), "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256") == 1 &&
              SSL_CTX_set_num_tickets(made.get(), 0) == 1);
      SSL_CTX_set_psk_client_callback(made.get(), give_identity_and_key);
      SSL_CTX_set_psk_server_callback(made.get(), give_key);
      SSL_CTX_set_session_cache_mode(made.get(), SSL_SESS_CACHE_OFF);
      SSL_CTX_clear_options(made.get(), SSL_OP_ENABLE_MIDDLEBOX_COMPAT | SSL_OP_ALLOW_NO_DHE_KEX);
      SSL_CTX_set_mode(made.get(), SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
      socket_calls = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "heddle");
      require(socket_calls != nullptr);
      BIO_meth_set_write(socket_calls, write);
      BIO_meth_set_read(socket_calls, read);
      BIO_meth_set_ctrl(socket_calls, control);
      context = made.release();
    }

    SSL_CTX* context;
    BIO_METHOD* socket_calls;
  };

  static const Shared& shared() {
    static const Shared only;
    return only;
  }
};

void Tls::prepare() { TlsCallbacks::shared(); }

Tls::Tls(int socket, std::string_view secret, bool is_dialler, std::uint32_t records_a_key)
    : ssl_(SSL_new(TlsCallbacks::shared().context), SSL_free), socket_(socket), records_a_key_(records_a_key) {
  // OpenSSL limits the length of a key, and we do not limit a secret's.
  require(ssl_ && EVP_Digest(secret.data(), secret.size(), key_.data(), nullptr, EVP_sha256(), nullptr) == 1);
  BIO* const calls = BIO_new(TlsCallbacks::shared().socket_calls);
  require(calls != nullptr);
  BIO_set_data(calls, this);
  BIO_set_init(calls, 1);
  SSL_set_bio(ssl_.get(), calls, calls);
  if (!is_dialler) {
    SSL_set_accept_state(ssl_.get());
    return;
  }
  // No certificate is trusted, so a listener that offers one in place of the secret fails.
  SSL_set_verify(ssl_.get(), SSL_VERIFY_PEER, nullptr);
  SSL_set_connect_state(ssl_.get());
}

Tls::~Tls() { OPENSSL_cleanse(key_.data(), key_.size()); }

/// As an errno, or 0 for the end of the input.
int Tls::last_error(int result) noexcept {
  const int kind = SSL_get_error(ssl_.get(), result);
  if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE) return EAGAIN;
  const bool lacks_memory = ERR_GET_REASON(ERR_peek_error()) == ERR_GET_REASON(ERR_R_MALLOC_FAILURE);
  reason_ = take_reason();
  if (kind == SSL_ERROR_ZERO_RETURN) return 0;
  if (kind == SSL_ERROR_SYSCALL && has_socket_failed_) return socket_error_;
  return lacks_memory ? ENOMEM : EBADMSG;
}

Tls::Proof Tls::prove() noexcept {
  ERR_clear_error();
  const int result = SSL_do_handshake(ssl_.get());
  if (result == 1) {
    is_proven_ = SSL_session_reused(ssl_.get()) == 1;
    return is_proven_ ? Proof::done : Proof::wrong;
  }
  const int error = last_error(result);
  if (is_absent_) return Proof::absent;
  if (error == EAGAIN) return Proof::pending;
  return error == EBADMSG ? Proof::wrong : Proof::ended;
}

/// OpenSSL reads nothing while an update is unwritten, so two sides with full sockets would wait for each other for
/// ever. We take it off its hands, and send it before the next record.
void Tls::update_key() noexcept {
  records_ = 0;
  is_updating_key_ = true;
  if (SSL_key_update(ssl_.get(), SSL_KEY_UPDATE_NOT_REQUESTED) == 1) SSL_do_handshake(ssl_.get());
  is_updating_key_ = false;
}

std::ptrdiff_t Tls::write_record(const void* data, std::size_t size) noexcept {
  if (begun_ == 0 && ++records_ >= records_a_key_) update_key();
  const int result = SSL_write(ssl_.get(), data, static_cast<int>(size));
  begun_ = result > 0 ? 0 : size;
  if (result > 0) return result;
  const int error = last_error(result);
  return error == 0 ? -EPIPE : -error;
}

std::ptrdiff_t Tls::write(std::span<const iovec> pieces) noexcept {
  ERR_clear_error();
  std::size_t total = 0;
  for (const iovec& piece : pieces) total += piece.iov_len;
  Cursor from{pieces};
  std::array<char, longest_record> joined;
  for (std::size_t done = 0; done < total;) {
    const std::size_t size = begun_ != 0 ? begun_ : std::min(total - done, longest_record);
    const char* const record = from.size() >= size ? from.data() : joined.data();
    for (std::size_t taken = 0; taken < size;) {
      const std::size_t part = std::min(size - taken, from.size());
      if (record == joined.data()) std::memcpy(&joined[taken], from.data(), part);
      from.advance(part);
      taken += part;
    }
    more_follows_ = done + size < total;
    const std::ptrdiff_t result = write_record(record, size);
    more_follows_ = false;
    if (result < 0) return done != 0 && result == -EAGAIN ? static_cast<std::ptrdiff_t>(done) : result;
    done += size;
  }
  return static_cast<std::ptrdiff_t>(total);
}

std::ptrdiff_t Tls::read(std::span<const iovec> pieces) noexcept {
  ERR_clear_error();
  std::ptrdiff_t done = 0;
  for (Cursor to{pieces}; !to.pieces.empty() && read_error_ == EAGAIN;) {
    const int result = SSL_read(ssl_.get(), to.data(), static_cast<int>(std::min(to.size(), longest_record)));
    if (result <= 0) {
      read_error_ = last_error(result);
      // So that the descriptor shows a failure that comes behind good bytes.
      if (read_error_ != EAGAIN) ::shutdown(socket_, SHUT_RD);
      break;
    }
    to.advance(result);
    done += result;
    if (!reads_ahead_ || (is_drained_ && SSL_has_pending(ssl_.get()) == 0)) break;
  }
  return done != 0 ? done : -read_error_;
}

void Tls::read_ahead() noexcept {
  constexpr std::size_t buffer_size = 4 * longest_record + 1024;
  SSL_set_default_read_buffer_len(ssl_.get(), buffer_size);
  SSL_set_read_ahead(ssl_.get(), 1);
  reads_ahead_ = true;
}

}  // namespace heddle::detail
