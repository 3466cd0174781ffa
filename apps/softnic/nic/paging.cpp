#include "nic/paging.hpp"

#include <fmt/core.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <stdexcept>

namespace softnic {
namespace {

struct Operation {
  std::string_view name;
  uint32_t bit;
};

constexpr std::array<Operation, 6> operations{{{"send", IBV_ODP_SUPPORT_SEND},
                                               {"recv", IBV_ODP_SUPPORT_RECV},
                                               {"write", IBV_ODP_SUPPORT_WRITE},
                                               {"read", IBV_ODP_SUPPORT_READ},
                                               {"atomic", IBV_ODP_SUPPORT_ATOMIC},
                                               {"srq_recv", IBV_ODP_SUPPORT_SRQ_RECV}}};

uint32_t bit_named(std::string_view name) {
  const auto* found = std::ranges::find(operations, name, &Operation::name);
  if (found != operations.end()) return found->bit;
  throw std::invalid_argument(fmt::format(
      "takes none, full, empty, or a list of send, recv, write, read, atomic and srq_recv, not '{}'", name));
}

}  // namespace

Paging Paging::parse(std::string_view text) {
  Paging paging{.claimed = text != "none"};
  if (text == "full") {
    for (const Operation& operation : operations) paging.rc_operations |= operation.bit;
  } else if (text != "none" && text != "empty") {
    for (size_t start = 0; start <= text.size();) {
      const size_t end = std::min(text.find(',', start), text.size());
      paging.rc_operations |= bit_named(text.substr(start, end - start));
      start = end + 1;
    }
  }
  return paging;
}

std::string_view paged_operation_name(uint32_t bit) {
  const auto* found = std::ranges::find(operations, bit, &Operation::bit);
  return found == operations.end() ? "unknown" : found->name;
}

}  // namespace softnic
