#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "heddle/endpoint.hpp"
#include "heddle/export.hpp"
#include "heddle/operation.hpp"
#include "heddle/worker.hpp"

namespace heddle {

namespace detail {
class PeerState;

/// What a `Peer` reads without a call.
struct PeerHead {
  Endpoint live;
  bool has_unflushed = false;  ///< Something was sent on `live` after its last flush.
};
}  // namespace detail

struct PeerOptions {
  std::size_t size = sizeof(PeerOptions);  ///< Leave it: it lets later versions add fields.
  std::string greeting;                    ///< See `ConnectOptions`.
  std::string from;                        ///< Likewise.
  /// For each dial, in place of connect.timeout.
  std::chrono::nanoseconds dial_timeout = no_timeout;
  /// The pause after a failed dial doubles from the first of these up to the second. Each is then shortened by up to
  /// half, at random, so that the clients of one server do not all dial together.
  std::chrono::nanoseconds first_backoff = std::chrono::milliseconds(10);
  std::chrono::nanoseconds max_backoff = std::chrono::seconds(1);
  /// The most operations that may wait for the connection. Another ends with `Code::full`.
  std::size_t queue_limit = 4096;
  std::string secret;  ///< See `ConnectOptions`.
};

/// A listener's address, and the connection to it if there is one. It dials at first use, keeps dialling while any
/// operation waits, and dials again at the next use after a loss. Used on its worker's thread. It may outlive its
/// worker: its operations are then empty.
///
/// Operations wait for the connection in the order posted, for ever unless they have a timeout, and then go to the
/// endpoint. One that times out meanwhile names the last failure. They all fail at once for what dialling again cannot
/// mend: a malformed address or unknown host, a screen's refusal, another protocol or version, no provider in common,
/// or the worker's shutdown.
///
/// Nothing is ever sent again. An operation that was given to a connection fails with it.
class HEDDLE_API Peer {
 public:
  /// Does not dial. Throws `Error`.
  Peer(Worker& worker, std::string_view address, const PeerOptions& options = {});
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  /// Cancels the operations that wait for a connection, and drops its handle of the endpoint.
  ~Peer();

  /// Yields the live endpoint, once there is one.
  Operation<Endpoint> connect(const Options& options = {}) noexcept;

  /// The live endpoint, or an empty handle. It turns empty, like a callback, once the connection has ended, or earlier
  /// when a call of this class finds it dead. Copy it to post on it.
  [[nodiscard]] const Endpoint& endpoint() const noexcept { return head_.live; }
  /// Why the last dial failed, or the last connection ended. Success before the first of those, and while connected.
  [[nodiscard]] const Status& last_failure() const noexcept;
  [[nodiscard]] const std::string& address() const noexcept;

  // These are `Endpoint`'s calls. A timeout covers the wait for the connection too.

  HEDDLE_INLINE Operation<> send(Tag tag, Bytes data, const SendOptions& options = {}) noexcept {
    if (auto* home = detail::try_send(channel(), tag, data, options)) [[likely]]
      return sent(home);
    return post_send(tag, data, options);
  }
  HEDDLE_INLINE Operation<> send_active(HandlerId handler, Bytes header, Bytes payload = {},
                                        const SendOptions& options = {}) noexcept {
    if (auto* home = options.after_prior ? nullptr : detail::try_send_active(channel(), handler, header, payload))
      return sent(home);
    return post_send_active(handler, header, payload, options);
  }
  /// Messages that arrived before a connection ended stay receivable until the next is made.
  HEDDLE_INLINE Operation<Received> recv(Match match, MutableBytes buffer, const Options& options = {}) noexcept {
    if (!head_.live) [[unlikely]]
      return recv_unconnected(match, buffer, options);
    Operation<Received> receive =
        options.timeout == no_timeout ? head_.live.recv(match, buffer) : head_.live.recv(match, buffer, options);
    if (receive.ready() && !receive.status().ok()) [[unlikely]]
      retry_if_dead(receive, match, buffer, options);
    return receive;
  }

  /// It does not dial for its own sake. It ends with `Code::prior_failed`, once, if since the last flush a connection
  /// was lost with messages that no flush had covered, or a send found the queue full, or one that had to
  /// wait failed without a handle.
  Operation<> flush(const Options& options = {}) noexcept;
  /// Likewise, and closes the connection behind the operations that wait. Later ones end with `Code::closed`.
  Operation<> close(const Options& options = {}) noexcept;

 private:
  [[nodiscard]] detail::EndpointHead* channel() const noexcept { return detail::head_of(head_.live); }
  Operation<> sent(detail::Completions* const* home) noexcept {
    head_.has_unflushed = true;
    return Operation<>(detail::Ticket{nullptr, home});
  }
  Operation<> post_send(Tag tag, Bytes data, const SendOptions& options) noexcept;
  Operation<> post_send_active(HandlerId handler, Bytes header, Bytes payload, const SendOptions& options) noexcept;
  Operation<Received> recv_unconnected(Match match, MutableBytes buffer, const Options& options) noexcept;
  void retry_if_dead(Operation<Received>& failed, Match match, MutableBytes buffer, const Options& options) noexcept;

  detail::PeerHead head_;
  std::shared_ptr<detail::PeerState> state_;
};

}  // namespace heddle
