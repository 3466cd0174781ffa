#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "heddle/provider.h"

namespace heddle::detail {

/// Owns one registration with a provider. Empty where the provider needs none.
class Registration {
 public:
  using Release = void (*)(heddle_registration*);

  Registration() noexcept = default;
  Registration(heddle_registration* handle, Release release) noexcept : handle_(handle), release_(release) {}
  Registration(Registration&& other) noexcept
      : handle_(std::exchange(other.handle_, nullptr)), release_(other.release_) {}
  Registration& operator=(Registration other) noexcept {
    std::swap(handle_, other.handle_);
    std::swap(release_, other.release_);
    return *this;
  }
  ~Registration() { reset(); }

  void reset() noexcept {
    if (handle_) release_(std::exchange(handle_, nullptr));
  }

  explicit operator bool() const noexcept { return handle_ != nullptr; }
  [[nodiscard]] const heddle_registration* get() const noexcept { return handle_; }
  [[nodiscard]] std::uint64_t remote_address() const noexcept { return handle_->remote_address; }
  [[nodiscard]] std::uint64_t remote_key() const noexcept { return handle_->remote_key; }

 private:
  heddle_registration* handle_ = nullptr;
  Release release_ = nullptr;
};

}  // namespace heddle::detail
