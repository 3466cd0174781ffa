// Allocations that peers on this host can map.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>

#include "base/descriptor.hpp"
#include "base/log.hpp"
#include "heddle/provider.h"
#include "memory/mapping.hpp"
#include "memory/range.hpp"

namespace heddle::detail {

/// A nameless file that holds one allocation, and then a page for its flag. Thread-safe.
class Segment : public heddle_segment {
 public:
  /// Throws `Error`.
  Segment(std::size_t length, Log& log);
  /// Frees the pages, which a peer that makes no progress would otherwise keep.
  ~Segment() { retire_file(); }

  [[nodiscard]] Range range() const noexcept { return Range::of({pages_.get(), length_}); }
  [[nodiscard]] bool is_shared() const noexcept { return is_shared_; }
  /// Keeps the address and the contents, even of what other threads write meanwhile.
  void move_to_private_pages() const noexcept;

 private:
  void raise_flag() const noexcept;
  void retire_file() const noexcept;

  Log& log_;
  std::size_t length_;
  Descriptor file_;
  Mapping pages_;
  mutable std::once_flag move_;
  mutable std::atomic<bool> is_shared_ = true;
};

/// A context's segments. Thread-safe.
class Segments {
 public:
  /// Throws `Error`.
  Range create(std::size_t length, Log& log);
  void remove(Range range) noexcept;

  /// Null unless `range` is the whole of one that is still shared.
  [[nodiscard]] std::shared_ptr<const Segment> find(Range range) noexcept;
  /// A device would not follow a later move to private pages, so those in `range` move now.
  void before_pinning(Range range) noexcept;

 private:
  std::mutex mutex_;
  std::map<std::uintptr_t, std::shared_ptr<const Segment>> by_end_;
};

}  // namespace heddle::detail
