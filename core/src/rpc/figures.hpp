// What services and clients count. One thread writes, and any may read.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <list>
#include <mutex>

#include "heddle/rpc.hpp"

namespace heddle::rpc::detail {

class Count {
 public:
  [[nodiscard]] std::uint64_t get() const noexcept { return value_.load(std::memory_order_relaxed); }
  void set(std::uint64_t value) noexcept { value_.store(value, std::memory_order_relaxed); }
  void add(std::uint64_t amount = 1) noexcept { set(get() + amount); }
  void subtract(std::uint64_t amount = 1) noexcept { set(get() - amount); }

 private:
  std::atomic<std::uint64_t> value_ = 0;
};

/// The processor's counter of constant rate, which costs a fraction of what the system's clock does. For metrics only.
inline std::uint64_t read_ticks() noexcept {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
  std::uint64_t ticks;
  asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
#else
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
#endif
}

enum class Outcome : std::uint8_t { ok, failed, timed_out, cancelled, unavailable, overloaded, unknown_method };
inline constexpr std::array outcome_names{"ok",          "failed",     "timed_out",     "cancelled",
                                          "unavailable", "overloaded", "unknown_method"};
Outcome outcome_of(Code code) noexcept;

class MethodFigures {
 public:
  /// Bucket `i` counts latencies of under 2^i microseconds that no earlier one does. The last has no bound.
  static constexpr std::size_t bucket_count = 28;
  /// Times are kept in this fraction of a microsecond.
  static constexpr unsigned fraction_bits = 6;

  explicit MethodFigures(std::string_view method);

  void count(Outcome outcome) noexcept { outcomes[static_cast<std::size_t>(outcome)].add(); }

  /// For a call that began at that reading of `read_ticks`, and ends now.
  void time(std::uint64_t start) noexcept {
    // A thread that has moved to another processor may see the counter a little behind.
    const std::uint64_t ticks = std::max<std::int64_t>(static_cast<std::int64_t>(read_ticks() - start), 0);
    const auto latency =
        static_cast<std::uint64_t>(__extension__(static_cast<unsigned __int128>(ticks) * scale_) >> 32);
    total_time.add(latency);
    buckets[std::min<std::size_t>(std::bit_width(latency >> fraction_bits), bucket_count - 1)].add();
  }

  const std::string name;
  std::array<Count, outcome_names.size()> outcomes;
  std::array<Count, bucket_count> buckets;
  Count total_time;

 private:
  std::uint64_t scale_;  ///< The length of 2^32 ticks.
};

/// Those of one service or client.
class Figures {
 public:
  enum class Side : std::uint8_t { server, client };

  Figures(Side its_side, std::string_view its_name) : side(its_side), name(its_name) {}
  /// Null for an empty handle.
  static const Figures* of(const Metrics& metrics) noexcept { return metrics.figures_.get(); }

  MethodFigures& add_method(std::string_view method);
  template <class Visit>
  void for_each_method(Visit visit) const {
    const std::lock_guard lock(mutex_);
    visit(unknown);
    for (const MethodFigures& method : methods_) visit(method);
  }

  const Side side;
  const std::string name;
  MethodFigures unknown{""};  ///< For all the methods that the service is not known to have.
  Count calls;
  Count bytes;
  Count open_connections;
  Count connections;

 private:
  mutable std::mutex mutex_;
  std::list<MethodFigures> methods_;
};

}  // namespace heddle::rpc::detail
