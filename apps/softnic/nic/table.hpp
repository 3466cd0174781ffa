#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <vector>

#include "nic/context.hpp"

namespace softnic {

/// The objects of one kind, by handle. The lowest free handle is always taken, so numbers are reused at once.
/// An object holds a shared pointer to each one that it needs, so the use count tells whether one may be destroyed.
template <class T>
class Table {
 public:
  /// Null if `limit` objects exist.
  std::shared_ptr<T> add(Context& owner, uint32_t limit) {
    if (free_.empty()) {
      if (slots_.size() >= limit) return nullptr;
      free_.insert(static_cast<uint32_t>(slots_.size()));
      slots_.emplace_back();
    }
    auto object = std::make_shared<T>();
    object->owner = &owner;
    object->handle = free_.extract(free_.begin()).value();
    return slots_[object->handle] = object;
  }

  T* find(uint32_t handle) const { return handle < slots_.size() ? slots_[handle].get() : nullptr; }

  T* find(const Context& owner, uint32_t handle) const {
    T* object = find(handle);
    return object && object->owner == &owner ? object : nullptr;
  }

  std::shared_ptr<T> share(const Context& owner, uint32_t handle) const {
    return find(owner, handle) ? slots_[handle] : nullptr;
  }

  template <class Predicate>
  std::vector<T*> select(Predicate is_wanted) const {
    std::vector<T*> objects;
    for (const auto& object : slots_) {
      if (object && is_wanted(*object)) objects.push_back(object.get());
    }
    return objects;
  }

  std::vector<T*> owned_by(const Context& owner) const {
    return select([&](const T& object) { return object.owner == &owner; });
  }

  bool in_use(uint32_t handle) const { return slots_[handle].use_count() > 1; }

  void remove(uint32_t handle) {
    slots_[handle].reset();
    free_.insert(handle);
  }

  void remove_all(const Context& owner) {
    for (const T* object : owned_by(owner)) remove(object->handle);
  }

 private:
  std::vector<std::shared_ptr<T>> slots_;
  std::set<uint32_t> free_;
};

}  // namespace softnic
