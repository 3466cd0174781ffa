#pragma once

#include <boost/container/small_vector.hpp>

#include "match/tag_table.hpp"
#include "request/request.hpp"

namespace heddle::detail {

class ReceiveQueue;

/// How many receives, or messages, are compared in turn before an index is used instead.
inline constexpr int longest_scan = 16;

/// The state of a receive that waits for its message.
struct PostedReceive : TagLink {
  [[nodiscard]] bool selects(Tag other) const noexcept { return (other & mask) == tag; }
  [[nodiscard]] TagKey key() const noexcept { return {tag, mask, reinterpret_cast<std::uintptr_t>(queue)}; }

  Tag tag;  ///< Zero outside the mask.
  Tag mask;
  ReceiveQueue* queue;
  Request* request;  ///< Set only while it is indexed.
};

using ReceiveTable = TagTable<PostedReceive>;

/// The receives that name one peer, or those that name none.
///
/// They wait in a FIFO, until a message has to pass more than a few. Those are then indexed, and cost a search one
/// lookup for each distinct mask.
class ReceiveQueue {
 public:
  /// Several queues may share `table`. The receives' failures count on `failures`, which may be null.
  ReceiveQueue(ReceiveTable& table, Meter* failures) noexcept : meter(failures), table_(table) {}

  /// `receive.order` must be higher than any before it.
  void push(Request& receive, Match match) noexcept {
    auto& posted = receive.emplace<PostedReceive>();
    posted.tag = match.tag & match.mask;
    posted.mask = match.mask;
    posted.queue = this;
    recent_.push_back(receive);
  }

  /// The oldest receive that selects the tag, or null, while none is indexed. If that takes more than a short scan, it
  /// gives some other receive, marked as unusual, and `find` must be asked.
  [[gnu::always_inline]] Request* scan(Tag tag) noexcept {
    int left = longest_scan;
    for (Request& receive : recent_) {
      if (receive.get<PostedReceive>().selects(tag)) [[likely]]
        return &receive;
      if (--left != 0) continue;
      receive.is_unusual = true;
      return &receive;
    }
    return nullptr;
  }

  /// The oldest receive that selects the tag, or null.
  Request* find(Tag tag) noexcept {
    Request* oldest = nullptr;
    for (const MaskInUse& each : masks_) oldest = older_of(oldest, look_up(tag, each.mask));
    if (oldest) return oldest;
    Request* const found = scan(tag);
    return !found || found->get<PostedReceive>().selects(tag) ? found : index_until(tag);
  }

  /// The oldest indexed receive with this mask that selects the tag, or null.
  Request* look_up(Tag tag, Tag mask) noexcept {
    const PostedReceive* found = table_.oldest({tag & mask, mask, reinterpret_cast<std::uintptr_t>(this)});
    return found ? found->request : nullptr;
  }
  /// Like `find`, if all indexed receives have one mask, as is usual, and one of them selects the tag. Otherwise null.
  Request* try_look_up(Tag tag) noexcept { return masks_.size() == 1 ? look_up(tag, masks_.front().mask) : nullptr; }

  /// Either may be null.
  static Request* older_of(Request* one, Request* other) noexcept {
    return other && (!one || other->order < one->order) ? other : one;
  }

  static void remove(Request& receive) noexcept {
    unlink<InQueue>(receive);
    if (receive.step == indexed) [[unlikely]]
      of(receive).unindex(receive);
  }

  static ReceiveQueue& of(Request& receive) noexcept { return *receive.get<PostedReceive>().queue; }
  [[nodiscard]] bool empty() const noexcept { return recent_.empty() && indexed_.empty(); }
  [[nodiscard]] bool has_recent() const noexcept { return !recent_.empty(); }
  [[nodiscard]] Request& oldest() noexcept { return indexed_.empty() ? recent_.front() : indexed_.front(); }

  Meter* const meter;

 private:
  static constexpr std::uint8_t indexed = 1;  ///< A step.

  struct MaskInUse {
    Tag mask;
    std::size_t receives;
  };

  /// Indexes the recent receives that the tag passes, and returns the one that selects it, if any.
  [[gnu::noinline, gnu::flatten]] Request* index_until(Tag tag) noexcept {
    const auto selects = [tag](Request& receive) { return receive.get<PostedReceive>().selects(tag); };
    auto next = recent_.begin();
    while (next != recent_.end() && !selects(*next) && index(*next)) ++next;
    indexed_.splice(indexed_.end(), recent_, recent_.begin(), next);
    // Only for want of memory is there any further to go.
    while (next != recent_.end() && !selects(*next)) ++next;
    return next == recent_.end() ? nullptr : &*next;
  }

  bool index(Request& receive) noexcept try {
    auto& posted = receive.get<PostedReceive>();
    MaskInUse* const in_use = use_of(posted.mask);
    ++(in_use ? *in_use : masks_.emplace_back(MaskInUse{posted.mask, 0})).receives;
    posted.request = &receive;
    receive.step = indexed;
    table_.add(posted);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }

  void unindex(Request& receive) noexcept {
    auto& posted = receive.get<PostedReceive>();
    table_.remove(posted);
    auto found = masks_.begin();
    while (found->mask != posted.mask) ++found;
    MaskInUse& in_use = *found;
    if (--in_use.receives != 0) return;
    in_use = masks_.back();
    masks_.pop_back();
  }

  MaskInUse* use_of(Tag mask) noexcept {
    for (MaskInUse& each : masks_) {
      if (each.mask == mask) return &each;
    }
    return nullptr;
  }

  RequestQueue recent_;
  RequestQueue indexed_;                                ///< All older than the recent ones.
  boost::container::small_vector<MaskInUse, 2> masks_;  ///< Those of the indexed receives.
  ReceiveTable& table_;
};

}  // namespace heddle::detail
