// The buffers for receives, packs and hellos. Each holds an envelope and the longest message.
#pragma once

#include <sys/mman.h>

#include "connection.hpp"
#include "limits.hpp"

namespace heddle::ofi {

class BufferPool {
 public:
  BufferPool(const Domain& domain, const Limits& limits) noexcept : domain_{domain}, limits_{limits} {}

  size_t buffer_size() const noexcept { return sizeof(Envelope) + limits_.max_message; }
  size_t total() const noexcept { return chunks_.size() * buffers_per_chunk; }

  void reserve(size_t count) {
    while (free_.size() < count) add_chunk();
  }
  // The buffer that was freed last. It stays free until `take`.
  Record& next() {
    reserve(1);
    return free_.front();
  }
  void take(Record& buffer, Records& to) noexcept { move_to_back(buffer, free_, to); }
  void put_back(Record& buffer, Records& from) noexcept { free_.splice(free_.begin(), from, buffer.self); }
  void put_back(Records& buffers) noexcept { free_.splice(free_.begin(), buffers); }
  void deregister() noexcept {
    for (Chunk& chunk : chunks_) chunk.registration.reset();
  }

 private:
  static constexpr size_t buffers_per_chunk = 32;
  static constexpr size_t cache_line = 64;

  struct Unmap {
    size_t length;
    void operator()(std::byte* memory) const noexcept { ::munmap(memory, length); }
  };
  struct Chunk {
    std::unique_ptr<std::byte, Unmap> memory;
    std::unique_ptr<Registration> registration;
  };

  [[gnu::cold]] void add_chunk() {
    const size_t stride = (buffer_size() + cache_line - 1) / cache_line * cache_line;
    const size_t length = stride * buffers_per_chunk;
    void* memory = ::mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
      throw Failure{HEDDLE_CAUSE_LIMIT, "cannot map {} bytes of receive buffers for {}: {}. Lower ofi.message_size",
                    length, domain_.label(), fi_strerror(errno)};
    }
    // Most buffers never hold a long message, and a huge page would make all of them resident.
    ::madvise(memory, length, MADV_NOHUGEPAGE);
    Chunk chunk{.memory = {static_cast<std::byte*>(memory), Unmap{length}}};
    if (domain_.has_mode(FI_MR_LOCAL)) {
      chunk.registration = domain_.register_memory(memory, length, HEDDLE_ACCESS_LOCAL_WRITE);
    }
    const Chunk& kept = chunks_.emplace_back(std::move(chunk));
    for (size_t offset = 0; offset < length; offset += stride) {
      Record& buffer = append(free_, Role::receive);
      buffer.buffer = kept.memory.get() + offset;
      buffer.descriptor = descriptor_of(kept.registration.get());
    }
  }

  const Domain& domain_;
  const Limits& limits_;
  std::vector<Chunk> chunks_;
  Records free_;
};

}  // namespace heddle::ofi
