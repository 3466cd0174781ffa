#pragma once

#include <memory>

#include "base/failure.hpp"
#include "context/device_arena.hpp"
#include "context/environment.hpp"
#include "heddle/memory.hpp"
#include "memory/address_map.hpp"
#include "memory/context_memory.hpp"

namespace heddle::detail {

/// What a `Memory` is: a piece of the pool, a segment, an arena of the caller's, or device memory.
class MemoryOwner {
 public:
  MemoryOwner(std::shared_ptr<Environment> environment, const MemoryOptions& options)
      : environment_(std::move(environment)),
        is_segment_(options.kind == MemoryKind::shared),
        is_device_(options.kind == MemoryKind::device),
        gpu_index_(options.size > offsetof(MemoryOptions, gpu) ? options.gpu : -1) {
    if (options.kind > MemoryKind::device) {
      raise(Code::invalid_argument, "memory of kind {} is not supported, only host, shared and device memory",
            static_cast<std::uint32_t>(options.kind));
    }
  }
  MemoryOwner(const MemoryOwner&) = delete;
  MemoryOwner& operator=(const MemoryOwner&) = delete;
  ~MemoryOwner() {
    if (bytes_.empty() || is_device_) return;
    piece_ ? shared().pool.give_back(*piece_) : shared().arenas.remove(Range::of(bytes_));
    if (is_segment_) shared().segments.remove(Range::of(bytes_));
  }

  /// Throws `Error`, naming the call.
  template <class Fill>
  static std::unique_ptr<MemoryOwner> make(const std::shared_ptr<Environment>& environment,
                                           const MemoryOptions& options, std::string_view verb, std::size_t size,
                                           Fill fill) try {
    auto owner = std::make_unique<MemoryOwner>(environment, options);
    if (size != 0) owner->shared().with_room(nullptr, size, [&] { fill(*owner); });
    return owner;
  } catch (...) {
    const Status cause = current_failure();
    raise(cause.code(), "cannot {} {}: {}", verb, size_text(size), cause.message());
  }

  void allocate(std::size_t size) {
    if (is_segment_) return create_segment(size);
    if (is_device_) return hold_device(size, gpu_index_);
    piece_ = &shared().pool.take(size);
    bytes_ = piece_->range.bytes().first(size);
  }

  void adopt(Bytes memory, bool writable) {
    if (is_segment_) raise(Code::invalid_argument, "only Context::allocate can make memory of the kind `shared`");
    const Range range = Range::of(memory);
    if (is_device_) return hold_device(range, writable);
    require_mapped(range, writable);
    shared().arenas.add(range, writable);
    bytes_ = range.bytes();
  }

  void adopt_dmabuf(int descriptor, std::uint64_t offset, MutableBytes memory) {
    hold_device(Range::of(memory), descriptor, offset);
  }

  [[nodiscard]] MutableBytes bytes() const noexcept { return bytes_; }

 private:
  [[nodiscard]] ContextMemory& shared() const noexcept { return environment_->memory(); }

  template <class... How>
  void hold_device(How... how) {
    bytes_ = device_.emplace(*environment_, how...).range().bytes();
  }

  void create_segment(std::size_t size) {
    const Range range = shared().segments.create(size, environment_->logger());
    try {
      shared().arenas.add(range, true, Arenas::at_first_use);
    } catch (...) {
      shared().segments.remove(range);
      throw;
    }
    bytes_ = range.bytes();
  }

  std::shared_ptr<Environment> environment_;
  bool is_segment_;
  bool is_device_;
  std::int64_t gpu_index_;
  std::optional<DeviceArena> device_;
  MutableBytes bytes_;
  Pool::Piece* piece_ = nullptr;
};

}  // namespace heddle::detail
