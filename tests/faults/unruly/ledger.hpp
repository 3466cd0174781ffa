#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

#include "options.hpp"

namespace heddle::unruly {

/// The handles of one type that the core may use, so that a stale one is caught and not followed. Thread-safe.
template <class T>
class Ledger {
 public:
  /// `offence` describes the use of a handle that is not listed.
  explicit Ledger(const char* offence) : offence_(offence) {}

  void add(const void* handle, std::shared_ptr<T> object) {
    const std::lock_guard lock(mutex_);
    objects_.emplace(handle, std::move(object));
  }

  std::shared_ptr<T> find(const void* handle) {
    const std::lock_guard lock(mutex_);
    const auto found = objects_.find(handle);
    require(found != objects_.end(), offence_);
    return found->second;
  }

  void remove(const void* handle) {
    const std::lock_guard lock(mutex_);
    objects_.erase(handle);
  }

  std::size_t size() {
    const std::lock_guard lock(mutex_);
    return objects_.size();
  }

 private:
  const char* offence_;
  std::mutex mutex_;
  std::unordered_map<const void*, std::shared_ptr<T>> objects_;
};

struct Registration;
class Connection;
class Transport;

struct Ledgers {
  Ledger<Transport> transports{"it used a transport after close"};
  Ledger<Connection> connections{"it used a connection after RELEASED or close"};
  Ledger<Registration> registrations{"it used a registration after deregister"};
};

/// Never destroyed, since the core may outlive this plugin's static objects.
inline Ledgers& ledgers() {
  static auto* const all = new Ledgers;
  return *all;
}

}  // namespace heddle::unruly
