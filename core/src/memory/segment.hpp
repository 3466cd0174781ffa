// Allocations that peers on this host can map.
#pragma once

#include <unistd.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/log.hpp"
#include "common/descriptor.hpp"
#include "heddle/provider.h"
#include "memory/mapping.hpp"
#include "memory/range.hpp"

namespace heddle::detail {

/// A nameless file that holds one allocation, and then a page for its flag. Thread-safe.
///
/// A mapping cannot be taken from another process. So the memory leaves the file instead, unless the kernel shows that
/// the peer has let go: each gets an open file of its own, with a lock that lasts as long as any descriptor or mapping.
class Segment : public heddle_segment {
 public:
  /// Throws `Error`.
  Segment(std::size_t length, Log& log);
  /// Frees the pages, which a peer that makes no progress would otherwise keep.
  ~Segment();

  [[nodiscard]] Range range() const noexcept { return Range::of({pages_.get(), length_}); }
  [[nodiscard]] bool is_shared() const noexcept { return is_shared_; }
  /// Keeps the address and the contents, even of what other threads write meanwhile. It never moves back, since that
  /// could not keep those.
  void move_to_private_pages() const noexcept;
  /// For one that is freed while a region still has it. Keeps only the address.
  void discard() const noexcept;

 private:
  using Meanwhile = void (*)(void* context);

  /// One peer's open file.
  struct Loan {
    std::uint64_t* guard;
    bool is_locked;
  };

  [[nodiscard]] int add_loan(std::uint32_t access, std::uint64_t* guard) const noexcept;
  void end_loan(std::uint64_t* guard, Meanwhile meanwhile, void* context) const noexcept;
  [[nodiscard]] bool peer_lets_go(const std::uint64_t* guard, Meanwhile meanwhile, void* context) const noexcept;
  /// False in a forked child, which shares the file with its parent, and must leave it alone.
  [[nodiscard]] bool is_own() const noexcept { return ::getpid() == process_; }
  bool stop_sharing() const noexcept;
  [[nodiscard]] bool remap(int flags, int file) const noexcept;
  void empty_file(std::size_t offset, std::size_t length) const noexcept;

  Log& log_;
  const pid_t process_ = ::getpid();
  std::size_t length_;
  Descriptor file_;
  Mapping pages_;
  mutable std::mutex mutex_;  ///< Over the loans, the file's mode, and the whole of a move.
  mutable std::vector<Loan> loans_;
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
