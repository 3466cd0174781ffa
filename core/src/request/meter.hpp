// Counters that a worker's thread writes, and any thread reads.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "heddle/counters.hpp"
#include "heddle/message.hpp"
#include "heddle/status.hpp"

namespace heddle::detail {

/// It has one writer, so changing it takes no locked instruction.
class Count {
 public:
  [[nodiscard]] std::uint64_t get() const noexcept { return value_.load(std::memory_order_relaxed); }
  void add(std::uint64_t amount = 1) noexcept {
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
    // Compilers make three instructions of the other form. This one's store is just as whole.
    asm("addq %1, %0" : "+m"(value_) : "er"(amount) : "cc");
#else
    value_.store(get() + amount, std::memory_order_relaxed);
#endif
  }
  void subtract(std::uint64_t amount = 1) noexcept { add(-amount); }

 private:
  std::atomic<std::uint64_t> value_ = 0;
};

struct Traffic {
  void note(std::uint64_t size, std::uint64_t how_many = 1) noexcept {
    count.add(how_many);
    bytes.add(size);
  }

  Count count;
  Count bytes;
};

/// One endpoint's counters, or those that a worker has apart from its endpoints.
struct Meter {
  void note_failure(Code code) noexcept;
  void add_to(Counters& counters) const noexcept;

  Traffic sent;
  Traffic put;
  Traffic got;
  Traffic received;
  Count atomics;
  Count full;
  Count failures;
  Count timeouts;
  Count backlog;
  Count unexpected_bytes;
  Count rail_failures;
};

/// A worker's counters. Its totals are summed by their reader, so that the hot path counts only once.
class Meters {
 public:
  /// Throws if memory runs out.
  void add(EndpointId id, const Meter& meter);
  void retire(EndpointId id) noexcept;

  // From any thread. 0 stands for the worker.
  bool read(EndpointId id, Counters& counters) const noexcept;
  [[nodiscard]] std::vector<EndpointId> peers() const;

  Meter own;  ///< Its unexpected bytes are those that ended connections have left.
  Count detached_failures;
  Count connections;
  Count lost_connections;
  Count dropped_diallers;

 private:
  mutable std::mutex mutex_;
  std::map<EndpointId, const Meter*> endpoints_;
  Counters retired_;
};

}  // namespace heddle::detail
