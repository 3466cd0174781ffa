#pragma once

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

 private:
  enum Step : std::uint8_t { pulling, awaiting_pull, asking, awaiting_data, releasing, refusing };
  struct State {
    std::uint64_t send;  ///< The peer's request.
    Remote remote;
  };

  Posting post(Request& receive) noexcept override;
  void on_work_done(Request& receive) noexcept override;
  void time_out(Request& receive, const Status& why) noexcept override;

  Posting pull(Request& receive) noexcept;
  Posting ask(Request& receive) noexcept;
  Posting answer(Request& receive) noexcept;
  void release_sender(Request& receive) noexcept;
  bool begin_answer(Step step, std::uint64_t send) noexcept;
};

}  // namespace heddle::detail
