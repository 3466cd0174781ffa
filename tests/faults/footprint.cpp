#include "faults/footprint.hpp"

#include <dirent.h>
#include <malloc.h>

#include <array>
#include <cstdlib>

// A sanitizer has a heap of its own.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" [[gnu::weak]] std::size_t __sanitizer_get_current_allocated_bytes();

namespace heddle::test {
namespace {

std::size_t count_descriptors() {
  DIR* const folder = ::opendir("/proc/self/fd");
  if (!folder) std::abort();
  std::size_t count = 0;
  while (const dirent* entry = ::readdir(folder)) count += entry->d_name[0] != '.' ? 1 : 0;
  ::closedir(folder);
  return count - 1;
}

/// glibc counts the small blocks in a thread's cache as used, so that cache must be equally full each time.
void fill_thread_cache() {
  for (std::size_t size = 24; size <= 1032; size += 16) {
    std::array<void* volatile, 32> blocks{};
    for (auto& block : blocks) block = std::malloc(size);
    for (auto& block : blocks) std::free(block);
  }
}

std::size_t count_heap_bytes() {
  if (__sanitizer_get_current_allocated_bytes) return __sanitizer_get_current_allocated_bytes();
  fill_thread_cache();
  const struct mallinfo2 heap = ::mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

}  // namespace

Footprint Footprint::now() { return {count_descriptors(), count_heap_bytes(), unruly::census()}; }

}  // namespace heddle::test
