#pragma once

#include <vector>

#include "gpu.hpp"

struct heddle_copy_queue {};

namespace heddle::cuda {

/// A stream with its pinned memory. A mark is an event. heddle/domain.h says what each call does. They throw `Failure`.
class CopyQueue : public heddle_copy_queue {
 public:
  CopyQueue(const Gpu& gpu, std::size_t length);
  CopyQueue(const CopyQueue&) = delete;
  CopyQueue& operator=(const CopyQueue&) = delete;
  ~CopyQueue();

  void* pinned() const noexcept { return pinned_; }

  void copy(Address to, Address from, std::size_t length);
  void mark();
  /// False if the oldest mark has not been reached.
  bool pass_mark();

 private:
  Event spare_event();
  /// A stream that fails to do even this has stopped.
  void drain() noexcept;

  const Gpu& gpu_;
  Stream stream_ = nullptr;
  void* pinned_ = nullptr;
  /// A ring, in which `marks_` events from `oldest_` on are recorded, and the others are spare.
  std::vector<Event> events_;
  std::size_t oldest_ = 0;
  std::size_t marks_ = 0;
};

}  // namespace heddle::cuda
