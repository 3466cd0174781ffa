#pragma once

#include "protocol/exposure.hpp"
#include "protocol/protocol.hpp"

namespace heddle::detail {

/// Serves the peer's puts, gets, atomics and flushes that come as messages.
///
/// A get or an atomic whose region has gone fails alone. A put cannot: it has already succeeded at its sender, and a
/// notification may be following it.
class Target final : public Protocol {
 public:
  Target(Link& link, Backlog& backlog, const Grants& grants) noexcept : Protocol(link, backlog), grants_(grants) {}

  void on_put(std::uint64_t region, std::uint64_t offset, Bytes data) noexcept;
  void on_get(std::uint64_t region, const wire::Get& get) noexcept;
  void on_atomic(std::uint64_t region, const wire::Atomic& atomic) noexcept;
  void on_stop_get(std::uint64_t id) noexcept;
  /// How the copy of a put into device memory has failed, if one has.
  [[nodiscard]] const Status& lost_put() const noexcept { return lost_put_; }
  void on_flush(std::uint64_t id) noexcept { begin_answer(confirming, id); }

 private:
  enum Step : std::uint8_t { confirming, denying, returning_value, returning_data };
  struct State {
    std::uint64_t question;  ///< The peer's request.
    std::uint64_t old_value;
    std::uint64_t region;
    std::uint64_t offset;
  };

  [[nodiscard]] bool has_gone(std::uint64_t region) const noexcept {
    return !grants_.find(region) && grants_.has_given(region);
  }
  /// Where some bytes of a region are.
  struct Place {
    std::byte* data = nullptr;
    Pipeline* pipeline = nullptr;
  };
  /// Null unless the region grants all of it, and then the connection has failed.
  Place resolve(std::uint64_t region, std::uint64_t offset, std::uint64_t length, Access wanted) noexcept;
  /// Only a copy of device memory that has failed cancels an answer.
  void let_go(Request& /*answer*/, const Status& why) noexcept override { link_.fail(why); }
  Request* begin_answer(Step step, std::uint64_t question) noexcept;
  Posting post(Request& answer) noexcept override;
  Posting return_data(Request& answer) noexcept;

  const Grants& grants_;
  Status lost_put_;
  unsigned unanswered_ = 0;
};

}  // namespace heddle::detail
