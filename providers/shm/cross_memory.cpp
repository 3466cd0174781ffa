#include "cross_memory.hpp"

#include <sys/uio.h>

#include <algorithm>
#include <bit>
#include <cerrno>

namespace heddle::shm {

bool CrossMemoryReader::read(std::span<std::byte> to, std::uint64_t address, std::uint64_t key) noexcept {
  // A region's key may have been revoked long ago, and then what is there now must not even pass through our memory.
  if ((key & Permit::of_region) != 0 && !read_with_permit({}, address, key, to.size())) return false;
  if (read_with_permit(to, address, key, to.size())) return true;
  std::ranges::fill(to, std::byte{0});
  return false;
}

/// The kernel reads the pieces in order, so the permit is as it was after the data.
bool CrossMemoryReader::read_with_permit(std::span<std::byte> to, std::uint64_t address, std::uint64_t key,
                                         std::size_t length) noexcept {
  Permit permit{};
  const std::array<iovec, 2> here{{{to.data(), to.size()}, {&permit, sizeof permit}}};
  const std::array<iovec, 2> there{{{reinterpret_cast<void*>(address), to.size()},
                                    {reinterpret_cast<void*>(Registry::address_of(key, registry_)), sizeof permit}}};
  const ssize_t copied = ::process_vm_readv(process_, here.data(), here.size(), there.data(), there.size(), 0);
  if (copied < 0 && errno != EFAULT && errno != ENOMEM) process_ = 0;
  std::atomic_thread_fence(std::memory_order_acquire);
  return std::cmp_equal(copied, to.size() + sizeof permit) &&
         permit.allows(key, address, length, HEDDLE_ACCESS_REMOTE_READ) &&
         control_->has_left.load(std::memory_order_relaxed) == 0;
}

/// Each is for sizes up to four times those of the one before.
CopyTuner& ReadTuner::tuner_for(std::size_t length) noexcept {
  return by_size_[std::min<std::size_t>(std::bit_width(length / least_by_attach / 2) / 2, by_size_.size() - 1)];
}

ReadTuner::Method ReadTuner::choose(std::size_t length) noexcept {
  CopyTuner& tuner = tuner_for(length);
  return tuner.choose(tuner.is_second_quicker()) ? by_attach : by_ring;
}

void ReadTuner::note(Method method, std::size_t length, std::chrono::nanoseconds time) noexcept {
  tuner_for(length).note(method == by_attach, length, time);
}

}  // namespace heddle::shm
