#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <exception>
#include <span>
#include <utility>

#include "heddle/message.hpp"
#include "memory/mapping.hpp"

namespace heddle::detail {

struct TagKey {
  Tag tag;
  Tag mask;
  std::uint64_t scope;  ///< Keeps apart the items of different queues or senders.

  bool operator==(const TagKey& other) const noexcept {
    return ((tag ^ other.tag) | (mask ^ other.mask) | (scope ^ other.scope)) == 0;
  }
};

/// The base class of an item. Adding the item sets it.
struct TagLink {
  TagLink* next_key;  ///< In the same bucket. Only the oldest item of a key is in that chain.
  TagLink* older;     ///< The items of one key form a ring.
  TagLink* newer;
  TagLink** place;  ///< What points to it, if it is in the chain. So removing it takes no lookup.
};

/// Finds the oldest item with a key in constant expected time, however many share that key or any other.
/// `T::key()` gives an item's key.
template <class T>
class TagTable {
 public:
  TagTable() noexcept = default;
  TagTable(const TagTable&) = delete;
  TagTable& operator=(const TagTable&) = delete;

  void add(T& item) noexcept {
    TagLink& link = item;
    if (TagLink*& first = slot(item.key()); first) {
      link = {nullptr, first->older, first, nullptr};
      link.older->newer = first->older = &link;
    } else {
      link = {nullptr, &link, &link, &first};
      first = &link;
      if (++keys_ > most_keys_) [[unlikely]]
        grow();
    }
  }

  void remove(T& item) noexcept {
    const TagLink& link = item;
    if (link.newer == &link) {
      put(*link.place, link.next_key);
      --keys_;
      return;
    }
    link.older->newer = link.newer;
    link.newer->older = link.older;
    if (!link.place) return;
    put(link.newer->next_key, link.next_key);
    put(*link.place, link.newer);
  }

  /// Returns to the system the buckets that it no longer needs.
  void shrink() noexcept {
    const std::size_t count = buckets_for(2 * keys_);
    if (count < buckets_.size()) rehash(count);
  }

  [[nodiscard]] bool empty() const noexcept { return keys_ == 0; }
  /// Null if there is none.
  T* oldest(TagKey key) noexcept { return static_cast<T*>(slot(key)); }

 private:
  static constexpr int first_bits = 6;
  static constexpr std::size_t first_count = std::size_t{1} << first_bits;
  static constexpr std::size_t least_mapped = 4096 / sizeof(TagLink*);

  static std::size_t buckets_for(std::size_t keys) noexcept {
    return keys <= first_count ? first_count : std::max(std::bit_ceil(keys), least_mapped);
  }

  static void put(TagLink*& place, TagLink* link) noexcept {
    place = link;
    if (link) link->place = &place;
  }

  TagLink*& bucket(TagKey key) noexcept {
    return buckets_[(key.tag + (key.scope + key.mask) * 0x27d4eb4f) * 0x9e3779b97f4a7c15 >> shift_];
  }

  /// What points to the key's oldest item, or else the null that ends its bucket.
  TagLink*& slot(TagKey key) noexcept {
    TagLink** at = &bucket(key);
    while (*at && static_cast<T&>(**at).key() != key) at = &(*at)->next_key;
    return *at;
  }

  [[gnu::noinline]] void grow() noexcept {
    most_keys_ *= 2;  // when to try again, if this fails
    rehash(buckets_for(keys_));
  }

  /// Without memory the table stays as it is, and only gets slower.
  void rehash(std::size_t count) noexcept {
    // Pages of its own, since the C library may never return what is freed to it.
    Mapping pages;
    try {
      if (count != first_count) pages = map_pages(count * sizeof(TagLink*));
    } catch (const std::exception&) {
      return;
    }
    TagLink** const start = pages ? reinterpret_cast<TagLink**>(pages.get()) : first_buckets_.data();
    const std::span<TagLink*> old = std::exchange(buckets_, {start, count});
    pages_.swap(pages);
    shift_ = 64 - std::countr_zero(count);
    most_keys_ = count;
    for (TagLink*& chain : old) {
      while (TagLink* link = chain) {
        TagLink*& first = bucket(static_cast<T&>(*link).key());
        chain = link->next_key;
        put(link->next_key, first);
        put(first, link);
      }
    }
  }

  std::array<TagLink*, first_count> first_buckets_{};  ///< All null while others are in use.
  Mapping pages_;
  std::span<TagLink*> buckets_ = first_buckets_;
  std::size_t most_keys_ = first_count;
  int shift_ = 64 - first_bits;
  std::size_t keys_ = 0;
};

}  // namespace heddle::detail
