#pragma once

#include <rdma/fi_domain.h>

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <vector>

#include "provider.hpp"

namespace heddle::fabric {

class Port;

/// Whether a queue or counter may ask for it. None gives its wait object away.
inline bool is_known_wait(fi_wait_obj wait) noexcept {
  return wait == FI_WAIT_NONE || wait == FI_WAIT_UNSPEC || wait == FI_WAIT_YIELD;
}

/// A Heddle context, and the one lock of all that is made from it.
class Domain : public fid_domain {
 public:
  /// Held during every call on an object of the domain. It does nothing if the caller has asked for FI_THREAD_DOMAIN.
  class Lock {
   public:
    explicit Lock(Domain& domain) noexcept : domain_(domain.is_shared_ ? &domain : nullptr) {
      if (domain_) domain_->mutex_.lock();
    }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock() {
      if (domain_) domain_->unlock();
    }

   private:
    Domain* domain_;
  };

  /// Keeps the domain from being closed before the object that has this.
  class Member {
   public:
    explicit Member(Domain& its_domain) noexcept : domain(its_domain) { ++domain.members_; }
    Member(const Member&) = delete;
    Member& operator=(const Member&) = delete;
    ~Member() { --domain.members_; }

    Domain& domain;
  };

  static int open(fid_fabric* fabric, fi_info* info, fid_domain** domain, void* context) noexcept;
  /// Throws `Error`.
  Domain(const fi_info& info, void* user);
  ~Domain();

  [[nodiscard]] bool is_in_use() const noexcept { return members_ != 0; }

  /// Makes progress on every endpoint until `is_done`, and sleeps when there is nothing to do. False if so many
  /// milliseconds have passed first, unless that is negative. The caller must not hold the lock.
  bool wait(const std::function<bool()>& is_done, int timeout);
  /// Has a thread in `wait` look again. Any thread may call it.
  void wake() const noexcept;

  const Context context;
  std::vector<Port*> ports;  ///< Those that are enabled.

 private:
  void unlock() noexcept;
  void sleep(std::unique_lock<std::mutex>& lock, int timeout);

  const bool is_shared_;
  std::mutex mutex_;
  std::atomic<std::size_t> members_ = 0;
  int bell_ = -1;
  // One waiting thread sleeps on the workers, and any others wait for it.
  bool has_sleeper_ = false;
  bool has_rung_ = false;
  std::condition_variable followers_;
};

}  // namespace heddle::fabric
