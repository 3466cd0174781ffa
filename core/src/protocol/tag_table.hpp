#pragma once

#include <cstddef>
#include <new>
#include <vector>

#include "heddle/message.hpp"

namespace heddle::detail {

struct TagKey {
  Tag tag;
  EndpointId source;  ///< 0 where it does not matter.

  bool operator==(const TagKey&) const = default;
};

/// A base class: one for each table that an item can be in at the same time, told apart by `Role`. Adding the
/// item sets it.
template <class Role>
struct TagLink {
  TagLink* next_key;  ///< In the same bucket. Only the oldest item of a key is in that chain.
  TagLink* older;     ///< The items of one key form a ring.
  TagLink* newer;
};

/// Finds the oldest item with a key in constant expected time, however many share that key or any other.
/// `Role::key(item)` gives an item's key.
template <class T, class Role>
class TagTable {
 public:
  void add(T& item) noexcept {
    Link& link = item;
    if (Link*& first = slot(Role::key(item)); first) {
      link.newer = first;
      link.older = first->older;
      link.older->newer = first->older = &link;
    } else {
      link = {nullptr, &link, &link};
      first = &link;
      if (++keys_ > buckets_.size()) [[unlikely]]
        grow();
    }
  }

  void remove(T& item) noexcept {
    Link& link = item;
    Link*& first = slot(Role::key(item));
    if (link.newer == &link) {
      first = link.next_key;
      --keys_;
      return;
    }
    link.older->newer = link.newer;
    link.newer->older = link.older;
    if (first != &link) return;
    link.newer->next_key = link.next_key;
    first = link.newer;
  }

  /// Null if there is none.
  T* oldest(TagKey key) noexcept { return keys_ == 0 ? nullptr : static_cast<T*>(slot(key)); }

  /// `remove_item` must remove the item that it is given.
  template <class Remove>
  void drain(Remove remove_item) noexcept {
    for (Link*& first : buckets_) {
      while (first) remove_item(static_cast<T&>(*first));
    }
  }

 private:
  using Link = TagLink<Role>;
  static constexpr int first_bits = 6;

  Link*& bucket(TagKey key) noexcept {
    return buckets_[(key.tag * 0x9e3779b97f4a7c15 + key.source * 0xc2b2ae3d27d4eb4f) >> shift_];
  }

  /// What points to the key's oldest item, or else the null that ends its bucket.
  Link*& slot(TagKey key) noexcept {
    Link** at = &bucket(key);
    while (*at && Role::key(static_cast<T&>(**at)) != key) at = &(*at)->next_key;
    return *at;
  }

  /// Without memory the table stays as it is, and only gets slower.
  [[gnu::noinline]] void grow() noexcept {
    std::vector<Link*> old;
    try {
      old.resize(buckets_.size() * 2);
    } catch (const std::bad_alloc&) {
      return;
    }
    old.swap(buckets_);
    --shift_;
    for (Link* next : old) {
      while (Link* link = next) {
        Link*& first = bucket(Role::key(static_cast<T&>(*link)));
        next = link->next_key;
        link->next_key = first;
        first = link;
      }
    }
  }

  std::vector<Link*> buckets_ = std::vector<Link*>(std::size_t{1} << first_bits);
  int shift_ = 64 - first_bits;
  std::size_t keys_ = 0;
};

}  // namespace heddle::detail
