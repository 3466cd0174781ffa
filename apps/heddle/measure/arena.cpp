#include "measure/arena.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "common/text.hpp"

namespace heddle::app {

namespace {

void fill_device_memory(const Context& context, MutableBytes memory, std::byte value) {
  constexpr std::size_t longest_piece = std::size_t{4} << 20;
  const std::vector<std::byte> piece(std::min(memory.size(), longest_piece), value);
  for (std::size_t offset = 0; offset < memory.size(); offset += piece.size()) {
    context.copy(memory.subspan(offset), Bytes(piece).first(std::min(piece.size(), memory.size() - offset)));
  }
}

}  // namespace

Arena::Arena(const Context& context, const Layout& layout, std::uint64_t largest_size, int gpu)
    : walks_(layout.working_set != 0) {
  if (layout.buffers == Buffers::fresh || layout.slots == 0) {
    fresh_.resize(layout.slots);
    return;
  }
  const std::size_t length = std::max<std::uint64_t>(layout.bytes_for(largest_size), 1);
  if (layout.buffers == Buffers::device) {
    pooled_ = context.allocate(length, {.kind = MemoryKind::device, .gpu = gpu});
    lasting_ = pooled_.bytes();
    fill_device_memory(context, lasting_, std::byte{first_byte});
    return;
  }
  if (layout.buffers == Buffers::pool || layout.buffers == Buffers::shared) {
    pooled_ =
        context.allocate(length, {.kind = layout.buffers == Buffers::pool ? MemoryKind::host : MemoryKind::shared});
    lasting_ = pooled_.bytes();
  } else {
    mapped_ = map(length);
    lasting_ = {mapped_.get(), length};
  }
  std::memset(lasting_.data(), first_byte, length);
}

Arena::Mapping Arena::map(std::size_t length) {
  // Unpopulated, a source that nobody writes would be the kernel's one page of zeros, over and over.
  void* memory = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (memory == MAP_FAILED) throw_errno("map " + size_text(length) + " of buffers");
  return {static_cast<std::byte*>(memory), Unmap{length}};
}

void Arena::map_afresh(std::uint64_t index, std::uint64_t size) {
  release(index);  // first, so that no more than the layout's slots are ever mapped
  if (size != 0) fresh_[index] = map(size);
}

void Arena::Unmap::operator()(std::byte* memory) const noexcept { munmap(memory, length); }

}  // namespace heddle::app
