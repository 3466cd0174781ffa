#include "send_window.hpp"

#include <bit>
#include <utility>

namespace heddle::verbs {

SendWindow::SendWindow(SlotPool& pool, std::uint32_t max_size)
    : max_size_(max_size),
      pool_(pool),
      signals_(std::bit_ceil(max_size), Signal{.end = first_index}),
      signal_mask_(std::bit_ceil(max_size) - 1) {}

void SendWindow::grow() noexcept {
  // Doubling, so that a connection that says little holds little.
  const std::uint32_t wanted = std::min(size_, max_size_ - size_);
  const std::uint32_t borrowed = size_ - 1;
  const std::uint32_t allowed = pool_.free > borrowed ? (pool_.free - borrowed) / 2 : 0;
  const std::uint32_t loan = std::min(wanted, allowed);
  pool_.is_short |= loan < wanted;
  pool_.free -= loan;
  size_ += loan;
}

void SendWindow::shrink(std::uint32_t size) noexcept {
  const std::uint32_t kept = std::min(size_, std::max(size, used() + 1));
  pool_.free += size_ - kept;
  size_ = kept;
  reserved_end_ = head_;
}

bool SendWindow::was_idle() noexcept { return std::exchange(last_seen_head_, head_) == head_; }

void SendWindow::close() noexcept {
  closed_ = true;
  reserved_end_ = head_;
}

}  // namespace heddle::verbs
