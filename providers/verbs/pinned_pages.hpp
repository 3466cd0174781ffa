// Registered memory of the plugin's own.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>

#include "device.hpp"

namespace heddle::verbs {

/// Zeroed pages that hold nothing else. A forked child does not inherit them, so the device never ends up with its
/// copy.
class PinnedPages {
 public:
  /// `access` holds HEDDLE_ACCESS_* bits. Throws `Failure`.
  PinnedPages(const Device& device, std::size_t length, std::uint32_t access);

  [[nodiscard]] std::byte* data() const noexcept { return memory_.get(); }
  [[nodiscard]] std::uint32_t local_key() const noexcept { return region_->lkey; }
  [[nodiscard]] std::uint64_t remote_address() const noexcept { return remote_address_; }
  [[nodiscard]] std::uint32_t remote_key() const noexcept { return region_->rkey; }

 private:
  struct Unmapper {
    std::size_t length;
    pid_t process;  ///< A child may have put something of its own at that address.
    void operator()(std::byte* memory) const noexcept;
  };

  std::unique_ptr<std::byte, Unmapper> memory_;
  std::uint64_t remote_address_;
  Handle<ibv_mr> region_;
};

}  // namespace heddle::verbs
