// Stands in for a provider, under the memory layer's own classes.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <set>

#include "heddle/status.hpp"
#include "memory/cache.hpp"
#include "memory/registration.hpp"

namespace heddle::detail {

inline constexpr std::size_t mib = 1 << 20;

class FakeDevice {
 public:
  struct Record : heddle_registration {
    FakeDevice* device;
    Range range;
    std::uint32_t access;
  };

  /// Keys count the registrations that have succeeded, from 1.
  Registrar registrar() {
    return [this](Range range, std::uint32_t access) {
      if (before_registering) before_registering(range);
      const std::lock_guard lock(mutex_);
      auto* record = new Record{{.remote_address = range.start, .remote_key = ++made_}, this, range, access};
      live_.insert(record->remote_key);
      return Registration(record, [](heddle_registration* handle) {
        const std::unique_ptr<Record> gone(static_cast<Record*>(handle));
        const std::lock_guard held(gone->device->mutex_);
        gone->device->live_.erase(gone->remote_key);
      });
    };
  }

  static const Record& behind(const Lease& lease) { return *static_cast<const Record*>(lease.get()); }

  std::set<std::uint64_t> live() {
    const std::lock_guard lock(mutex_);
    return live_;
  }
  [[nodiscard]] std::uint64_t made() const { return made_; }

  std::function<void(Range)> before_registering;  ///< May throw, to refuse.

 private:
  std::mutex mutex_;
  std::set<std::uint64_t> live_;
  std::atomic<std::uint64_t> made_ = 0;
};

struct FakeWatcher final : Watcher {
  bool is_up_to_date() noexcept override { return up_to_date; }
  bool watch(Range) noexcept override { return watchable; }

  bool up_to_date = true;
  bool watchable = true;
};

}  // namespace heddle::detail
