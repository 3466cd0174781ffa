#include "measure/arena.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "common/text.hpp"

namespace heddle::app {

Arena::Arena(std::uint64_t slots, std::uint64_t largest_size) {
  const std::size_t length = std::max<std::uint64_t>(offset_of(slots, largest_size), 1);
  const std::string action = "allocate " + size_text(length) + " of buffers";
  void* memory = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw_errno(action);
  memory_ = {static_cast<std::byte*>(memory), Unmap{length}};
  std::memset(memory, 0x5a, length);
}

void Arena::Unmap::operator()(std::byte* memory) const noexcept { munmap(memory, length); }

}  // namespace heddle::app
