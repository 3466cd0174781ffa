#pragma once

#include <span>

#include "domain.hpp"

namespace heddle::fabric {

/// A table of names. An address is a place in it, and is never given out again.
class AddressVector : public fid_av, public Domain::Member {
 public:
  static int check(const fi_av_attr& attributes) noexcept;
  AddressVector(Domain& its_domain, fi_av_attr& attributes, void* user) noexcept;

  [[nodiscard]] bool is_in_use() const noexcept { return !ports.empty(); }
  /// Null if there is none.
  [[nodiscard]] const Name* find(fi_addr_t address) const noexcept {
    return address < names_.size() && !names_[address].listener().empty() ? &names_[address] : nullptr;
  }

  int insert(const void* names, std::size_t count, fi_addr_t* addresses, std::uint64_t flags, void* errors);
  int remove(std::span<const fi_addr_t> addresses) noexcept;

  std::vector<Port*> ports;

 private:
  std::vector<Name> names_;
};

}  // namespace heddle::fabric
