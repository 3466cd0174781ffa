#pragma once

#include <memory>
#include <memory_resource>
#include <vector>

#include "bond/slice.hpp"
#include "request/activity.hpp"

namespace heddle::detail {

/// Beside a provider's events: the atomic whose `Work` is `data` has failed alone. `length` is a `LostAtomic`.
inline constexpr std::uint32_t event_atomic_lost = 1 << 16;
enum class LostAtomic : std::uint32_t { in_flight, unreachable };

/// What has things to post once a poll has made room.
class Pump : public Hook<Pump> {
 public:
  /// Returns whether some are left.
  virtual bool pump() noexcept = 0;

 protected:
  ~Pump() = default;
};

/// Records that are used again and again. It grows on demand, and does not shrink.
template <class T>
class Spares {
 public:
  /// Throws if memory runs out.
  T& take() { return free_.empty() ? add() : pop_front(free_); }
  /// It may be in any list.
  void give_back(T& item) noexcept {
    leave<T>(item);
    free_.push_front(item);
  }

 private:
  [[gnu::noinline]] T& add() { return *all_.emplace_back(std::make_unique<T>()); }

  std::vector<std::unique_ptr<T>> all_;
  List<T, T> free_;
};

/// What the bonds of one worker share: their records, and the events that they have for their channels.
///
/// A bond never calls its channel. It sees its lanes' events first, and queues those that a provider with one lane
/// would have given. So none of the caller's code runs inside it.
class Bonds {
 public:
  /// The most events that one poll of a provider may bring.
  static constexpr std::size_t most_polled = 32;

  explicit Bonds(Activity& activity) noexcept : activity_(activity) {}

  /// Throws if memory runs out.
  void set_aside(std::size_t events) {
    const std::size_t needed = events_.size() + set_aside_ + events + 2 * most_polled;
    if (needed > events_.capacity()) events_.reserve(2 * needed);
    set_aside_ += events;
  }
  void give_up_room(std::size_t events) noexcept { set_aside_ -= events; }
  /// For one that has had room set aside, or stands for an event of the current poll.
  void report(const heddle_event& event) noexcept { events_.push_back(event); }
  /// For any other. Its data becomes a copy of `bytes`. Throws if memory runs out.
  void report_copy(heddle_event_kind kind, void* owner, std::vector<std::byte> bytes);

  /// Its `pump` runs at the next poll.
  void schedule(Pump& bond) noexcept {
    if (!is_in<Pump>(bond)) due_.push_back(bond);
    has_news_ = true;
    activity_.request_turn();
  }

  // For the poller.

  /// What their data points to is valid only until a provider is polled or armed.
  [[nodiscard]] bool has_events() const noexcept { return !events_.empty(); }
  /// If so, the worker must poll before it sleeps.
  [[nodiscard]] bool has_work() const noexcept { return has_news_ || has_events(); }
  /// The last events have been handled.
  void begin_poll() noexcept { copies_.clear(); }
  void run_pumps() noexcept;
  std::size_t take_events(heddle_event* events, std::size_t capacity) noexcept;
  /// The worker is going.
  void close() noexcept;

  Spares<BondJob> jobs;
  Spares<Slice> slices;
  std::pmr::unsynchronized_pool_resource heap;

 private:
  Activity& activity_;
  std::vector<heddle_event> events_;
  std::size_t taken_ = 0;
  std::size_t set_aside_ = 0;
  std::vector<std::vector<std::byte>> copies_;
  List<Pump, Pump> due_;
  bool has_news_ = false;
};

}  // namespace heddle::detail
