#include "windows.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <cstring>

namespace heddle::shm {
namespace {

// A writer that is running lets go after each piece, which takes a few microseconds.
constexpr std::size_t largest_piece = std::size_t{128} << 10;
constexpr std::chrono::milliseconds patience(2);

}  // namespace

void Windows::open(const Grant& grant, const Descriptor& file) noexcept try {
  prune();
  if (grant.index >= max_grants || windows_.size() == max_grants || grant.length > grant.flag_offset ||
      grant.flag_offset % sizeof(std::uint64_t) != 0 || grant.flag_offset > INT64_MAX) {
    return;
  }
  Mapping pages =
      map_shared(file, grant.flag_offset + sizeof(std::uint64_t), (grant.access & HEDDLE_ACCESS_REMOTE_WRITE) != 0);
  // Other peers rely on the flag too.
  ::mprotect(pages.get() + grant.flag_offset, sizeof(std::uint64_t), PROT_READ);
  const auto* flag = reinterpret_cast<std::atomic<std::uint64_t>*>(pages.get() + grant.flag_offset);
  windows_.push_back({{{grant.address, grant.key}, grant.length, grant.access}, grant.index, std::move(pages), flag});
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the ring serves instead
}

void Windows::prune() noexcept {
  std::erase_if(windows_, [&](const Window& window) { return !is_good(window); });
}

bool Windows::is_good(const Window& window) const noexcept {
  return peer_->grants[window.index].load() == window.permit.remote_key && window.is_private->load() == 0;
}

bool Windows::write(std::span<const std::byte> from, std::uint64_t address, std::uint64_t key) noexcept {
  const Window* window = find(key);
  if (!window || !window->permit.allows(key, address, from.size(), HEDDLE_ACCESS_REMOTE_WRITE)) return false;
  bool counts = true;
  for (std::size_t done = 0; done < from.size() && counts; done += largest_piece) {
    // Either the owner sees this, or we see that the grant has gone.
    own_->writing.store(window->index + 1);
    counts = is_good(*window);
    if (counts) std::memcpy(window->at(address + done), &from[done], std::min(from.size() - done, largest_piece));
    own_->writing.store(0, std::memory_order_release);
    // Either the bytes are there before the owner copies its pages, or we see that it does.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    counts &= window->is_private->load() == 0;
  }
  if (!counts) prune();
  return counts;
}

bool Windows::read(std::span<std::byte> to, std::uint64_t address, std::uint64_t key) noexcept {
  const Window* window = find(key);
  if (!window || !window->permit.allows(key, address, to.size(), HEDDLE_ACCESS_REMOTE_READ)) return false;
  if (is_good(*window)) {
    std::memcpy(to.data(), window->at(address), to.size());
    std::atomic_thread_fence(std::memory_order_acquire);
    if (is_good(*window)) return true;
    std::ranges::fill(to, std::byte{0});
  }
  prune();
  return false;
}

bool Grants::give(const Registration& registration, const heddle_segment& segment) noexcept try {
  if (std::ranges::find(given_, &registration, &Given::registration) != given_.end()) return false;
  const std::size_t index = std::ranges::find(given_, nullptr, &Given::registration) - given_.begin();
  // Descriptors on their way count against the user's limit, so a peer that is stopped gets only so many.
  if (line_->is_drained()) unread_ = 0;
  if (index == max_grants || unread_ == max_grants) return false;
  if (index == given_.size()) given_.emplace_back();

  const bool is_writable = (registration.access & HEDDLE_ACCESS_REMOTE_WRITE) != 0;
  const std::string path = fmt::format("/proc/thread-self/fd/{}", segment.descriptor);
  const Descriptor read_only(is_writable ? -1 : ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const Grant grant{index,
                    registration.remote_key,
                    registration.remote_address,
                    registration.length,
                    registration.access,
                    segment.flag_offset};
  own_->grants[index].store(grant.key);
  if (!line_->send(std::as_bytes(std::span(&grant, 1)), is_writable ? segment.descriptor : read_only.get())) {
    own_->grants[index].store(0);
    return false;
  }
  ++unread_;
  given_[index] = {&registration, &segment};
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

bool Grants::withdraw(const Registration* registration) noexcept {
  bool found = false;
  for (std::size_t index = 0; index < given_.size(); ++index) {
    if (!given_[index].registration || (registration && given_[index].registration != registration)) continue;
    const Given given = std::exchange(given_[index], {});
    found = true;
    own_->grants[index].store(0);
    if ((given.registration->access & HEDDLE_ACCESS_REMOTE_WRITE) != 0 && !peer_lets_go_of(index)) {
      given.segment->make_private(given.segment);
    }
  }
  return found;
}

bool Grants::peer_lets_go_of(std::size_t index) const noexcept {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (peer_->writing.load() == index + 1 && !line_->peer_has_gone()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    ::sched_yield();
  }
  return true;
}

}  // namespace heddle::shm
