// One open device, shared by every transport and registration of this process. Thread-safe.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "handles.hpp"
#include "heddle/provider_device_memory.h"
#include "queue_memory.hpp"
#include "waiter.hpp"

namespace heddle::verbs {

/// Where the asynchronous events of a queue go: its context pointer. It must outlive the queue.
class AsyncEvents {
 public:
  explicit AsyncEvents(Waiter& waiter) noexcept : waiter_(waiter) {}

  /// From any thread.
  void deliver(ibv_event_type event) noexcept {
    seen_.fetch_or(bit(event));
    waiter_.report_async_event();
  }
  [[nodiscard]] bool has(ibv_event_type event) const noexcept { return (seen_.load() & bit(event)) != 0; }
  /// For an event that may come again.
  bool take(ibv_event_type event) noexcept { return (seen_.fetch_and(~bit(event)) & bit(event)) != 0; }

 private:
  static std::uint64_t bit(unsigned event) noexcept { return event < 64 ? std::uint64_t{1} << event : 0; }

  Waiter& waiter_;
  std::atomic<std::uint64_t> seen_ = 0;
};

/// What the settings say of the application's memory.
struct MemoryPolicy {
  bool could_page = false;   ///< Only memory.odp keeps it from being paged on demand.
  bool keeps_order = false;  ///< Relaxed ordering is forbidden.
};

class Device {
 public:
  /// The process's instance of `device`, opened if need be. Throws `Failure`.
  static std::shared_ptr<Device> share(ibv_device* device);

  explicit Device(ibv_device* device);

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] ibv_context* context() const noexcept { return context_.get(); }
  [[nodiscard]] ibv_pd* domain() const noexcept { return domain_.get(); }
  /// The same domain, for queues. Where the driver allows, their memory then comes from `queue_memory`.
  [[nodiscard]] ibv_pd* queue_domain() const noexcept { return queue_domain_ ? queue_domain_.get() : domain(); }
  [[nodiscard]] QueueMemory& queue_memory() noexcept { return queue_memory_; }
  [[nodiscard]] const ibv_device_attr& limits() const noexcept { return limits_; }
  [[nodiscard]] const ibv_odp_caps& paging() const noexcept { return paging_; }
  [[nodiscard]] bool shares_receives() const noexcept { return limits_.max_srq > 0; }
  /// The kernel reports none for a card that would give results in network byte order, as a Connect-IB does.
  [[nodiscard]] bool has_atomics() const noexcept {
    return limits_.atomic_cap == IBV_ATOMIC_HCA || limits_.atomic_cap == IBV_ATOMIC_GLOB;
  }
  [[nodiscard]] bool claims_windows() const noexcept {
    return (limits_.device_cap_flags & (IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B)) != 0;
  }
  [[nodiscard]] bool is_mellanox() const noexcept { return limits_.vendor_id == 0x02c9; }
  [[nodiscard]] bool is_soft_roce() const noexcept { return soft_roce_; }
  [[nodiscard]] bool is_emulated() const noexcept { return emulated_; }

  /// The first line of one of its sysfs files, or nothing if that cannot be read.
  [[nodiscard]] std::string attribute(const std::string& name) const;
  /// Asks the kernel. False if it does not answer.
  [[nodiscard]] bool port_is_down(std::uint8_t port) const noexcept;

  /// Grows when `route_events` finds that a port has come up, or has had its LID, GIDs or partition keys changed.
  [[nodiscard]] std::uint32_t port_changes() const noexcept { return port_changes_.load(); }
  /// For a new completion queue, so that the interrupts of workers and of processes go to different CPUs.
  [[nodiscard]] int next_completion_vector() noexcept;

  /// Throws the `Failure` for a step that the device turned down.
  [[noreturn]] void refuse(const std::string& step, int error_number, std::uint64_t pinned_bytes = 0) const;

  /// Takes over what a libibverbs call has just returned, or throws its errno.
  template <class Object>
  Handle<Object> own(Object* object, const char* step, std::uint64_t pinned_bytes = 0) const {
    if (const int error_number = errno; !object) refuse(step, error_number, pinned_bytes);
    made_.fetch_add(1, std::memory_order_release);
    return Handle<Object>(object);
  }

  /// Like ibv_create_cq, but in `queue_domain`, and on the next completion vector.
  [[nodiscard]] ibv_cq* create_completions(std::uint32_t entries, AsyncEvents& async_events,
                                           ibv_comp_channel* channel) noexcept;

  /// What the device and peers are to call the first byte. `access` holds HEDDLE_ACCESS_* bits. Throws `Failure`.
  [[nodiscard]] std::uint64_t remote_address_for(std::span<std::byte> memory, std::uint32_t access) const;
  /// Throws `Failure`.
  [[nodiscard]] Handle<ibv_mr> register_memory(std::span<std::byte> memory, std::uint64_t address, std::uint32_t access,
                                               MemoryPolicy policy = {}) const;
  /// Has `call` register `length` bytes with the flags for `access`, in an ordering that the card has. Returns null,
  /// with errno set, if it is refused. Throws `Failure` if the policy forbids that ordering.
  [[nodiscard]] Handle<ibv_mr> try_to_register(std::size_t length, std::uint32_t access, MemoryPolicy policy,
                                               const std::function<ibv_mr*(unsigned flags)>& call) const;

  /// Reads the pending asynchronous events, whoever they are for, and delivers each to its queue's `AsyncEvents`.
  void route_events() noexcept;

  /// While it lives, `async_events` is told when the device fails, or that port goes down.
  class Subscription {
   public:
    Subscription(Device& device, std::uint8_t port, AsyncEvents& async_events);
    Subscription(const Subscription&) = delete;
    Subscription& operator=(const Subscription&) = delete;
    ~Subscription();

   private:
    friend class Device;

    Device& device_;
    std::uint8_t port_;
    AsyncEvents& async_events_;
  };

  /// Doorbell registers pass from one thread domain to the next, and their halves must go on alternating.
  void save_doorbell_half(void* doorbell, std::uintptr_t half);
  [[nodiscard]] std::uintptr_t saved_doorbell_half(void* doorbell);

 private:
  void mark_failed() noexcept;
  /// `port` is 0 for an event of the whole device.
  void tell_subscribers(ibv_event_type event, int port) noexcept;

  std::string name_;
  ibv_device_attr limits_{};
  ibv_odp_caps paging_{};
  Handle<ibv_context> context_;
  Handle<ibv_pd> domain_;
  QueueMemory queue_memory_;
  Handle<ibv_pd> queue_domain_;
  bool soft_roce_ = false;
  bool emulated_ = false;
  std::atomic<bool> dead_ = false;
  std::atomic<std::uint32_t> port_changes_ = 0;
  std::atomic<std::uint32_t> vectors_given_ = 0;

  /// Publishes each new queue to the thread that will read its events, which otherwise only the kernel orders.
  mutable std::atomic<std::uint32_t> made_ = 0;
  std::mutex mutex_;
  std::vector<Subscription*> subscribers_;
  std::map<void*, std::uintptr_t> doorbell_halves_;
};

/// Keeps its device open, and so may outlive the transport that made it.
class Registration : public heddle_registration {
 public:
  Registration(std::shared_ptr<Device> device, std::span<std::byte> memory, std::uint32_t access,
               MemoryPolicy policy = {});
  Registration(std::shared_ptr<Device> device, const heddle_device_range& range, std::uint32_t access,
               MemoryPolicy policy);

  [[nodiscard]] bool takes_windows() const noexcept { return takes_windows_; }
  [[nodiscard]] ibv_mr* region() const noexcept { return region_.get(); }
  /// What the device calls one of its bytes.
  [[nodiscard]] std::uint64_t address_of(const void* data) const noexcept {
    return remote_address + (static_cast<const std::byte*>(data) - start_);
  }

 private:
  std::shared_ptr<Device> device_;
  Handle<ibv_mr> region_;
  const std::byte* start_;  ///< Not the region's `addr`, which for a dmabuf is an offset.
  bool takes_windows_ = false;
};

}  // namespace heddle::verbs
