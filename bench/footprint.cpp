#include "footprint.hpp"

#include <dlfcn.h>
#include <execinfo.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <new>
#include <span>
#include <string_view>

namespace heddle::bench {
namespace {

enum Payer : std::uint8_t { nobody, core, provider };

// The program has one thread.
std::array<Footprint::Share, 3> shares;
bool is_charging = false;

Payer find_payer() noexcept {
  if (!is_charging) return nobody;
  std::array<void*, 16> frames{};
  for (void* frame : std::span(frames).first(::backtrace(frames.data(), frames.size()))) {
    Dl_info place{};
    if (::dladdr(frame, &place) == 0) continue;
    const std::string_view file = place.dli_fname;
    if (file.find("/libheddle.so") != std::string_view::npos) return core;
    if (file.find("/heddle-") != std::string_view::npos) return provider;
  }
  return nobody;
}

// A block's last byte says who pays for it.
Payer& payer_of(void* block) noexcept { return static_cast<Payer*>(block)[::malloc_usable_size(block) - 1]; }

std::ptrdiff_t cost_of(void* block) noexcept {
  return static_cast<std::ptrdiff_t>(::malloc_usable_size(block) + sizeof(std::size_t));
}

void* allocate_block(std::size_t size, std::size_t alignment) {
  void* block = ::memalign(alignment, size + 1);
  if (!block) throw std::bad_alloc();
  payer_of(block) = find_payer();
  shares[payer_of(block)].heap += cost_of(block);
  return block;
}

[[gnu::noinline]] void free_block(void* block) noexcept {
  if (block) shares[payer_of(block)].heap -= cost_of(block);
  std::free(block);
}

}  // namespace

void charge_allocations(bool on) noexcept { is_charging = on; }

Footprint footprint() {
  std::ptrdiff_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  const struct mallinfo2 heap = ::mallinfo2();
  auto c_heap = static_cast<std::ptrdiff_t>(heap.uordblks + heap.hblkhd);
  for (const Footprint::Share& share : shares) c_heap -= share.heap;
  return {.core = shares[core], .provider = shares[provider], .c_heap = c_heap, .resident = pages * ::getpagesize()};
}

}  // namespace heddle::bench

// The other forms call these.
void* operator new(std::size_t size) { return heddle::bench::allocate_block(size, alignof(std::max_align_t)); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return heddle::bench::allocate_block(size, static_cast<std::size_t>(alignment));
}
void operator delete(void* block) noexcept { heddle::bench::free_block(block); }
void operator delete(void* block, std::size_t) noexcept { heddle::bench::free_block(block); }
void operator delete(void* block, std::align_val_t) noexcept { heddle::bench::free_block(block); }
void operator delete(void* block, std::size_t, std::align_val_t) noexcept { heddle::bench::free_block(block); }

// malloc does not come this way, so nothing is counted twice.
extern "C" void* mmap(void* address, std::size_t length, int protection, int flags, int file, off_t offset) noexcept {
  heddle::bench::shares[heddle::bench::find_payer()].mapped += static_cast<std::ptrdiff_t>(length);
  return reinterpret_cast<void*>(::syscall(SYS_mmap, address, length, protection, flags, file, offset));
}
