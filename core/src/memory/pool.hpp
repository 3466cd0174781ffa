#pragma once

#include <boost/intrusive/set.hpp>
#include <list>
#include <mutex>

#include "memory/arenas.hpp"
#include "memory/mapping.hpp"

namespace heddle::detail {

/// Hands out pieces of large registered slabs, by best fit. Its records lie outside the slabs, where no device can
/// write. Thread-safe.
class Pool {
  struct Slab;

 public:
  /// Part of a slab.
  struct Piece : boost::intrusive::set_base_hook<> {
    Range range;
    std::list<Slab>::iterator slab;
    std::list<Piece>::iterator self;

    [[nodiscard]] bool is_free() const noexcept { return is_linked(); }
  };

  static constexpr std::size_t huge_page = std::size_t{2} << 20;
  static constexpr std::size_t largest_piece = std::size_t{1} << 46;

  /// Up to `spare` bytes of wholly free slabs are kept.
  Pool(Arenas& arenas, bool huge_pages, std::size_t spare) noexcept
      : arenas_(arenas), huge_pages_(huge_pages), spare_limit_(spare) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() { drop_spare_slabs(); }

  /// `size` is from 1 to `largest_piece`, and that many bytes are zeros. Throws `Error`.
  Piece& take(std::size_t size);
  void give_back(Piece& piece) noexcept;

  /// Returns whether there were any.
  bool drop_spare_slabs() noexcept;

 private:
  struct Slab {
    Mapping pages;
    Range range;
    std::list<Piece> pieces;      ///< By address. No two free ones are neighbours.
    std::uintptr_t used_end = 0;  ///< Nothing from here on has been handed out, so it is still zeros.
  };
  struct BySize {
    using type = std::pair<std::size_t, std::uintptr_t>;
    type operator()(const Piece& piece) const noexcept { return {piece.range.size(), piece.range.start}; }
  };

  Piece& find_or_add(std::size_t size, std::size_t alignment, std::unique_lock<std::mutex>& lock);
  Piece* best_fit(std::size_t size, std::size_t alignment) noexcept;
  Piece& carve(Piece& piece, std::size_t size, std::size_t alignment);
  [[nodiscard]] std::list<Slab> make_slab(std::size_t size) const;
  void retire(std::list<Slab>::iterator slab, std::list<Slab>& retired) noexcept;
  void unmap(std::list<Slab>& retired) noexcept;

  Arenas& arenas_;
  const bool huge_pages_;
  const std::size_t spare_limit_;

  std::mutex mutex_;
  std::list<Slab> slabs_;
  boost::intrusive::set<Piece, boost::intrusive::key_of_value<BySize>> free_;
  std::size_t total_ = 0;
  std::size_t spare_ = 0;
};

}  // namespace heddle::detail
