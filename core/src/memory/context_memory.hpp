#pragma once

#include <atomic>

#include "config/tuning.hpp"
#include "heddle/status.hpp"
#include "memory/arenas.hpp"
#include "memory/cache_budget.hpp"
#include "memory/device_memories.hpp"
#include "memory/pool.hpp"
#include "memory/segment.hpp"

namespace heddle::detail {

/// What the workers of a context share of the memory layer. Thread-safe.
struct ContextMemory {
  /// A first guess at what a provider pins for new queues.
  static constexpr std::size_t queues = std::size_t{1} << 20;

  explicit ContextMemory(const Tuning& tuning) noexcept;

  /// Runs something that pins about `need` bytes. While a limit refuses it, unpins what is idle and runs it again.
  template <class Attempt>
  decltype(auto) with_room(Cache* caller, std::size_t need, const Attempt& attempt) {
    constexpr int most_attempts = 32;  // others may be taking the room that we make
    for (int attempts = 1;; ++attempts, need *= 2) {
      try {
        return attempt();
      } catch (const Error& error) {
        if (error.code() != Code::out_of_resources || attempts == most_attempts) throw;
        if (!budget.make_room(caller, need) && !pool.drop_spare_slabs()) throw;
      }
    }
  }

  std::atomic<std::size_t> pinned = 0;
  CacheBudget budget;
  Segments segments;
  DeviceMemories devices;  ///< Each is an arena too.
  Arenas arenas;
  Pool pool;
};

}  // namespace heddle::detail
