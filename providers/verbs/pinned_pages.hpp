// Registered memory of the plugin's own.
#pragma once

#include <cstddef>
#include <cstdint>

#include "device.hpp"
#include "unforked_pages.hpp"

namespace heddle::verbs {

class PinnedPages {
 public:
  /// `access` holds HEDDLE_ACCESS_* bits. Throws `Failure`.
  PinnedPages(const Device& device, std::size_t length, std::uint32_t access)
      : pages_(length),
        remote_address_(device.remote_address_for(pages_.bytes(), access)),
        region_(device.register_memory(pages_.bytes(), remote_address_, access)) {}

  [[nodiscard]] std::byte* data() const noexcept { return pages_.data(); }
  [[nodiscard]] std::uint32_t local_key() const noexcept { return region_->lkey; }
  [[nodiscard]] std::uint64_t remote_address() const noexcept { return remote_address_; }
  [[nodiscard]] std::uint32_t remote_key() const noexcept { return region_->rkey; }

 private:
  UnforkedPages pages_;
  std::uint64_t remote_address_;
  Handle<ibv_mr> region_;
};

}  // namespace heddle::verbs
