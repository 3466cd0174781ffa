// Lists that never allocate. An item has a `Hook` for each list that it can be in at once.
#pragma once

#include <boost/intrusive/list.hpp>

namespace heddle::tcp {

using Hook = boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <class T, Hook T::* Member>
using List = boost::intrusive::list<T, boost::intrusive::member_hook<T, Hook, Member>,
                                    boost::intrusive::constant_time_size<false>>;

}  // namespace heddle::tcp
