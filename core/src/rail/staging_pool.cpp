#include "rail/staging_pool.hpp"

#include <algorithm>

#include "rail/rail.hpp"

namespace heddle::detail {
namespace {

constexpr std::size_t chunk_size = std::size_t{256} * 1024;
// A registration that has just failed is likely to fail again, and each try is a system call.
constexpr unsigned attempts_between_tries = 4096;

}  // namespace

StagingPool::StagingPool(Rail& rail, std::size_t capacity, std::size_t budget)
    : rail_(rail), stride_(round_up(HEDDLE_SEND_HEADROOM + capacity, cache_line)), budget_(budget) {
  grow();
}

bool StagingPool::make_room(unsigned held) noexcept {
  if ((chunks_.size() + 1) * std::max(chunk_size, stride_) <= budget_) {
    try_to_grow();
    return free_count_ > held;
  }
  rail_.log().warn_once("staging budget", "memory.staging_budget is reached, so some posts wait for earlier ones");
  if (held != 0) return false;
  if (const std::ptrdiff_t within_budget = free_count_; !free_) {
    try_to_grow();
    free_count_ = within_budget;
  }
  return free_ != nullptr;
}

void StagingPool::try_to_grow() noexcept {
  if (attempts_to_skip_ > 0) {
    --attempts_to_skip_;
    return;
  }
  try {
    grow();
  } catch (const std::exception& error) {
    rail_.log().warn_once("staging growth", error.what());
    attempts_to_skip_ = attempts_between_tries;
  }
}

void StagingPool::grow() {
  const std::size_t length = std::max(chunk_size, stride_);
  Mapping pages = map_pages(length);
  std::byte* const start = pages.get();
  // A fork would copy these messages for the child, or before Linux 5.13 could leave the card with the child's pages.
  ::madvise(start, length, MADV_DONTFORK);
  Registration registration;
  if (rail_.can(HEDDLE_CAP_REGISTER_LOCAL)) {
    registration = rail_.memory().register_staging({start, length});
  }
  const heddle_registration* handle = registration.get();
  chunks_.push_back(std::move(pages));
  registrations_.push_back(std::move(registration));
  for (std::size_t offset = 0; offset + stride_ <= length; offset += stride_) {
    Staged& buffer = buffers_.emplace_back();
    buffer.is_staged = true;
    buffer.pool = this;
    buffer.data = start + offset + HEDDLE_SEND_HEADROOM;
    buffer.registration = handle;
    give_back(buffer);
  }
}

}  // namespace heddle::detail
