// Whether the device may reorder its writes to memory.
#pragma once

#include <string_view>

namespace heddle::verbs {

struct Processor {
  bool is_amd = false;
  unsigned family = 0;

  static Processor of_this_host() noexcept;
};

struct Ordering {
  bool is_relaxed = false;
  const char* reason = "";
};

/// `setting` is memory.relaxed_ordering.
Ordering choose_ordering(std::string_view setting, bool is_emulated, Processor processor) noexcept;

}  // namespace heddle::verbs
