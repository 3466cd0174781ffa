#pragma once

#include <boost/intrusive/set.hpp>
#include <iterator>

#include "memory/range.hpp"

namespace heddle::detail {

/// A base class for what a `RangeIndex` holds.
struct Indexed : boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
  Range range;
};

/// Finds ranges in logarithmic time, and never allocates. They may overlap, but none may contain another. So their
/// order by start is also their order by end, and a plain tree does what would otherwise need an interval tree.
template <class Item>
class RangeIndex {
 public:
  /// The caller has removed all that `item` contains, and found none that contains it.
  void insert(Item& item) noexcept { items_.insert(item); }

  [[nodiscard]] Item* find_containing(Range range) noexcept {
    const auto after = items_.upper_bound(range.start);
    Item* item = after == items_.begin() ? nullptr : &*std::prev(after);
    return item && item->range.end >= range.end ? item : nullptr;
  }

  /// `visit` may remove the item that it is given.
  template <class Visit>
  void for_each_overlapping(Range range, Visit visit) {
    const auto end = items_.lower_bound(range.end);
    auto next = end;
    while (next != items_.begin() && std::prev(next)->range.end > range.start) --next;
    while (next != end) visit(*next++);
  }

 private:
  struct Start {
    using type = std::uintptr_t;
    type operator()(const Indexed& item) const noexcept { return item.range.start; }
  };

  boost::intrusive::set<Item, boost::intrusive::key_of_value<Start>, boost::intrusive::constant_time_size<false>>
      items_;
};

}  // namespace heddle::detail
