#pragma once

#include <sys/mman.h>

#include <cerrno>
#include <cstddef>
#include <memory>

#include "base/failure.hpp"

namespace heddle::detail {

struct Unmap {
  std::size_t length = 0;
  void operator()(std::byte* start) const noexcept { ::munmap(start, length); }
};

/// Whole pages of our own, so that pinning them pins nothing else.
using Mapping = std::unique_ptr<std::byte, Unmap>;

inline Mapping map_pages(std::size_t length) {
  void* start = ::mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw Error(system_failure(errno, "cannot map " + size_text(length)));
  return {static_cast<std::byte*>(start), Unmap{length}};
}

}  // namespace heddle::detail
