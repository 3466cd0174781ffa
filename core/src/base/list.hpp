// Intrusive lists, which never allocate. An item leaves its list through its hook alone.
#pragma once

#include <boost/intrusive/list.hpp>

namespace heddle::detail {

/// A base class: one for each list that an item can be in at the same time, told apart by `Tag`.
template <class Tag>
using Hook = boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>,
                                              boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <class T, class Tag>
struct List
    : boost::intrusive::list<T, boost::intrusive::base_hook<Hook<Tag>>, boost::intrusive::constant_time_size<false>> {
  /// One comparison, where Boost's makes two.
  [[nodiscard]] bool empty() const noexcept { return this->begin() == this->end(); }
};

/// Does nothing if the item is in no such list.
template <class Tag>
void leave(Hook<Tag>& item) noexcept {
  item.unlink();
}

/// Likewise, for an item that is known to be in one.
template <class Tag>
void unlink(Hook<Tag>& item) noexcept {
  if (!item.is_linked()) __builtin_unreachable();
  item.unlink();
}

/// One comparison, where Boost's `is_linked` makes two.
template <class Tag>
bool is_in(const Hook<Tag>& item) noexcept {
  return item.next_ != nullptr;
}

/// Takes the first item out of a list that has one.
template <class AnyList>
auto& pop_front(AnyList& list) noexcept {
  auto& item = list.front();
  list.pop_front();
  return item;
}

}  // namespace heddle::detail
