// The rings and doorbell records that a driver allocates for its queues, and the kernel then pins.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <map>
#include <mutex>
#include <vector>

#include "unforked_pages.hpp"

namespace heddle::verbs {

/// Keeps them out of the heap, which a fork would copy. It must outlive the queues. Thread-safe.
class QueueMemory {
 public:
  /// A parent domain whose queues take their memory from here. `thread` may be null. Returns null, with errno set, if
  /// the driver refuses.
  ibv_pd* allocate_domain(ibv_pd& domain, ibv_td* thread) noexcept;

 private:
  void* take(std::size_t size, std::size_t alignment) noexcept;
  std::byte* take_record();
  void give_back(void* memory) noexcept;

  std::mutex mutex_;
  std::map<void*, UnforkedPages> rings_;
  std::vector<UnforkedPages> record_pages_;
  std::vector<std::byte*> free_records_;  // has room for them all
};

}  // namespace heddle::verbs
