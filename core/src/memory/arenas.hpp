// Memory that stays registered: the pools' slabs, and what the caller has registered. Its owner promises that its pages
// stay put, so it needs no monitor.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/list.hpp"
#include "memory/registration.hpp"

namespace heddle::detail {

class Arenas;

/// One worker's own copy of the list of arenas, for one device, so that finding one takes no lock.
class ArenaView : public Hook<ArenaView> {
 public:
  struct Found {
    Lease lease;  ///< Empty if the buffer is in no arena that allows its use.
    bool was_registered = true;
  };

  /// `domain` is the provider's registration domain. Unless it is 0, any thread may call `registrar`.
  ArenaView(Arenas& arenas, std::uint64_t domain, Registrar registrar);
  ArenaView(const ArenaView&) = delete;
  ArenaView& operator=(const ArenaView&) = delete;
  /// No lease may be left.
  ~ArenaView();

  /// Registers the arena if this is its first use on the device. Throws `Error` if that fails.
  Found find(Range buffer, bool writes);
  /// Whether the arena that `find` last gave holds the buffer too, and allows its use. It must not be empty.
  [[nodiscard]] bool last_covers(Bytes buffer, bool writes) const noexcept {
    return lies_within(offset_in_last(buffer), buffer.size(), writes ? last_writable_size_ : last_size_) &&
           !has_news_.load(std::memory_order_acquire);
  }
  /// After `last_covers`. False if that arena has just gone.
  bool lend_last(Bytes buffer, Lease& lease) noexcept {
    Binding& binding = *last_;
    const std::size_t offset = offset_in_last(buffer);
    if ((binding.users++ & Binding::gone) != 0) [[unlikely]] {
      --binding.users;
      return false;
    }
    lease.take(binding, *binding.registration, offset);
    return true;
  }

  /// Stops `find` from trying again soon to register the arena around `buffer`.
  void skip_for_a_while(Range buffer) noexcept;
  /// Learns of arenas that have come and gone. Takes no lock if there are none.
  void catch_up() noexcept;

 private:
  friend class Arenas;

  struct Binding final : Hook<Binding>, Lender {
    static constexpr std::size_t gone = ~(~std::size_t{0} >> 1);

    Binding(Range covered, bool is_writable) noexcept : range(covered), writable(is_writable) {}
    void take_back() noexcept override { --users; }

    const Range range;
    const bool writable;
    unsigned uses_to_skip = 0;
    std::atomic<std::size_t> users = 0;  ///< And the bit `gone`. Once that is set with no user, none comes.
    std::shared_ptr<const Registration> registration;
  };
  using Bindings = std::multimap<std::uintptr_t, Binding>;

  [[nodiscard]] std::size_t offset_in_last(Bytes buffer) const noexcept {
    return reinterpret_cast<std::uintptr_t>(buffer.data()) - last_start_;
  }
  Binding* binding_around(Range buffer) noexcept;

  Binding* last_ = nullptr;
  std::uintptr_t last_start_ = 0;
  std::size_t last_size_ = 0;
  std::size_t last_writable_size_ = 0;
  Arenas& arenas_;
  const std::uint64_t domain_;
  const Registrar registrar_;
  Bindings known_;
  Bindings lingering_;  ///< Gone, but still in use.

  std::atomic<bool> has_news_ = false;
  std::mutex news_mutex_;
  Bindings arrivals_;
  List<Binding, Binding> departures_;
};

/// A context's arenas. Thread-safe.
class Arenas {
 public:
  /// When it is registered with the open devices that any thread may use. Others follow at first use.
  enum When : std::uint8_t { now, at_first_use };

  /// Throws `Error`.
  void add(Range range, bool writable, When when = now);
  void remove(Range range) noexcept;

 private:
  friend class ArenaView;
  using Binding = ArenaView::Binding;

  struct Arena {
    Range range;
    bool writable;
    std::map<std::uint64_t, std::shared_ptr<const Registration>> by_domain;
    std::map<ArenaView*, Binding*> bindings;
  };

  static std::shared_ptr<const Registration> registration_for(Arena& arena, const ArenaView& view);
  static void announce(Arena& arena, ArenaView& view);
  static void withdraw(Arena& arena) noexcept;
  void attach(ArenaView& view);
  void detach(ArenaView& view) noexcept;
  bool bind(const ArenaView& view, Binding& binding);

  std::mutex mutex_;
  std::map<std::uintptr_t, Arena> arenas_;
  List<ArenaView, ArenaView> views_;
};

}  // namespace heddle::detail
