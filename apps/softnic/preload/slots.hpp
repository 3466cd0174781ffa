#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <span>

namespace softnic {

/// A fixed table that signal handlers and forked children can search: no lock, no allocation. It is never destroyed,
/// because the program's own destructors may still use the device.
template <class T, size_t Capacity>
class Slots {
 public:
  constexpr Slots() : slots_{} {}
  ~Slots() {}

  /// The first slot that `try_claim` wins, or null.
  template <class Claim>
  T* claim(Claim try_claim) {
    for (size_t index = 0; index < Capacity; ++index) {
      if (!try_claim(slots_[index])) continue;
      for (size_t seen = used_; seen <= index && !used_.compare_exchange_weak(seen, index + 1);) {
      }
      return &slots_[index];
    }
    return nullptr;
  }

  /// Includes every claimed slot.
  std::span<T> used() { return {slots_.data(), used_.load()}; }

 private:
  union {
    std::array<T, Capacity> slots_;
  };
  std::atomic<size_t> used_{0};
};

}  // namespace softnic
