#pragma once

#include "heddle/key.hpp"
#include "memory/range.hpp"
#include "protocol/protocol.hpp"
#include "protocol/rdma.hpp"

namespace heddle::detail {

class Batches;

/// Whether a key is one of this connection's, is not revoked, and grants the access. That of device memory does not.
inline bool permits(const Link& link, const KeyFields& key, Access access, std::uint64_t offset,
                    std::size_t length) noexcept {
  return link.keys.is_live(key) &&
         (key.access & static_cast<std::uint8_t>(access)) == static_cast<std::uint8_t>(access) &&
         lies_within(offset, length, key.length);
}

/// Why it does not. `Access::read_write` stands for an atomic.
[[gnu::cold]] Status denial(const Link& link, const KeyFields& key, Access access, std::uint64_t offset,
                            std::size_t length) noexcept;

/// Our puts and gets: the provider's own where both sides have them and can revoke them, and otherwise carried by
/// messages, which the peer's `Target` serves.
class Transfers final : public Protocol {
 public:
  Transfers(Link& link, Backlog& backlog, Batches& batches) noexcept : Protocol(link, backlog), batches_(batches) {}

  /// The limits have been agreed.
  void open() noexcept;
  /// Posts are refused from now on.
  void close() noexcept { longest_injected_ = longest_inline_ = 0; }
  [[nodiscard]] std::size_t longest_injected() const noexcept { return longest_injected_; }

  /// A put that the provider takes at once needs no request. False if nothing has been done.
  [[gnu::always_inline]] bool try_put(Link& link, Bytes data, const KeyFields& key,
                                      std::uint64_t offset) const noexcept {
    if (data.size() - 1 >= longest_inline_ || !permits(link, key, Access::write, offset, data.size())) [[unlikely]]
      return false;
    const bool is_written = data.size() <= longest_injected_
                                ? link.lane.inject_write(data, key.address + offset, key.secret)
                                : link.rail().memory().is_in_last_arena(data) &&
                                      link.lane.write_now(data, key.address + offset, key.secret);
    if (!is_written) [[unlikely]]
      return false;
    link.meter.put.note(data.size());
    return true;
  }

  /// If `options` has a notification, the timer is left for that to start.
  Ticket put(Bytes data, const KeyFields& key, std::uint64_t offset, const PutOptions& options) noexcept;
  Ticket get(MutableBytes buffer, const KeyFields& key, std::uint64_t offset,
             std::chrono::nanoseconds timeout) noexcept;

  /// Makes a transfer of one piece of the batch that is being posted. If null, the connection has failed.
  Request* begin_piece(Request& batch, const Piece& piece, bool writes) noexcept;

  /// Asks for a get that was another protocol's as a message. Once that is posted, the get is this one's.
  Posting take_over_get(Request& get, Remote remote) noexcept;

  void on_data(std::uint64_t id, Bytes data) noexcept;
  /// The last data.
  void on_got(std::uint64_t id, Bytes data) noexcept;
  void on_denied(std::uint64_t id) noexcept;

 private:
  enum Step : std::uint8_t { getting, putting, awaiting_data };

  template <Step First>
  Ticket start(MutableBytes buffer, const KeyFields& key, std::uint64_t offset, std::chrono::nanoseconds timeout,
               bool has_own_timer) noexcept;
  [[gnu::cold]] Ticket start_unusual(Access access, MutableBytes buffer, const KeyFields& key, std::uint64_t offset,
                                     std::chrono::nanoseconds timeout, bool has_own_timer) noexcept;
  Posting post(Request& transfer) noexcept override;
  void let_go(Request& transfer, const Status& why) noexcept override;
  bool post_whole(Link& link, Request& transfer, MutableBytes buffer, Remote remote, bool writes) noexcept;
  Posting post_by_provider(Request& transfer, bool writes) noexcept;
  Posting inject_put(Request& put) noexcept;
  Posting send_put(Request& put) noexcept;
  Posting send_get(Request& get, Remote remote) noexcept;
  void note_put_posted(Request& put) noexcept;

  Batches& batches_;
  std::size_t longest_injected_ = 0;
  std::size_t longest_inline_ = 0;  ///< More than that if the provider has `write_now`.
  std::size_t longest_whole_ = 0;
  std::size_t longest_in_order_ = 0;  ///< A message cannot overtake an earlier put of up to this size.
};

}  // namespace heddle::detail
