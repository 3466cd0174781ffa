#include "registry.hpp"

#include <fmt/core.h>

namespace heddle::shm {

Registry::Registry() : pages_(map_private(capacity * sizeof(Registration))) {}

Registration& Registry::add(Transport& transport, std::span<std::byte> memory, std::uint32_t access) {
  if (!free_ && used_ == capacity) {
    throw Failure(HEDDLE_CAUSE_LIMIT,
                  fmt::format("a worker can have {} regions and large sends at once on shm", capacity));
  }
  Registration* entry = free_ ? std::exchange(free_, free_->next_free) : all() + used_++;
  const std::uint64_t key = (random_.next() * capacity + (entry - all())) & ~Permit::of_region;
  const heddle_registration names{
      .remote_address = reinterpret_cast<std::uintptr_t>(memory.data()),
      .remote_key = (access & HEDDLE_ACCESS_REMOTE_ONLY) != 0 ? key | Permit::of_region : key};
  *entry = {{names, memory.size(), access}, &transport, nullptr, false};
  return *entry;
}

void Registry::remove(Registration& registration) noexcept {
  registration = {.next_free = free_};
  free_ = &registration;
  // A peer that sees the memory's next contents must see this too.
  std::atomic_thread_fence(std::memory_order_release);
}

}  // namespace heddle::shm
