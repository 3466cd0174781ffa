#pragma once

#include "protocol/transfers.hpp"

namespace heddle::detail {

/// The pieces of batches whose buffer is device memory, or whose region is and no card reaches it. A lone put or get
/// of that kind is a batch of one.
///
/// A card that reaches the buffer uses it in place. Otherwise the bytes pass through the buffer's `Pipeline`, and
/// then through staging buffers or messages, as the region is served.
class DeviceTransfers final : public Protocol {
 public:
  DeviceTransfers(Link& link, Backlog& backlog, Transfers& transfers) noexcept
      : Protocol(link, backlog), transfers_(transfers) {}

  /// Like `Transfers::begin_piece`, to which it leaves those that are not its own.
  Request* begin_piece(Request& batch, const Piece& piece, bool writes) noexcept;

 private:
  enum Step : std::uint8_t { beginning, in_place, by_messages, through_staging, awaiting_reads };
  struct State {
    Remote remote;
    bool writes;
    bool is_served_by_messages;
    std::size_t stored;  ///< How much of a get has been given to the pipeline.
  };

  Posting post(Request& transfer) noexcept override;
  void on_work_done(Request& get) noexcept override;
  void let_go(Request& transfer, const Status& why) noexcept override {
    transfer.is_draining ? give_up_on_copies(transfer, why) : cut_short(transfer, why);
  }

  Step choose_way(Request& transfer);
  Posting put(Request& put) noexcept;
  Posting get(Request& get) noexcept;

  Transfers& transfers_;
};

}  // namespace heddle::detail
