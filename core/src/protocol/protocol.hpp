#pragma once

#include "pipeline/pipeline.hpp"
#include "protocol/backlog.hpp"

namespace heddle::detail {

/// How a transfer to this region of the peer's fails, once its key has been revoked.
[[gnu::cold]] Status revocation(const Link& link, std::uint64_t region) noexcept;

/// One state machine of a connection. It keeps its steps in `Request::step`, and the rest in the request's driver
/// state. This base has what is the same for all of them: giving up, and the care of the caller's buffer.
class Protocol : public Poster {
 public:
  /// The provider has given back all the work of a request that is not draining.
  virtual void on_work_done(Request& /*request*/) noexcept {}

  void withdraw(Request& request, const Status& why) noexcept final;
  void cancel(Request& request, const Status& why) noexcept final;
  void time_out(Request& request, const Status& why) noexcept final;
  void abandon(Request& request, const Status& why) noexcept final {
    if (request.holds_buffer()) cancel(request, why);
  }
  void on_child_ended(Request& parent) noexcept final;
  void on_copies_ended(Request& request) noexcept final;
  Meter* meter(Request& /*request*/) noexcept final { return &link_.meter; }

 protected:
  Protocol(Link& link, Backlog& backlog) noexcept : link_(link), backlog_(backlog) {}
  ~Protocol() = default;

  [[nodiscard]] Completions& completions() const noexcept { return backlog_.completions; }

  /// Does what it can to end a request that has started, short of harming any other. One that the provider or the peer
  /// will soon finish may be left to succeed. The peer then has its grace, unless this clears `is_giving_up`.
  virtual void let_go(Request& request, const Status& why) noexcept;
  /// The grace is over. Unless this ends the request, the connection is aborted.
  virtual void end_without_peer(Request& request, const Status& why) noexcept { give_up_on_copies(request, why); }
  /// For a child, which is any protocol's.
  static void let_child_go(Request& child, const Status& why) noexcept {
    static_cast<Protocol*>(child.driver)->let_go(child, why);
  }
  /// The request posts no more, and fails once the provider has given its buffer back.
  void cut_short(Request& request, const Status& why) noexcept;
  /// Fails a request that has posted everything, if it waits for messages that have been copied. Those may yet arrive.
  void give_up_on_copies(Request& request, const Status& why) noexcept;
  /// Fails a transfer whose key has been revoked, and then returns true.
  bool end_if_revoked(Request& transfer) noexcept {
    if (!link_.keys.is_revoked(transfer.region)) [[likely]]
      return false;
    cut_short(transfer, revocation(link_, transfer.region));
    return true;
  }
  /// For an answer that names no request of ours.
  void reject_unless_given_up(std::string_view why) noexcept {
    if (!link_.has_given_up) link_.reject(why);
  }

  /// The request that the peer names. Null unless it is this protocol's, and waits at that step.
  Request* named(std::uint64_t id, std::uint8_t step) noexcept {
    Request* request = completions().pool.find(id);
    return request && request->driver == this && request->step == step ? request : nullptr;
  }

  /// Takes a request out of its queue, to wait for the peer or the provider.
  static void park(Request& request, std::uint8_t step) noexcept {
    leave<InQueue>(request);
    request.step = step;
    request.started = true;
  }

  /// A deadline can be kept only if the buffer can be had back.
  [[nodiscard]] bool must_copy(const Request& request) const noexcept {
    return request.is_timed && !link_.info.abortable;
  }
  /// Whether a rendezvous may use the caller's buffer as it is. Device memory must have its lease already.
  [[nodiscard]] bool may_lend(const Request& request) const noexcept {
    return link_.has(feature::pull) && (request.buffer.pieces.empty() || request.buffer.lease) && !must_copy(request);
  }
  /// Whether the buffer is device memory that the card can use in place. For local access it then has its lease.
  [[nodiscard, gnu::cold]] bool card_reaches(Request& request, std::uint32_t access) noexcept;
  /// How a request that `needs_card` fails if it cannot have one. `otherwise` is the cause, unless this side has one.
  [[nodiscard, gnu::cold]] Status why_no_card(const Request& request, std::string_view otherwise) const noexcept;
  /// Gets a lease on the first `length` bytes of the buffer. One that cannot be registered is copied, and not tried
  /// again for each piece. False if it cannot be copied either, and then the request has ended.
  [[nodiscard, gnu::always_inline]] bool register_once(Request& request, std::size_t length, std::uint32_t access,
                                                       const char* verb) noexcept {
    if (request.is_checked) return true;
    request.is_checked = true;
    const MutableBytes memory(request.buffer.data, length);
    return link_.rail().memory().try_lend(memory, access, request.buffer.lease) || lend(request, length, access, verb);
  }
  /// Likewise for a buffer that messages carry. A short one is not checked, as `memcpy` would not check it.
  [[nodiscard]] bool check_once(Request& request, std::size_t length, bool is_written, const char* verb) noexcept;

  /// Likewise for a rendezvous that cannot use the buffer as it is.
  [[nodiscard]] bool prepare_to_copy(Request& request, std::size_t length, bool is_written, const char* verb) noexcept {
    if (length == 0 || !needs_card(request.buffer)) return check_once(request, length, is_written, verb);
    return end_for_bad_buffer(request, why_no_card(request, "the peer has to copy this message"), verb);
  }
  /// The next bytes of a buffer of any kind, up to `most`. If those of device memory are not here yet, retry.
  [[nodiscard]] static std::optional<Body> next_body(Request& request, std::size_t most, Bytes prefix = {}) noexcept;
  /// `size` more bytes have left the caller's buffer for one of ours. After the last, the request drains.
  void note_copied(Request& request, std::size_t size) noexcept;
  /// Stores the next bytes that the peer has sent for a request, which may be null. True if they were its last,
  /// and it may end now. One in device memory drains by itself.
  bool store_data(Request* request, Bytes data) noexcept;

  Link& link_;
  Backlog& backlog_;

 private:
  bool store_in_pieces(Request& request, Bytes data) noexcept;
  bool forget_copies(Request& request) noexcept;
  [[nodiscard]] std::uint64_t signs_of_life(const Request& request) const noexcept;
  [[nodiscard]] bool waits_for_gpu(Request& request) const noexcept;
  void look_at_peer(Request& request) noexcept;
  bool lend(Request& request, std::size_t length, std::uint32_t access, const char* verb) noexcept;
  [[gnu::cold]] bool end_for_bad_buffer(Request& request, const Status& fault, const char* verb) noexcept;
};

}  // namespace heddle::detail
