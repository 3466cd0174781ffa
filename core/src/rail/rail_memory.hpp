#pragma once

#include <deque>
#include <optional>
#include <unordered_set>

#include "heddle/status.hpp"
#include "memory/address_map.hpp"
#include "memory/arenas.hpp"
#include "memory/cache.hpp"
#include "memory/recent_buffers.hpp"
#include "rail/device_registrar.hpp"

namespace heddle::detail {

class Environment;
class Rail;
class UnmapMonitor;

/// All registration with one rail. Used on its worker's thread.
class RailMemory final : private Watcher {
 public:
  /// Throws `Error`.
  RailMemory(Environment& environment, const Rail& rail);

  /// For one transfer. `access` is 0, HEDDLE_ACCESS_LOCAL_WRITE or HEDDLE_ACCESS_REMOTE_READ. A buffer of up to
  /// `copy_limit` bytes is not worth registering, unless it already is. If this succeeds and leaves `lease` empty, the
  /// buffer is to be copied, unless the provider needs no registration for it. A remote right covers exactly the
  /// buffer, and ends with the lease.
  Status lend(MutableBytes buffer, std::uint32_t access, std::size_t copy_limit, Lease& lease) noexcept;

  /// A lasting registration on which a window can be opened. False if there is none to be had.
  [[gnu::always_inline]] bool lend_for_window(MutableBytes buffer, std::size_t copy_limit, Lease& lease) noexcept {
    return window_access_ != 0 &&
           (try_lend(buffer, HEDDLE_ACCESS_LOCAL_WRITE, lease) || find_for_window(buffer, copy_limit, lease));
  }

  /// If so, it is known to be readable. Only on a rail that has transfers.
  [[nodiscard]] bool is_in_last_arena(Bytes buffer) const noexcept { return arenas_->last_covers(buffer, false); }

  /// Like `lend`, for a buffer in the arena that was used last. False if nothing has been done.
  [[gnu::always_inline]] bool try_lend(MutableBytes buffer, std::uint32_t access, Lease& lease) noexcept {
    if (!arenas_ || !arenas_->last_covers(buffer, access == HEDDLE_ACCESS_LOCAL_WRITE)) return false;
    if (!needs_registration(access)) return true;
    if (access == HEDDLE_ACCESS_REMOTE_READ) return is_cheap_ && try_register(buffer, access, lease);
    if (!arenas_->lend_last(buffer, lease)) return false;
    if (!is_cheap_) cache_.count(true);
    return true;
  }

  /// Lets the card use device memory in place. Fails, saying why, if it has to be copied instead.
  Status lend_device(MutableBytes buffer, bool writes, Lease& lease) noexcept;
  /// Whether that could succeed, for a report.
  Status try_device(MutableBytes buffer) noexcept;
  /// Within a handler of the card's refusal of these bytes: warns once, and returns the cause.
  Status note_device_refusal(Range buffer) noexcept;
  /// For a buffer that is copied: fails if it is unmapped or lacks the right.
  Status check(MutableBytes buffer, bool is_written) noexcept;

  /// With exactly these bounds and rights. Throws `Error`.
  Registration register_region(MutableBytes memory, std::uint32_t access);
  /// Always pinned, so that the hot path meets no page fault. Throws `Error`.
  Registration register_staging(MutableBytes memory);

  /// See `ContextMemory::with_room`.
  [[nodiscard]] Cache& cache() noexcept { return cache_; }

  /// Unpins what has gone stale or been evicted. Takes no lock if there is none.
  void tidy() noexcept;

  /// Those of regions that have gone, which a peer may yet use. No new registration gets one.
  std::unordered_multiset<std::uint64_t> stray_keys;

 private:
  enum class Policy : std::uint8_t { keep_none, keep_all, keep_watched };

  /// A registration that ends with its one lease.
  struct Sole final : Lender {
    explicit Sole(Sole*& spares) noexcept : first_spare(spares) {}
    void take_back() noexcept override {
      registration = {};
      next_spare = std::exchange(first_spare, this);
    }

    Sole*& first_spare;
    Sole* next_spare = nullptr;
    Registration registration;
  };

  [[nodiscard]] bool needs_registration(std::uint32_t access) const noexcept {
    return registers_local_ || access == HEDDLE_ACCESS_REMOTE_READ;
  }
  bool is_up_to_date() noexcept override;
  bool watch(Range range) noexcept override;

  bool try_register(MutableBytes buffer, std::uint32_t access, Lease& lease) noexcept;
  bool find_for_window(MutableBytes buffer, std::size_t copy_limit, Lease& lease) noexcept;
  Lease from_arena(Range buffer, bool writes) noexcept;
  Lease register_for_one_use(Range buffer, std::uint32_t access);
  template <class Register>
  Lease hold_for_one_use(Register make);
  Status lend_device_to_peer(Range buffer, Lease& lease) noexcept;
  Status note_arena_refusal(Range buffer) noexcept;
  [[nodiscard]] bool needs_card(Range buffer) const noexcept;
  Registration register_buffer(Range range, std::uint32_t access);
  template <class Register>
  Registration pin_or_page(std::uint32_t access, Register with);
  [[nodiscard]] std::uint32_t lasting(std::uint32_t access) const noexcept;
  [[nodiscard]] Registration register_now(Range range, std::uint32_t access) const;
  Registration register_arena(Range range, std::uint32_t access) const;
  Registration register_with_room(Range range, std::uint32_t access);

  Environment& environment_;
  const Rail& rail_;
  const bool registers_local_;
  const bool is_cheap_;
  const Paging paging_;
  const std::uint32_t ordering_;       ///< The access bit that all the caller's memory gets.
  const std::uint32_t window_access_;  ///< The one that lasting, writable registrations get.
  DeviceRegistrar device_registrar_;
  Policy policy_ = Policy::keep_watched;
  UnmapMonitor* monitor_ = nullptr;
  Cache cache_;
  std::optional<ArenaView> arenas_;
  std::optional<ArenaView> known_good_;  ///< For `check`, which must register nothing.
  std::deque<Sole> soles_;
  Sole* spare_sole_ = nullptr;
  RecentBuffers recently_copied_;
  std::optional<BufferCheck> check_;  ///< Where registering checks nothing.
};

}  // namespace heddle::detail
