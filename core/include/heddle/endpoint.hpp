#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "heddle/counters.hpp"
#include "heddle/detail.hpp"
#include "heddle/export.hpp"
#include "heddle/key.hpp"
#include "heddle/message.hpp"
#include "heddle/operation.hpp"
#include "heddle/options.hpp"

namespace heddle {

class Endpoint;
class Message;

namespace detail {

/// How every `Channel` starts, so that a handle can be copied without a call.
struct EndpointHead {
  std::atomic<std::size_t> handles = 0;
  void* user = nullptr;
};

/// Begins the close, and may free the channel.
HEDDLE_API void drop_last_handle(EndpointHead* channel) noexcept;

// The commonest calls, whose arguments and results stay in registers. The channel may be null. A `try` returns the home
// of its ticket if the operation completed inline, and otherwise null, having done nothing.
HEDDLE_API HEDDLE_HOT Completions* const* try_send(EndpointHead* channel, Tag tag, Bytes data) noexcept;
HEDDLE_API HEDDLE_HOT Completions* const* try_send_immediate(EndpointHead* channel, Tag tag, Bytes data,
                                                             std::uint32_t immediate) noexcept;
HEDDLE_API HEDDLE_HOT Completions* const* try_send_active(EndpointHead* channel, HandlerId handler, Bytes header,
                                                          Bytes payload) noexcept;
HEDDLE_API HEDDLE_HOT Completions* const* try_put(EndpointHead* channel, Bytes data, const KeyFields& key,
                                                  std::uint64_t offset) noexcept;
HEDDLE_API Ticket send(EndpointHead* channel, Tag tag, Bytes data, const SendOptions& options) noexcept;
HEDDLE_API Ticket send_active(EndpointHead* channel, HandlerId handler, Bytes header, Bytes payload,
                              const SendOptions& options) noexcept;
HEDDLE_API Ticket put(EndpointHead* channel, Bytes data, const KeyFields& key, std::uint64_t offset,
                      const PutOptions& options) noexcept;
HEDDLE_API Ticket get(EndpointHead* channel, MutableBytes buffer, const KeyFields& key, std::uint64_t offset,
                      std::chrono::nanoseconds timeout) noexcept;
HEDDLE_API HEDDLE_HOT Ticket receive(EndpointHead* channel, Match match, MutableBytes buffer) noexcept;
HEDDLE_INLINE Completions* const* try_send(EndpointHead* channel, Tag tag, Bytes data,
                                           const SendOptions& options) noexcept {
  if (options.after_prior) return nullptr;
  return options.immediate == 0 ? try_send(channel, tag, data)
                                : try_send_immediate(channel, tag, data, options.immediate);
}
inline EndpointHead* head_of(const Endpoint& endpoint) noexcept;
}  // namespace detail

/// What a connection runs on, and where its protocols change. The library owns it, and may add fields at the end.
struct EndpointInfo {
  std::string provider;  ///< Such as "verbs" or "ofi:tcp".
  std::string path;      ///< The provider's data path on this side, such as "mlx5" or "rdm".
  std::string device;
  bool emulated = false;  ///< Software stands in for a card on either side, so timings mean nothing.

  std::string peer_address;  ///< The far end of the control socket.
  std::string peer_host;     ///< The peer's host name, as the peer gives it.
  std::string greeting;      ///< What the dialler passed to `connect`, on both sides.

  bool one_sided = false;  ///< Put and get are the provider's own. Otherwise messages carry them.
  /// The provider can cut this one connection. Otherwise, after a failure, operations may end only when the peer
  /// answers or dies.
  bool abortable = false;
  /// Put, get and flush end even if the peer makes no progress. They may still wait behind an earlier send, once
  /// messages that the peer has not polled fill its receive queue.
  bool target_free = false;
  std::size_t inline_limit = 0;          ///< A send of up to this size goes to the device within its descriptor.
  std::size_t rendezvous_threshold = 0;  ///< A send of this size or more waits for its receive.
  std::size_t inline_put_limit = 0;      ///< As `inline_limit`, for a put.
  std::size_t fragment_size = 0;         ///< Data that is copied moves in pieces of this size. A longer list waits too.
  std::size_t copy_limit = 0;            ///< Up to this size, a buffer is copied rather than registered.
  std::size_t transfer_limit = 0;        ///< Registered memory moves in pieces of this size.
  bool revocable = false;                ///< Never set: `Region::revoke` always asks the peer.
  bool can_sleep = false;  ///< The provider wakes its worker. Otherwise one that sleeps wakes every 200 us, to look.
  bool device_atomics = false;  ///< Both sides' devices have atomics: see `ExposeOptions`.
  bool authenticated = false;   ///< Both sides have proved the secret.
  bool encrypted = false;       ///< All their data is encrypted, which only `tcp` does.
  /// What the provider uses for this connection, such as the MTU that was agreed. "rails" is how many are in use now.
  std::vector<Detail> details;
};

/// One port or interface that an endpoint uses, or has used.
struct RailInfo {
  std::string device;       ///< Such as "mlx5_1/1" or "eth2".
  std::string peer_device;  ///< The one that it is paired with, or was last. Empty if that is not known.
  std::uint32_t lanes = 0;  ///< Its open queue pairs or sockets. 0 while it is out of use.
  /// Of the large transfers that this side has spread over its rails. A long send counts at its receiver, which pulls.
  std::uint64_t striped_bytes = 0;
  std::uint64_t failures = 0;  ///< Lanes that were lost.
};

/// One end of a connection. Used on its worker's thread. Copies share the connection, and when the last is destroyed
/// it closes in the background.
///
/// Buffers may be any host memory or device `Memory`, of any size and alignment, and belong to the operation until it
/// ends. Posting never throws or blocks. On a dead endpoint the operation ends at once with the cause, and with a full
/// backlog with `Code::full`. On an empty handle it is empty.
class HEDDLE_API Endpoint {
 public:
  Endpoint() noexcept = default;
  explicit Endpoint(detail::EndpointHead* channel) noexcept : channel_(channel) {
    if (channel_) channel_->handles.fetch_add(1, std::memory_order_relaxed);
  }
  Endpoint(const Endpoint& other) noexcept : Endpoint(other.channel_) {}
  Endpoint(Endpoint&& other) noexcept : channel_(std::exchange(other.channel_, nullptr)) {}
  Endpoint& operator=(Endpoint other) noexcept {
    std::swap(channel_, other.channel_);
    return *this;
  }
  HEDDLE_INLINE ~Endpoint() {
    if (channel_ && channel_->handles.fetch_sub(1, std::memory_order_acq_rel) == 1) detail::drop_last_handle(channel_);
  }

  explicit operator bool() const noexcept { return channel_ != nullptr; }

  /// Ends when `data` is reusable, which may be only once the peer has posted the matching receive. Messages match in
  /// the order sent.
  HEDDLE_INLINE Operation<> send(Tag tag, Bytes data) noexcept {
    if (auto* home = detail::try_send(channel_, tag, data)) [[likely]]
      return Operation<>(detail::Ticket{nullptr, home});
    return Operation<>(detail::send(channel_, tag, data, {}));
  }
  HEDDLE_INLINE Operation<> send(Tag tag, Bytes data, const SendOptions& options) noexcept {
    if (auto* home = detail::try_send(channel_, tag, data, options)) [[likely]]
      return Operation<>(detail::Ticket{nullptr, home});
    return Operation<>(detail::send(channel_, tag, data, options));
  }
  Operation<> send(Tag tag, Gather data, const SendOptions& options = {}) noexcept;
  /// Sends it only if that can end at once, so that nothing is left to wait for. Otherwise it returns false, for
  /// whatever reason, having done nothing. Then use `send`: trying again may never succeed.
  [[nodiscard]] HEDDLE_INLINE bool try_send(Tag tag, Bytes data, const SendOptions& options = {}) noexcept {
    return detail::try_send(channel_, tag, data, options) != nullptr;
  }

  /// Sends an active message to the peer's handler. The header, of up to `max_header` bytes, is copied now. It ends
  /// when `payload` is reusable, which may be only once the handler has taken or refused it. Handlers run in the order
  /// sent.
  HEDDLE_INLINE Operation<> send_active(HandlerId handler, Bytes header, Bytes payload = {}) noexcept {
    if (auto* home = detail::try_send_active(channel_, handler, header, payload)) [[likely]]
      return Operation<>(detail::Ticket{nullptr, home});
    return Operation<>(detail::send_active(channel_, handler, header, payload, {}));
  }
  HEDDLE_INLINE Operation<> send_active(HandlerId handler, Bytes header, Bytes payload,
                                        const SendOptions& options) noexcept {
    if (auto* home = options.after_prior ? nullptr : detail::try_send_active(channel_, handler, header, payload))
      return Operation<>(detail::Ticket{nullptr, home});
    return Operation<>(detail::send_active(channel_, handler, header, payload, options));
  }
  Operation<> send_active(HandlerId handler, Bytes header, Gather payload, const SendOptions& options = {}) noexcept;
  /// See `try_send`.
  [[nodiscard]] HEDDLE_INLINE bool try_send_active(HandlerId handler, Bytes header, Bytes payload = {}) noexcept {
    return detail::try_send_active(channel_, handler, header, payload) != nullptr;
  }

  /// Receives from this peer only. Fails if the endpoint dies with no such message left.
  Operation<Received> recv(Match match, MutableBytes buffer) noexcept {
    return Operation<Received>(detail::receive(channel_, match, buffer));
  }
  Operation<Received> recv(Match match, MutableBytes buffer, const Options& options) noexcept;
  Operation<Received> recv(Match match, Scatter buffers, const Options& options = {}) noexcept;
  /// Like a receive, but it takes nothing: the message stays for the next one.
  Operation<Received> probe(Match match, const Options& options = {}) noexcept;
  /// See `Worker::claim`.
  Operation<Message> claim(Match match, const Options& options = {}) noexcept;

  /// Writes `data` at `offset` within the key's range. Ends when `data` is reusable; `flush` tells of arrival. A
  /// message that is posted after it has succeeded arrives after it. Puts, gets and atomics that are under way are
  /// unordered, among themselves and against messages that are not marked `after_prior`.
  HEDDLE_INLINE Operation<> put(Bytes data, const Key& key, std::uint64_t offset = 0) noexcept {
    if (auto* home = detail::try_put(channel_, data, key.fields_, offset)) [[likely]]
      return Operation<>(detail::Ticket{nullptr, home});
    return Operation<>(detail::put(channel_, data, key.fields_, offset, {}));
  }
  HEDDLE_INLINE Operation<> put(Bytes data, const Key& key, std::uint64_t offset, const PutOptions& options) noexcept {
    if (auto* home = options.notify ? nullptr : detail::try_put(channel_, data, key.fields_, offset))
      return Operation<>(detail::Ticket{nullptr, home});
    return Operation<>(detail::put(channel_, data, key.fields_, offset, options));
  }
  Operation<> put(Bytes data, const Key& key, const PutOptions& options) noexcept { return put(data, key, 0, options); }
  Operation<> put(Gather data, const Key& key, std::uint64_t offset = 0, const PutOptions& options = {}) noexcept;

  /// Fills `buffer` from `offset` within the key's range.
  Operation<> get(MutableBytes buffer, const Key& key, std::uint64_t offset = 0, const Options& options = {}) noexcept {
    return Operation<>(detail::get(channel_, buffer, key.fields_, offset, options.timeout));
  }
  Operation<> get(MutableBytes buffer, const Key& key, const Options& options) noexcept {
    return get(buffer, key, 0, options);
  }
  Operation<> get(Scatter buffers, const Key& key, std::uint64_t offset = 0, const Options& options = {}) noexcept;

  /// Many transfers, to any of the peer's regions, as one operation. The list is copied. If a key lacks a range or
  /// right, none is made. After any other failure, some may have been.
  Operation<> put_batch(std::span<const Put> puts, const PutOptions& options = {}) noexcept;
  Operation<> get_batch(std::span<const Get> gets, const Options& options = {}) noexcept;

  /// These change the 64-bit word at `offset`, which must be aligned in the owner's memory, and yield its old value.
  /// The key must allow both reading and writing. After a failure the word may or may not have changed.
  Operation<std::uint64_t> fetch_add(const Key& key, std::uint64_t offset, std::uint64_t addend,
                                     const Options& options = {}) noexcept;
  Operation<std::uint64_t> swap(const Key& key, std::uint64_t offset, std::uint64_t value,
                                const Options& options = {}) noexcept;
  Operation<std::uint64_t> compare_swap(const Key& key, std::uint64_t offset, std::uint64_t expected,
                                        std::uint64_t value, const Options& options = {}) noexcept;

  /// Ends when every earlier operation that goes out on this endpoint has arrived or failed. If one has failed whose
  /// handle was detached, or destroyed unread, this ends with `Code::prior_failed`. So does every later flush, until
  /// the status of one has been read, or given to a callback. Its own timeout or cancel aborts nothing.
  Operation<> flush(const Options& options = {}) noexcept;

  /// Ends when the backlog has room again.
  Operation<> writable(const Options& options = {}) noexcept;

  /// Refuses new posts on both sides, lets earlier ones finish, and succeeds only if all of them were delivered. It
  /// needs the peer's progress, and aborts at its timeout or, without one, after `close.timeout` without headway.
  /// Messages that have arrived stay receivable. Cancelling it only stops the waiting. After a failure of which no
  /// caller has been told, it ends with `Code::prior_failed`; so does the peer's, unless a handle still holds that
  /// failure.
  Operation<> close(const Options& options = {}) noexcept;

  /// Drops the connection now. Its operations end with `Code::aborted`, each once its buffer is safe.
  void abort() noexcept;

  /// Ends when the connection has: successfully after an orderly close, and otherwise with the cause. By then its
  /// operations have ended, and the peer can no longer reach a region through it.
  Operation<> closed(const Options& options = {}) noexcept;

  /// 0 for an empty handle.
  [[nodiscard]] EndpointId id() const noexcept;
  /// Valid while a handle of this endpoint lives.
  [[nodiscard]] const EndpointInfo& info() const noexcept;
  /// Those that it has used so far, the first one first. Throws `Error` if memory runs out.
  [[nodiscard]] std::vector<RailInfo> rails() const;

  /// Any thread may call this one, on a handle that stays as it is meanwhile.
  [[nodiscard]] Counters counters() const noexcept {
    Counters result;
    read_counters(result);
    return result;
  }

  /// A pointer for the caller's own use, shared by all copies of the handle.
  [[nodiscard]] void* user() const noexcept { return channel_ ? channel_->user : nullptr; }
  void set_user(void* pointer) noexcept {
    if (channel_) channel_->user = pointer;
  }

 private:
  friend detail::EndpointHead* detail::head_of(const Endpoint& endpoint) noexcept;
  void read_counters(Counters& counters) const noexcept;

  detail::EndpointHead* channel_ = nullptr;
};

inline detail::EndpointHead* detail::head_of(const Endpoint& endpoint) noexcept { return endpoint.channel_; }

}  // namespace heddle
