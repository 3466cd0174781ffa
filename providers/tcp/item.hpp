#pragma once

#include <sys/uio.h>

#include <array>
#include <memory>
#include <new>
#include <span>

#include "list.hpp"
#include "registry.hpp"

namespace heddle::tcp {

/// A frame on its way out. The core's work then stays in it: a read until its reply, and both kinds until a poll has
/// reported them.
struct Item {
  [[nodiscard]] std::size_t size() const noexcept { return parts[0].iov_len + parts[1].iov_len; }

  Hook hook;
  heddle_event event{};  ///< Its `data` is null unless this is work.
  Kind kind{};
  std::array<iovec, 2> parts{};       ///< What is left to write.
  std::span<std::byte> destination;   ///< A read's.
  Registration* source = nullptr;     ///< A reply's.
  std::unique_ptr<std::byte[]> copy;  ///< Bytes that are ours to keep.
  std::array<std::byte, sizeof(Header) + sizeof(Read)> head{};
};

using Items = List<Item, &Item::hook>;

class ItemPool {
 public:
  ItemPool() noexcept = default;
  ItemPool(const ItemPool&) = delete;
  ItemPool& operator=(const ItemPool&) = delete;
  ~ItemPool() { spares_.clear_and_dispose(std::default_delete<Item>()); }

  /// Null if there is no memory.
  Item* take(Kind kind, void* owner = nullptr, const void* context = nullptr) noexcept {
    Item* const item = spares_.empty() ? new (std::nothrow) Item : &spares_.front();
    if (!item) return nullptr;
    spare_count_ -= item->hook.is_linked() ? 1 : 0;
    item->hook.unlink();
    item->kind = kind;
    item->event = {.kind = HEDDLE_EVENT_COMPLETED, .owner = owner, .data = context};
    return item;
  }

  /// It may be in any list.
  void give_back(Item& item) noexcept {
    if (item.source) --item.source->replies;
    item.source = nullptr;
    item.copy.reset();
    item.hook.unlink();
    if (spare_count_ == most_spares) return delete &item;
    spares_.push_front(item);
    ++spare_count_;
  }
  void give_back(Items& items) noexcept {
    while (!items.empty()) give_back(items.front());
  }

 private:
  static constexpr std::size_t most_spares = 1024;

  Items spares_;
  std::size_t spare_count_ = 0;
};

}  // namespace heddle::tcp
