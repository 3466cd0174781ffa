#pragma once

#include <deque>

#include "memory/registration.hpp"

namespace heddle::detail {

/// One peer's way into part of a lasting registration. It is held by leases, which have no registration of their own.
/// The last one may end only after the window is closed, or its lane has disconnected.
class Window final : public Lender {
 public:
  using Free = void (*)(heddle_window*);

  Window(Window*& spares, Free free) noexcept : first_spare_(spares), free_(free) {}

  /// The lease must be a window's.
  static Window& of(const Lease& lease) noexcept { return static_cast<Window&>(lease.lender()); }

  /// For one that is spare, whose `handle` the provider has just stored. It takes over the lease on the registration.
  void hold(Lease& lease) noexcept {
    first_spare_ = next_spare_;
    base_ = std::move(lease);
    lend(lease);
  }
  /// `lease` must be empty.
  void lend(Lease& lease) noexcept {
    ++users_;
    lease.take(*this, {}, 0);
  }
  /// Its key stays reserved until its last lease ends, but the memory may go.
  void note_closed() noexcept { base_.reset(); }

  void take_back() noexcept override {
    if (--users_ != 0) return;
    free_(handle);
    base_.reset();
    next_spare_ = std::exchange(first_spare_, this);
  }

  heddle_window* handle = nullptr;

 private:
  Window*& first_spare_;
  Window* next_spare_ = nullptr;
  Free free_;
  Lease base_;
  unsigned users_ = 0;
};

/// A rail's records of its windows. It grows on demand, and does not shrink.
class WindowPool {
 public:
  explicit WindowPool(Window::Free free) noexcept : free_(free) {}

  /// It stays spare until it holds something. Null if memory has run out.
  Window* spare() noexcept try {
    if (!first_spare_) [[unlikely]]
      first_spare_ = &all_.emplace_back(first_spare_, free_);
    return first_spare_;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }

 private:
  Window::Free free_;
  Window* first_spare_ = nullptr;
  std::deque<Window> all_;
};

}  // namespace heddle::detail
