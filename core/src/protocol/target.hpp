#pragma once

#include "protocol/exposure.hpp"
#include "protocol/protocol.hpp"

namespace heddle::detail {

/// Serves the peer's puts, gets, atomics and flushes that come as messages.
class Target final : public Protocol {
 public:
  Target(Link& link, Backlog& backlog, const Regions& regions) noexcept : Protocol(link, backlog), regions_(regions) {}

  // `secret` names a region.

  void on_put(std::uint64_t secret, std::uint64_t offset, Bytes data) noexcept;
  void on_get(std::uint64_t secret, const wire::Get& get) noexcept;
  void on_atomic(std::uint64_t secret, const wire::Atomic& atomic) noexcept;
  void on_flush(std::uint64_t id) noexcept { begin_answer(confirming, id); }

 private:
  enum Step : std::uint8_t { confirming, returning_value, returning_data };
  struct State {
    std::uint64_t question;  ///< The peer's request.
    std::uint64_t old_value;
    std::uint64_t secret;
    std::uint64_t offset;
  };

  [[nodiscard]] const Exposure* find(std::uint64_t secret) const noexcept;
  /// Null unless the region grants all of it, and then the connection has failed.
  std::byte* resolve(std::uint64_t secret, std::uint64_t offset, std::uint64_t length, Access wanted) noexcept;
  Request* begin_answer(Step step, std::uint64_t question) noexcept;
  Posting post(Request& answer) noexcept override;
  Posting return_data(Request& answer) noexcept;

  const Regions& regions_;
  unsigned unanswered_ = 0;
};

}  // namespace heddle::detail
