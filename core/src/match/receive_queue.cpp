#include "match/receive_queue.hpp"

#include <algorithm>

namespace heddle::detail {

Request* ReceiveQueue::find_indexed(Tag tag) noexcept {
  auto unindexed = all_.end();
  while (unindexed != all_.begin() && std::prev(unindexed)->step != indexed) --unindexed;
  while (unindexed != all_.end() && index(*unindexed)) ++unindexed;
  Request* oldest = nullptr;
  for (const MaskInUse& each : masks_) {
    const PostedReceive* found = table_.oldest({tag & each.mask, each.mask, reinterpret_cast<std::uintptr_t>(this)});
    if (found && (!oldest || found->request->order < oldest->order)) oldest = found->request;
  }
  // Any that are left found no memory.
  for (; !oldest && unindexed != all_.end(); ++unindexed) {
    if (unindexed->get<PostedReceive>().selects(tag)) oldest = &*unindexed;
  }
  return oldest;
}

bool ReceiveQueue::index(Request& receive) noexcept try {
  auto& posted = receive.get<PostedReceive>();
  const auto in_use = std::ranges::find(masks_, posted.mask, &MaskInUse::mask);
  ++(in_use != masks_.end() ? *in_use : masks_.emplace_back(MaskInUse{posted.mask, 0})).receives;
  posted.request = &receive;
  receive.step = indexed;
  receive.is_unusual = true;
  table_.add(posted);
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

void ReceiveQueue::unindex(Request& receive) noexcept {
  auto& posted = receive.get<PostedReceive>();
  table_.remove(posted);
  const auto in_use = std::ranges::find(masks_, posted.mask, &MaskInUse::mask);
  if (--in_use->receives != 0) return;
  *in_use = masks_.back();
  masks_.pop_back();
}

}  // namespace heddle::detail
