#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

#include "heddle/provider.h"
#include "memory/range.hpp"

namespace heddle::detail {

/// Owns one registration with a provider. Empty where the provider needs none.
class Registration {
 public:
  using Release = void (*)(heddle_registration*);

  Registration() noexcept = default;
  Registration(heddle_registration* handle, Release release) noexcept : handle_(handle), release_(release) {}
  Registration(Registration&& other) noexcept { swap(other); }
  Registration& operator=(Registration other) noexcept {
    swap(other);
    return *this;
  }
  ~Registration() {
    if (handle_) release_(handle_);
    if (total_) *total_ -= pinned_;
  }

  /// Adds `pinned` to `total` for as long as the registration lives.
  void count_in(std::atomic<std::size_t>& total, std::size_t pinned) noexcept {
    total_ = &total;
    total += pinned_ = pinned;
  }

  explicit operator bool() const noexcept { return handle_ != nullptr; }
  [[nodiscard]] const heddle_registration* get() const noexcept { return handle_; }

 private:
  void swap(Registration& other) noexcept {
    std::swap(handle_, other.handle_);
    std::swap(release_, other.release_);
    std::swap(total_, other.total_);
    std::swap(pinned_, other.pinned_);
  }

  heddle_registration* handle_ = nullptr;
  Release release_ = nullptr;
  std::atomic<std::size_t>* total_ = nullptr;
  std::size_t pinned_ = 0;
};

/// Registers a range with HEDDLE_ACCESS_* rights, or throws `Error`.
using Registrar = std::function<Registration(Range, std::uint32_t access)>;

/// Whatever keeps a registration alive for the operations that use it.
class Lender {
 public:
  virtual void take_back() noexcept = 0;

 protected:
  ~Lender() = default;
};

/// One operation's use of a registration that covers its buffer, and may cover more.
class Lease {
 public:
  Lease() noexcept = default;
  /// `offset` is that of the buffer within the registration.
  Lease(Lender& lender, const Registration& registration, std::size_t offset) noexcept
      : lender_(&lender), handle_(registration.get()), offset_(offset) {}
  Lease(Lease&& other) noexcept { *this = std::move(other); }
  Lease& operator=(Lease&& other) noexcept {
    reset();
    lender_ = std::exchange(other.lender_, nullptr);
    handle_ = std::exchange(other.handle_, nullptr);
    offset_ = other.offset_;
    return *this;
  }
  ~Lease() { reset(); }

  /// Like assigning a new one, to one that is empty.
  void take(Lender& lender, const Registration& registration, std::size_t offset) noexcept {
    lender_ = &lender;
    handle_ = registration.get();
    offset_ = offset;
  }

  void reset() noexcept {
    if (!lender_) return;
    handle_ = nullptr;
    std::exchange(lender_, nullptr)->take_back();
  }

  /// From now on it ends at `outer`, which must then end the lease that this returns.
  [[nodiscard]] Lease pass_through(Lender& outer) noexcept {
    Lease inner;
    inner.lender_ = std::exchange(lender_, &outer);
    return inner;
  }

  explicit operator bool() const noexcept { return lender_ != nullptr; }
  [[nodiscard]] Lender& lender() const noexcept { return *lender_; }
  [[nodiscard]] const heddle_registration* get() const noexcept { return handle_; }
  /// What a peer calls the buffer's first byte.
  [[nodiscard]] std::uint64_t remote_address() const noexcept { return handle_->remote_address + offset_; }
  [[nodiscard]] std::uint64_t remote_key() const noexcept { return handle_->remote_key; }

 private:
  Lender* lender_ = nullptr;
  const heddle_registration* handle_ = nullptr;
  std::size_t offset_ = 0;
};

}  // namespace heddle::detail
