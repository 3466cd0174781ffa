// Intrusive lists, which never allocate. An item leaves its list through its hook alone.
#pragma once

#include <boost/intrusive/list.hpp>

namespace heddle::detail {

/// A base class: one for each list that an item can be in at the same time, told apart by `Tag`.
template <class Tag>
using Hook = boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>,
                                              boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <class T, class Tag>
using List =
    boost::intrusive::list<T, boost::intrusive::base_hook<Hook<Tag>>, boost::intrusive::constant_time_size<false>>;

/// Does nothing if the item is in no such list.
template <class Tag>
void leave(Hook<Tag>& item) noexcept {
  item.unlink();
}

template <class Tag>
bool is_in(const Hook<Tag>& item) noexcept {
  return item.is_linked();
}

}  // namespace heddle::detail
