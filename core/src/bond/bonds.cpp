#include "bond/bonds.hpp"

#include <algorithm>

namespace heddle::detail {

void Bonds::report_copy(heddle_event_kind kind, void* owner, std::vector<std::byte> bytes) {
  set_aside(1);
  give_up_room(1);
  const std::vector<std::byte>& copy = copies_.emplace_back(std::move(bytes));
  report({kind, static_cast<std::uint32_t>(copy.size()), owner, copy.data()});
}

void Bonds::run_pumps() noexcept {
  has_news_ = false;
  if (due_.empty()) return;
  List<Pump, Pump> due;
  due.swap(due_);
  while (!due.empty()) {
    Pump& bond = pop_front(due);
    if (bond.pump() && !is_in<Pump>(bond)) due_.push_back(bond);
  }
}

std::size_t Bonds::take_events(heddle_event* events, std::size_t capacity) noexcept {
  const std::size_t count = std::min(capacity, events_.size() - taken_);
  std::copy_n(events_.begin() + static_cast<std::ptrdiff_t>(taken_), count, events);
  taken_ += count;
  if (taken_ == events_.size()) {
    events_.clear();
    taken_ = 0;
  }
  return count;
}

void Bonds::close() noexcept {
  events_.clear();
  taken_ = 0;
  due_.clear();
  has_news_ = false;
}

}  // namespace heddle::detail
