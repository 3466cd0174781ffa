// What the kernel says is mapped where.
#pragma once

#include <optional>

#include "common/descriptor.hpp"
#include "heddle/status.hpp"
#include "memory/range.hpp"

namespace heddle::detail {

/// The whole mappings that a range touches. Nothing unless they cover it and are all private and anonymous: only then
/// does every change of its pages go through this process's own system calls. Needs /proc.
std::optional<Range> private_mappings_around(Range range) noexcept;

struct MappingCount {
  long used = 0;
  long limit = 65530;  ///< vm.max_map_count
};

/// Slow: it reads the whole list.
MappingCount count_mappings() noexcept;

/// Fails, saying where and why, if some of the range is unmapped or lacks the right. For memory that is about to be
/// used in full.
Status check_and_fault_in(Range range, bool writable) noexcept;

/// Likewise, but throws `Error`, and faults no long range in.
void require_mapped(Range range, bool writable);

/// `require_mapped` for each transfer. From Linux 6.11, ordinary memory takes one short system call, whatever its size.
class BufferCheck {
 public:
  BufferCheck() noexcept;
  void require_mapped(Range range, bool writable) const;

 private:
  Descriptor maps_;
};

}  // namespace heddle::detail
