#include "windows.hpp"

#include <algorithm>
#include <cstring>

namespace heddle::shm {

void Windows::open(const Grant& grant, Descriptor file) noexcept try {
  prune();
  if (grant.index >= max_grants || windows_.size() == max_grants) return;
  Window window{
      {{grant.address, grant.key}, grant.length, grant.access}, &peer_->grants[grant.index], {}, Descriptor()};
  if (!window.is_granted()) return;
  if ((grant.access & HEDDLE_ACCESS_REMOTE_READ) != 0) {
    window.pages = map_shared(file, grant.length, (grant.access & HEDDLE_ACCESS_REMOTE_WRITE) != 0);
  } else {
    if (file_size_limit() < grant.length) return;
    require_sealed_memory(file, grant.length);
    window.file = std::move(file);
  }
  windows_.push_back(std::move(window));
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the ring serves instead
}

void Windows::prune() noexcept {
  std::erase_if(windows_, [](const Window& window) { return !window.is_granted(); });
}

bool Windows::Window::write_to_file(std::span<const std::byte> from, std::uint64_t address) const noexcept {
  const auto offset = static_cast<off_t>(address - permit.remote_address);
  return std::cmp_equal(::pwrite(file.get(), from.data(), from.size(), offset), from.size());
}

bool Windows::write(std::span<const std::byte> from, std::uint64_t address, std::uint64_t key) noexcept {
  if (try_write(from, address, key)) return true;
  if (has(key)) prune();
  return false;
}

bool Windows::read(std::span<std::byte> to, std::uint64_t address, std::uint64_t key) noexcept {
  const Window* window = find(key);
  if (!window || !window->permit.allows(key, address, to.size(), HEDDLE_ACCESS_REMOTE_READ)) return false;
  if (window->is_granted()) {
    std::memcpy(to.data(), window->at(address), to.size());
    std::atomic_thread_fence(std::memory_order_acquire);
    if (window->is_granted()) return true;
    std::ranges::fill(to, std::byte{0});
  }
  prune();
  return false;
}

bool Grants::give(const Registration& registration, const heddle_segment& segment) noexcept try {
  if (segment.size < sizeof segment) return false;
  const auto is_it = [&](const Given& given) { return given.segment && given.registration == &registration; };
  if (std::ranges::any_of(given_, is_it)) return false;
  const std::size_t index = std::ranges::find(given_, nullptr, &Given::segment) - given_.begin();
  // Descriptors on their way count against the user's limit, so a peer that is stopped gets only so many.
  if (socket_->is_drained()) unread_ = 0;
  if (index == max_grants || unread_ == max_grants) return false;
  if (index == given_.size()) given_.emplace_back();

  const Grant grant{index, registration.remote_key, registration.remote_address, registration.length,
                    registration.access};
  own_->grants[index].store(grant.key);
  Descriptor file(segment.lend(&segment, static_cast<std::uint32_t>(grant.access), guard(index)));
  if (file && socket_->send(std::as_bytes(std::span(&grant, 1)), file.get())) {
    ++unread_;
    given_[index] = {&registration, &segment, false};
    return true;
  }
  if (file) {
    file = Descriptor();
    segment.take_back(&segment, guard(index), [](void*) {}, nullptr);
  }
  own_->grants[index].store(0);
  return false;
} catch (const std::bad_alloc&) {
  return false;
}

bool Grants::withdraw(const Registration* registration) noexcept {
  bool found = false;
  for (std::size_t index = 0; index < given_.size(); ++index) {
    if (given_[index].is_withdrawn || (registration && given_[index].registration != registration)) continue;
    given_[index].is_withdrawn = true;
    std::uint64_t key = given_[index].registration->remote_key;
    own_->grants[index].compare_exchange_strong(key, ~key);
    found = true;
  }
  return found;
}

void Grants::take_back(const Registration* registration, void (*meanwhile)(void* context), void* context) noexcept {
  for (std::size_t index = 0; index < given_.size(); ++index) {
    if (!given_[index].segment || (registration && given_[index].registration != registration)) continue;
    const heddle_segment* segment = std::exchange(given_[index].segment, nullptr);
    segment->take_back(segment, guard(index), is_trusted_ ? meanwhile : nullptr, context);
  }
}

bool Grants::any_is_out() const noexcept {
  return std::ranges::any_of(given_, [](const Given& given) { return given.segment != nullptr; });
}

bool Grants::was_given(const Registration& registration) const noexcept {
  return std::ranges::find(given_, &registration, &Given::registration) != given_.end();
}

}  // namespace heddle::shm
