// What the kernel says is mapped where.
#pragma once

#include <optional>

#include "heddle/status.hpp"
#include "memory/range.hpp"

namespace heddle::detail {

/// The whole mappings that a range touches. Nothing unless they cover it and are all private and anonymous: only then
/// does every change of its pages go through this process's own system calls. Needs /proc.
std::optional<Range> private_mappings_around(Range range) noexcept;

/// Fails, saying where and why, if some of the range is unmapped or lacks the right. May fault a short range in.
Status check_mapped(Range range, bool writable) noexcept;

/// Likewise for memory that is about to be used in full, which it faults in however long it is.
Status check_and_fault_in(Range range, bool writable) noexcept;

}  // namespace heddle::detail
