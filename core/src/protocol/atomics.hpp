#pragma once

#include "heddle/key.hpp"
#include "protocol/protocol.hpp"

namespace heddle::detail {

/// Our 64-bit atomics: a question that the region's worker answers or, where the key says so, work for its device.
class Atomics final : public Protocol {
 public:
  Atomics(Link& link, Backlog& backlog) noexcept : Protocol(link, backlog) {}

  /// It fills in the request and the address of `what`.
  Ticket start(wire::Atomic what, const KeyFields& key, std::uint64_t offset,
               std::chrono::nanoseconds timeout) noexcept;
  /// One that was with the device will come back without its old value, though the connection goes on.
  void on_lost(Request& atomic, bool was_in_flight) noexcept;
  void on_fetched(std::uint64_t id, std::uint64_t value) noexcept;
  /// False if `id` names none of its requests.
  bool on_denied(std::uint64_t id) noexcept;

 private:
  enum Step : std::uint8_t { asking, awaiting_answer, posting_to_device, awaiting_device };
  struct State {
    wire::Atomic what;
    std::uint64_t key;
    std::uint64_t old_value;
  };

  [[gnu::cold]] Ticket start_on_device(const wire::Atomic& what, const KeyFields& key, std::uint64_t offset,
                                       std::chrono::nanoseconds timeout) noexcept;
  Posting post(Request& atomic) noexcept override;
  void on_work_done(Request& atomic) noexcept override;
  void let_go(Request& atomic, const Status& why) noexcept override;
  Posting post_to_device(Request& atomic) noexcept;
};

}  // namespace heddle::detail
