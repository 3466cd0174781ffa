// On-demand paging, as a device describes it.
#pragma once

#include <cstdint>
#include <string_view>

namespace softnic {

struct Paging {
  bool claimed = false;        ///< Such regions can be registered.
  uint32_t rc_operations = 0;  ///< The IBV_ODP_SUPPORT_* bits of the operations that can then use them.

  /// Reads "none", "full", "empty", or operations such as "send,write". Throws std::invalid_argument.
  static Paging parse(std::string_view text);
};

/// The name of one IBV_ODP_SUPPORT_* bit.
std::string_view paged_operation_name(uint32_t bit);

}  // namespace softnic
