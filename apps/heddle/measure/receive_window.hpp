#pragma once

#include <cstddef>
#include <deque>
#include <vector>

#include "heddle/active_message.hpp"

namespace heddle::app {

/// A window of receives, taken oldest first. Active messages fill its places as tagged ones would.
class ReceiveWindow {
 public:
  /// Cancels what was left.
  void reset(std::size_t places) {
    *this = {};
    places_.resize(places);
  }

  /// These two take the next place, which must be free.
  void add(Operation<Received>&& receive) {
    places_[step(unmatched_)].receive = std::move(receive);
    free_ = unmatched_;
    ++matched_count_;
  }
  void add_for_active(MutableBytes buffer) {
    places_[step(free_)].buffer = buffer;
    ++unmatched_count_;
    if (early_.empty()) return;
    match(early_.front());
    early_.pop_front();
  }

  void on_active(Message message) { unmatched_count_ != 0 ? match(message) : early_.push_back(std::move(message)); }

  /// Null while the oldest place waits for an active message.
  [[nodiscard]] Operation<Received>* oldest() { return matched_count_ != 0 ? &places_[oldest_].receive : nullptr; }
  /// Valid until its place is taken again.
  Operation<Received>&& take_oldest() {
    --matched_count_;
    return std::move(places_[step(oldest_)].receive);
  }

 private:
  struct Place {
    Operation<Received> receive;
    MutableBytes buffer;
  };

  std::size_t step(std::size_t& index) const {
    return std::exchange(index, index + 1 == places_.size() ? 0 : index + 1);
  }
  void match(Message& message) {
    Place& place = places_[step(unmatched_)];
    place.receive = message.receive_into(place.buffer);
    --unmatched_count_;
    ++matched_count_;
  }

  std::vector<Place> places_;
  std::size_t oldest_ = 0;
  std::size_t unmatched_ = 0;
  std::size_t free_ = 0;
  std::size_t matched_count_ = 0;
  std::size_t unmatched_count_ = 0;
  std::deque<Message> early_;
};

}  // namespace heddle::app
