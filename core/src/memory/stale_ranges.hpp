#pragma once

#include <atomic>
#include <cstdint>

#include "base/list.hpp"
#include "memory/range.hpp"

namespace heddle::detail {

/// Carries news of changed pages, from where no lock may be taken, to every cache of the process.
namespace stale_ranges {

/// While subscribed, it is told of each range, on whichever thread calls `deliver`.
class Subscriber : public Hook<Subscriber> {
 public:
  virtual void on_stale(Range pages) noexcept = 0;

 protected:
  ~Subscriber() = default;
};

/// How many reports can wait. Beyond that, all memory counts as changed.
inline constexpr std::size_t capacity = 4096;

void subscribe(Subscriber& subscriber);
void unsubscribe(Subscriber& subscriber) noexcept;

/// Takes no lock and never allocates.
void report(Range pages) noexcept;

/// When it returns, every subscriber has heard of all earlier reports. Takes no lock if there are none.
void deliver() noexcept;

}  // namespace stale_ranges
}  // namespace heddle::detail
