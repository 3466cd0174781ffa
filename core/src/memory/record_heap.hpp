#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>

#include "base/list.hpp"

namespace heddle::detail {

/// Memory for records whose sizes and lifetimes a peer chooses. One thread uses it.
///
/// All sizes share the same mapped chunks, where free neighbours merge. Before the resident pages outgrow the records
/// by half, it compacts: it slides a chunk's records together, and gives the pages between them back to the system.
/// Otherwise it makes a system call only to grow.
class RecordHeap {
 public:
  /// The owner's number for a type of record.
  using Type = std::uint8_t;
  static constexpr std::size_t largest_record = std::size_t{3} << 20;

  class Mover {
   public:
    /// Moves a record down to `to`, which may overlap it. It must not use the heap.
    virtual void move(Type type, void* from, void* to) noexcept = 0;

   protected:
    ~Mover() = default;
  };

  explicit RecordHeap(Mover& mover) noexcept;
  RecordHeap(const RecordHeap&) = delete;
  RecordHeap& operator=(const RecordHeap&) = delete;
  ~RecordHeap();

  /// Null if memory has run out. It may move the other records. `size` is from 64 to `largest_record`.
  void* allocate(std::size_t size, Type type) noexcept {
    const std::size_t grains = (size + sizeof(Header) + grain - 1) / grain;
    if (grains >= cache_.size() || !cache_[grains]) [[unlikely]]
      return carve(grains * grain, type);
    ++cache_room_;
    void* record = std::exchange(cache_[grains], cache_[grains]->next);
    header_of(record).type = type;
    return record;
  }

  /// From now on the record stays where it is.
  static void pin(void* record) noexcept { header_of(record).type = pinned; }

  /// Frees a small record for quick reuse. If it returns false, `deallocate` must do so.
  bool try_cache(void* record) noexcept {
    const std::size_t grains = header_of(record).size / grain;
    if (grains >= cache_.size() || cache_room_ == 0) [[unlikely]]
      return false;
    --cache_room_;
    cache_[grains] = ::new (record) Cached{cache_[grains]};
    return true;
  }
  void deallocate(void* record) noexcept;
  /// Frees all of a record but its first `size` bytes, if that is worth it. `size` is at least 64.
  void shrink(void* record, std::size_t size) noexcept;

  /// Whether `trim` may come to give something back.
  [[nodiscard]] bool has_spare() const noexcept;
  /// Gives back some of the memory that has not been needed since it last returned true. It may move records. False if
  /// there is more to give.
  bool trim() noexcept;
  /// Gives back all that it can.
  void compact() noexcept;

 private:
  struct Chunk;
  struct Hole;
  struct Sparse;
  struct Cached {
    Cached* next;
  };
  /// What precedes each record or hole.
  struct Header {
    std::uint32_t size;  ///< With this header. 0 ends a chunk.
    std::uint16_t page;  ///< Its distance from its chunk's start, in units of `smallest_page`.
    Type type;
    bool follows_hole;
  };

  static constexpr std::size_t grain = 16;
  static constexpr Type pinned = 254;
  static constexpr Type vacant = 255;
  static constexpr std::size_t most_cached = 128;

  static Header& header_of(void* record) noexcept { return static_cast<Header*>(record)[-1]; }
  static Header& header_at(std::byte* block) noexcept { return *reinterpret_cast<Header*>(block); }
  static Chunk& chunk_of(std::byte* block) noexcept;

  [[gnu::noinline]] void* carve(std::size_t size, Type type) noexcept;
  Hole* find_hole(std::size_t size) noexcept;
  Hole* add_chunk(std::size_t size) noexcept;
  void unmap(Chunk& chunk) noexcept;
  void make_hole(Chunk& chunk, std::byte* start, std::byte* end) noexcept;
  void unlist(std::byte* block) noexcept;
  void merge(void* record) noexcept;
  void empty_cache() noexcept;
  void touch(Chunk& chunk, std::byte* start, std::size_t size) noexcept;
  void release_pages(Chunk& chunk, std::byte* start, std::byte* end) noexcept;
  void make_room() noexcept;
  void compact(Chunk& chunk) noexcept;

  std::size_t cache_room_ = most_cached;
  std::array<Cached*, 36> cache_{};  ///< By size in grains. Their neighbours take them for records.
  Mover& mover_;
  std::size_t used_ = 0;      ///< Bytes of records, with the cached ones.
  std::size_t peak_ = 0;      ///< The most of those since the last trim.
  std::size_t resident_ = 0;  ///< Bytes of the pages that have been touched.
  std::size_t limit_ = 0;     ///< How many of those call for compaction.
  std::uint64_t classes_with_holes_ = 0;
  std::array<List<Hole, Hole>, 64> holes_;  ///< Four classes of size for each power of two.
  List<Chunk, Chunk> chunks_;
  List<Chunk, Sparse> sparse_;  ///< Those where enough has been freed to pay for compacting them.
};

/// For a `Mover`: moves a `T`, which is in the lists that `Tags` name, and the `body_size` bytes that follow it.
template <class T, class... Tags>
T& move_record(void* from, void* to, std::size_t body_size) noexcept {
  const auto swap_places = [](T& one, T& other) { (static_cast<Hook<Tags>&>(one).swap_nodes(other), ...); };
  T& old = *static_cast<T*>(from);
  T stand_in = old;
  swap_places(old, stand_in);
  std::destroy_at(&old);
  T& moved = *::new (to) T(stand_in);
  std::memmove(static_cast<std::byte*>(to) + sizeof(T), static_cast<std::byte*>(from) + sizeof(T), body_size);
  swap_places(stand_in, moved);
  return moved;
}

}  // namespace heddle::detail
