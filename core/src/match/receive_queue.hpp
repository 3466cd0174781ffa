#pragma once

#include <vector>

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
/// They wait in a FIFO, and are indexed once a message has to pass more than a few. A search then takes one lookup for
/// each distinct mask.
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
    all_.push_back(receive);
  }

  /// The oldest receive that selects the tag, or null. If that takes more than a short scan, it gives some other
  /// receive, marked as unusual, and `find` must be asked.
  [[gnu::always_inline]] Request* scan(Tag tag) noexcept {
    int left = longest_scan;
    for (Request& receive : all_) {
      if (receive.get<PostedReceive>().selects(tag) || receive.step == indexed) [[likely]]
        return &receive;
      if (--left != 0) continue;
      receive.is_unusual = true;
      return &receive;
    }
    return nullptr;
  }

  /// The oldest receive that selects the tag, or null.
  Request* find(Tag tag) noexcept {
    Request* const found = scan(tag);
    return !found || found->get<PostedReceive>().selects(tag) ? found : find_indexed(tag);
  }

  static void remove(Request& receive) noexcept {
    unlink<InQueue>(receive);
    if (receive.step == indexed) of(receive).unindex(receive);
  }

  static ReceiveQueue& of(Request& receive) noexcept { return *receive.get<PostedReceive>().queue; }
  [[nodiscard]] bool empty() const noexcept { return all_.empty(); }
  [[nodiscard]] Request& oldest() noexcept { return all_.front(); }

  Meter* const meter;

 private:
  static constexpr std::uint8_t indexed = 1;  ///< A step.

  struct MaskInUse {
    Tag mask;
    std::size_t receives;
  };

  Request* find_indexed(Tag tag) noexcept;
  bool index(Request& receive) noexcept;
  void unindex(Request& receive) noexcept;

  RequestQueue all_;              ///< Those that are indexed are older than the rest.
  std::vector<MaskInUse> masks_;  ///< Those of the indexed receives.
  ReceiveTable& table_;
};

}  // namespace heddle::detail
