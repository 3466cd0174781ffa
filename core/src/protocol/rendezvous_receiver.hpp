#pragma once

#include "match/offer_index.hpp"
#include "match/source.hpp"
#include "protocol/protocol.hpp"
#include "protocol/rdma.hpp"

namespace heddle::detail {

/// The receiving side of a long message: see `RendezvousSender`.
class RendezvousReceiver final : public Protocol, public OfferTaker {
 public:
  RendezvousReceiver(Link& link, Backlog& backlog) noexcept : Protocol(link, backlog) {}

  bool prepare(Request& receive, const wire::Offer& offer) noexcept override;
  void accept(Request& receive, Tag tag, const wire::Offer& offer) noexcept override;
  void refuse(const wire::Offer& offer) noexcept override;

  /// False if `id` names none of its receives.
  bool on_data(std::uint64_t id, Bytes data) noexcept;
  void on_cut(std::uint64_t id) noexcept;
  /// For an offer that is not kept. Throws if memory runs out.
  void on_recall(std::uint64_t send);
  /// The provider has finished some of a receive's work, and has more.
  void on_piece_pulled(Request& receive) noexcept;
  /// How often that has happened.
  [[nodiscard]] std::uint64_t pieces() const noexcept { return pieces_; }

 private:
  enum Step : std::uint8_t { pulling, awaiting_pull, asking, awaiting_data, releasing };
  struct State {
    std::uint64_t send;  ///< The peer's request.
    Remote remote;
    wire::Kind answer;
    Clock::time_point told_at;  ///< When its sender last heard from it. Zero before the first piece.
  };

  Posting post(Request& receive) noexcept override;
  void on_work_done(Request& receive) noexcept override;
  void let_go(Request& receive, const Status& why) noexcept override;
  void end_without_peer(Request& receive, const Status& why) noexcept override;

  bool prepare_pieces(Request& receive, std::size_t length, bool is_pullable) noexcept;
  Posting pull(Request& receive) noexcept;
  Posting ask(Request& receive) noexcept;
  Posting answer(Request& receive) noexcept;
  void release_sender(Request& receive) noexcept;
  void stop_taking(Request& receive, const Status& why, wire::Kind answer) noexcept;
  void end_before_answer(Request& receive) noexcept;
  static std::optional<std::uint64_t> unanswered_send(Request& receive) noexcept;

  OfferIndex<Request, unanswered_send> index_;
  std::uint64_t pieces_ = 0;
};

}  // namespace heddle::detail
