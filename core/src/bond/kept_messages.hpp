#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>

#include "heddle/message.hpp"

namespace heddle::detail {

/// Copies of the messages that the peer has not confirmed, oldest first.
///
/// They are added to one buffer and dropped from another, and the two swap when that is empty. So once it is warm,
/// nothing is allocated or moved.
class KeptMessages {
 public:
  /// The bytes of its message follow it.
  struct Record {
    [[nodiscard]] std::byte* bytes() noexcept { return reinterpret_cast<std::byte*>(this + 1); }
    [[nodiscard]] std::size_t footprint() const noexcept { return footprint_of(length); }

    std::uint32_t length;
    std::uint32_t lane;  ///< The serial of the one that carried it last.
  };

  /// Room for the next, which counts only after `keep`. Throws if memory runs out.
  Record& prepare(std::size_t length) {
    if (newer_.capacity - newer_.end < footprint_of(length)) [[unlikely]]
      newer_.grow(footprint_of(length));
    return *::new (newer_.bytes.get() + newer_.end) Record{static_cast<std::uint32_t>(length)};
  }
  void keep(const Record& prepared) noexcept { newer_.end += prepared.footprint(); }

  /// There must be so many.
  void drop_oldest(std::uint64_t count) noexcept {
    for (; count != 0; --count) {
      if (first_ == older_.end) {
        std::swap(older_, newer_);
        first_ = newer_.end = 0;
      }
      first_ += older_.at(first_).footprint();
    }
  }

  /// Stops once `visit` returns false, and then returns false too.
  template <class Visit>
  bool for_each(Visit visit) {
    return older_.for_each(first_, visit) && newer_.for_each(0, visit);
  }

  [[nodiscard]] std::size_t size() const noexcept { return older_.end - first_ + newer_.end; }
  /// Frees its memory, if it is empty.
  void shrink() noexcept {
    if (size() == 0) *this = {};
  }

 private:
  static std::size_t footprint_of(std::size_t length) noexcept { return sizeof(Record) + (length + 7) / 8 * 8; }

  struct Buffer {
    [[nodiscard]] Record& at(std::size_t offset) const noexcept {
      return *std::launder(reinterpret_cast<Record*>(bytes.get() + offset));
    }
    [[gnu::noinline]] void grow(std::size_t more) {
      const std::size_t wanted = std::max(2 * capacity, end + more + 256);
      auto larger = std::make_unique_for_overwrite<std::byte[]>(wanted);
      std::copy_n(bytes.get(), end, larger.get());
      bytes = std::move(larger);
      capacity = wanted;
    }
    template <class Visit>
    bool for_each(std::size_t offset, Visit& visit) {
      while (offset != end && visit(at(offset))) offset += at(offset).footprint();
      return offset == end;
    }

    std::unique_ptr<std::byte[]> bytes;
    std::size_t capacity = 0;
    std::size_t end = 0;
  };

  Buffer older_;
  Buffer newer_;
  std::size_t first_ = 0;
};

}  // namespace heddle::detail
