// What services and clients count. One thread writes, and any may read.
#pragma once

#include <array>
#include <atomic>
#include <list>
#include <mutex>

#include "heddle/rpc.hpp"

namespace heddle::rpc::detail {

class Count {
 public:
  [[nodiscard]] std::uint64_t get() const noexcept { return value_.load(std::memory_order_relaxed); }
  void set(std::uint64_t value) noexcept { value_.store(value, std::memory_order_relaxed); }
  void add(std::uint64_t amount = 1) noexcept {
#if defined(__x86_64__)
    // With one writer it needs no lock prefix, but compilers will not join an atomic load and store.
    asm("addq %1, %0" : "+m"(value_) : "er"(amount) : "cc");
#else
    set(get() + amount);
#endif
  }
  void subtract(std::uint64_t amount = 1) noexcept { add(-amount); }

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
  /// Bucket `i` counts the latencies of under 2^i microseconds that no earlier one does.
  static constexpr std::size_t bucket_count = 64;

  explicit MethodFigures(std::string_view method);

  // For a call that began at that reading of `read_ticks`, and ends now.

  void note_success(std::uint64_t start) noexcept { successes_[time(start)].add(); }
  void note_end(Outcome outcome, std::uint64_t start) noexcept;
  /// It is not timed.
  void note_refusal(Outcome outcome) noexcept { failure_counts_[static_cast<std::size_t>(outcome)].add(); }

  [[nodiscard]] std::uint64_t count(Outcome outcome) const noexcept;
  [[nodiscard]] std::uint64_t bucket(std::size_t i) const noexcept { return successes_[i].get() + failures_[i].get(); }
  [[nodiscard]] double total_seconds() const noexcept;

  const std::string name;

 private:
  /// Returns the bucket.
  std::size_t time(std::uint64_t start) noexcept {
    std::uint64_t ticks = 0;
    // A thread that has moved to another processor may see the counter a little behind.
    if (__builtin_sub_overflow(read_ticks(), start, &ticks)) [[unlikely]]
      return 0;
    total_ticks_.add(ticks);
    const auto microseconds =
        static_cast<std::uint64_t>(__extension__(static_cast<unsigned __int128>(ticks) * scale_) >> 64);
    return 63U ^ static_cast<unsigned>(__builtin_clzll(2 * microseconds + 1));  // Its bit width, without a branch.
  }

  std::uint64_t scale_;  ///< Microseconds in 2^64 ticks.
  Count total_ticks_;
  std::array<Count, bucket_count> successes_;  ///< Their sum is the count of successes.
  std::array<Count, bucket_count> failures_;
  std::array<Count, outcome_names.size()> failure_counts_;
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
