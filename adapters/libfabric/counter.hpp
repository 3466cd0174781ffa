#pragma once

#include "domain.hpp"

namespace heddle::fabric {

/// Counts operations that have ended. Reading it makes progress on the endpoints that are bound to it.
class Counter : public fid_cntr, public Domain::Member {
 public:
  static int check(const fi_cntr_attr& attributes) noexcept;
  Counter(Domain& its_domain, const fi_cntr_attr& attributes, void* user) noexcept;

  [[nodiscard]] bool is_in_use() const noexcept { return !ports.empty(); }

  std::vector<Port*> ports;
  std::uint64_t successes = 0;
  std::uint64_t failures = 0;
};

}  // namespace heddle::fabric
