#pragma once

#include "protocol/protocol.hpp"

namespace heddle::detail {

/// Our flushes. One starts when all before it have ended, and then asks the provider or the peer to confirm arrival.
///
/// Those see only a child of it. So the flush can end at any time, and then holds no place in the backlog.
class Flushes final : public Protocol {
 public:
  Flushes(Link& link, Backlog& backlog) noexcept : Protocol(link, backlog) {}

  Ticket start(std::chrono::nanoseconds timeout) noexcept;
  /// For a close, which needs no handle.
  void start_last() noexcept;
  void on_flushed(std::uint64_t id) noexcept;

 private:
  enum Step : std::uint8_t { unposted, awaiting_answer };

  Request* begin() noexcept;
  Posting post(Request& request) noexcept override;
  Posting confirm_arrival(Request& child) noexcept;
};

}  // namespace heddle::detail
