#pragma once

#include <cstddef>
#include <new>
#include <vector>

#include "base/list.hpp"
#include "heddle/message.hpp"

namespace heddle::detail {

/// Finds the oldest item with a tag in constant expected time. An item has a `match.tag`, and a hook for `HookTag`.
template <class T, class HookTag>
class TagTable {
 public:
  void add(T& item) noexcept {
    if (++count_ > buckets_.size()) [[unlikely]]
      grow();
    bucket(item.match.tag).push_back(item);
  }

  void remove(T& item) noexcept {
    leave<HookTag>(item);
    --count_;
  }

  /// The oldest item with this tag that `accept` agrees to, or null.
  template <class Accept>
  T* find(Tag tag, Accept accept) noexcept {
    for (T& item : bucket(tag)) {
      if (item.match.tag == tag && accept(item)) return &item;
    }
    return nullptr;
  }

  /// `remove_item` must remove the item that it is given.
  template <class Remove>
  void drain(Remove remove_item) noexcept {
    for (auto& items : buckets_) {
      while (!items.empty()) remove_item(items.front());
    }
  }

 private:
  static constexpr int first_bits = 6;

  List<T, HookTag>& bucket(Tag tag) noexcept { return buckets_[tag * 0x9e3779b97f4a7c15 >> shift_]; }

  /// Without memory the table stays as it is, and only gets slower.
  [[gnu::noinline]] void grow() noexcept {
    std::vector<List<T, HookTag>> old;
    try {
      old = std::vector<List<T, HookTag>>(buckets_.size() * 2);
    } catch (const std::bad_alloc&) {
      return;
    }
    old.swap(buckets_);
    --shift_;
    for (auto& items : old) {
      while (!items.empty()) {
        T& item = items.front();
        items.pop_front();
        bucket(item.match.tag).push_back(item);
      }
    }
  }

  std::vector<List<T, HookTag>> buckets_ = std::vector<List<T, HookTag>>(std::size_t{1} << first_bits);
  int shift_ = 64 - first_bits;
  std::size_t count_ = 0;
};

}  // namespace heddle::detail
