// Whether a socket's peer is still there, by what its kernel acknowledges. So a peer that is busy, or even stopped,
// is not taken for dead.
//
// The kernel's keep-alive watches a socket that has nothing to send. Its TCP_USER_TIMEOUT would watch the others, but
// that also ends a connection whose peer merely does not read. So we look at those ourselves, now and then.
#pragma once

#include <chrono>

namespace heddle::tcp {

enum class Delivery { done, under_way, unanswered };

class Liveness {
 public:
  explicit Liveness(std::chrono::nanoseconds timeout) noexcept
      : timeout_(std::chrono::duration_cast<std::chrono::milliseconds>(timeout)) {}

  static constexpr int looks_in_a_timeout = 10;
  [[nodiscard]] std::chrono::milliseconds between_looks() const noexcept { return timeout_ / looks_in_a_timeout; }

  /// For a socket whose keep-alive the core has turned on.
  void prepare(int socket) const noexcept;
  /// What has become of the bytes that were written.
  [[nodiscard]] Delivery look(int socket) const noexcept;

 private:
  std::chrono::milliseconds timeout_;
};

/// Whether closing the socket now could lose bytes that have never left.
bool has_unsent(int socket) noexcept;
/// Whether data has left within this time, while more waited behind it.
bool has_sent(int socket, std::chrono::nanoseconds time) noexcept;
/// Likewise, or has arrived.
bool has_moved(int socket, std::chrono::nanoseconds time) noexcept;
/// The socket then counts as writable only when it has none.
void wake_when_all_is_sent(int socket) noexcept;

}  // namespace heddle::tcp
