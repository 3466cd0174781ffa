#pragma once

#include "protocol/ordering.hpp"
#include "request/completions.hpp"

namespace heddle::detail {

/// One connection's unfinished requests, whichever protocol has them. It admits them, ends them in a way that keeps
/// flushes in order, and fails them when the connection stops.
class Backlog {
 public:
  Backlog(Link& link, Completions& worker) noexcept
      : completions(worker), ordering(link), link_(link), limit_(link.tuning.backlog) {}

  // Admission.

  [[nodiscard]] bool has_room() const noexcept { return link_.refusal.ok() && size() < limit_; }
  /// Why a new send or transfer is refused, if it is.
  [[nodiscard]] Status admission(bool after_prior = false) const noexcept;
  /// A send or transfer that ends at once, with nothing done. The fence learns of it.
  [[gnu::cold]] Ticket refuse_post(Fence::Kind kind, const Status& why) noexcept;
  /// Likewise, for one that was not admitted, or found no memory for its request.
  [[gnu::cold]] Ticket refuse_unstarted(Fence::Kind kind) noexcept {
    const Status why = admission();
    return refuse_post(kind, why.ok() ? Status(Code::out_of_resources) : why);
  }
  /// Any other operation that ends at once.
  Ticket ended(Status status) noexcept { return completions.ended(std::move(status), &link_.meter); }
  Ticket writable() noexcept;

  // Beginning. Null if memory has run out.

  /// One of our sends, transfers or flushes.
  [[gnu::always_inline]] Request* begin(Poster& protocol, MutableBytes buffer = {}) noexcept {
    Request* request = completions.begin(&protocol);
    if (!request) [[unlikely]]
      return nullptr;
    request->is_outgoing = true;
    request->buffer.hold(buffer);
    request->order = ordering.fence.next_order();
    outgoing_.push_back(*request);
    link_.meter.backlog.add();
    return request;
  }
  [[gnu::always_inline]] Request* begin_transfer(Poster& protocol, MutableBytes buffer = {}) noexcept {
    Request* request = begin(protocol, buffer);
    if (!request) [[unlikely]]
      return nullptr;
    request->is_transfer = true;
    ordering.add_transfer(*request);
    return request;
  }
  /// A part of the batch or flush that is being posted, and goes just before it. If null, the connection has failed.
  Request* begin_child(Request& parent, Poster& protocol, MutableBytes buffer = {}) noexcept;
  /// Such a part that is one piece of a batch, and has the batch's place among the transfers.
  Request* begin_piece(Request& batch, Poster& protocol, const Piece& piece) noexcept {
    Request* child = begin_child(batch, protocol, {piece.data, piece.length});
    if (!child) return nullptr;
    child->region = piece.region;
    child->is_timed = batch.is_timed;
    ordering.add_piece(*child, batch);
    return child;
  }
  /// An answer that the peer waits for. If null, the connection has failed.
  Request* begin_answer(Poster& protocol) noexcept;
  /// A receive that has matched an offer.
  void add_receive(Request& request, Poster& protocol) noexcept {
    request.driver = &protocol;
    receives_.push_back(request);
  }

  using Requests = List<Request, InBacklog>;
  [[nodiscard]] Requests& receives() noexcept { return receives_; }
  [[nodiscard]] Requests& answers() noexcept { return answers_; }
  /// `visit` may end the child, but not the parent.
  template <class Visit>
  void for_each_child(Request& parent, Visit visit) noexcept {
    auto next = outgoing_.iterator_to(parent);
    while (next != outgoing_.begin() && std::prev(next)->is_piece && std::prev(next)->parent == parent.id) --next;
    while (&*next != &parent) visit(*next++);
  }
  [[nodiscard]] bool is_oldest(const Request& request) const noexcept { return &request == &outgoing_.front(); }

  // Ending.

  /// The request has nothing more to post, and ends once the provider has given its work back.
  void drain(Request& request) noexcept {
    leave<InQueue>(request);
    request.started = request.is_draining = true;
    if (request.in_flight == 0) finish_unqueued(request);
  }
  /// Ends a request now, with the status that it holds.
  void finish(Request& request) noexcept {
    leave<InQueue>(request);
    finish_unqueued(request);
  }
  /// Likewise, for one that is in no queue.
  void finish_unqueued(Request& request) noexcept;
  [[gnu::always_inline]] void finish_inline(Request& request) noexcept {
    unlink<InBacklog>(request);
    request.buffer.lease.reset();
    if (!request.is_outgoing) return completions.end_unqueued(request);
    if (!request.is_piece) link_.meter.backlog.subtract();
    ++headway_;
    if (request.is_flush || !request.status.ok()) [[unlikely]] {
      end_with_fence(request);
    } else {
      ordering.note_end(request);
      completions.succeed(request);
    }
    if (!writers_.empty() || (!outgoing_.empty() && outgoing_.front().awaits_earlier)) [[unlikely]]
      start_next();
  }

  // The end of the connection.

  /// Posts are refused from now on.
  void refuse_writers() noexcept { completions.end_all(writers_, link_.refusal); }
  /// This side's caller has asked for the close, which therefore does not answer for posts that are refused from now.
  void note_own_close() noexcept { has_own_close_ = true; }
  /// The link has stopped: fails every request as soon as its buffer is safe.
  void fail_all() noexcept;
  /// A flush tells its caller that earlier buffers are free, so even a failed one waits its turn.
  void end_failed_flushes() noexcept;
  [[nodiscard]] bool has_lent() const noexcept;
  /// The peer has let go of our memory, or died.
  void reclaim_lent() noexcept;
  /// The rail is closing, and will give nothing back.
  void drop_in_flight() noexcept;

  /// Whether any of its requests waits for a copy of device memory.
  [[nodiscard]] bool has_copies() const noexcept;
  /// Our operations that have not ended.
  [[nodiscard]] std::size_t size() const noexcept { return link_.meter.backlog.get(); }
  /// Grows while those get somewhere.
  [[nodiscard]] std::uint64_t headway() const noexcept { return headway_; }
  void note_headway(const Request& request) noexcept { headway_ += request.is_outgoing ? 1 : 0; }

  Completions& completions;
  Ordering ordering;

 private:
  void end_with_fence(Request& request) noexcept;
  void start_next() noexcept;

  Link& link_;
  std::size_t limit_;
  Requests outgoing_;  ///< Oldest first.
  Requests receives_;
  Requests answers_;
  RequestQueue writers_;
  std::uint64_t headway_ = 0;
  bool has_own_close_ = false;
};

}  // namespace heddle::detail
