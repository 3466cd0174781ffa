// Errors, and owners of what the kernel gives.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "common/descriptor.hpp"
#include "heddle/provider.h"
#include "layout.hpp"

namespace heddle::shm {

struct Failure : std::runtime_error {
  Failure(heddle_cause why, const std::string& message) : std::runtime_error(message), cause(why) {}
  heddle_cause cause;
};

/// From errno.
Failure system_failure(std::string_view what);

struct Unmap {
  std::size_t length = 0;
  void operator()(std::byte* start) const noexcept { ::munmap(start, length); }
};
using Mapping = std::unique_ptr<std::byte, Unmap>;

/// A write past this offset of any file brings a signal.
std::uint64_t file_size_limit() noexcept;

// These throw `Failure`. A forked child inherits none of the mappings.

/// Zeroes, with no name and a fixed size.
Descriptor create_memory(std::size_t length);
/// Refuses a file that could make an access fault or block, as by being too short now or later.
void require_sealed_memory(const Descriptor& file, std::size_t length);
/// Likewise.
Mapping map_shared(const Descriptor& file, std::size_t length, bool writable);
/// Takes memory only where it is touched.
Mapping map_private(std::size_t length);
Token random_token();

}  // namespace heddle::shm
