#pragma once

#include <algorithm>
#include <boost/intrusive/set.hpp>

#include "request/request.hpp"

namespace heddle::detail {

/// The deadlines of a worker's requests. Most requests end long before theirs, so timers are sorted only when one may
/// be due, or before a sleep.
class Timers {
 public:
  void start(Request& request, std::chrono::nanoseconds timeout) noexcept {
    request.is_timed = true;
    request.timeout = timeout;
    request.deadline = from_now(timeout);
    earliest_unsorted_ = std::min(earliest_unsorted_, request.deadline);
    unsorted_.push_back(request);
  }

  static void stop(Request& request) noexcept {
    is_in<NewTimer>(request) ? leave<NewTimer>(request) : request.TimerHook::unlink();
  }

  [[nodiscard]] bool empty() const noexcept { return unsorted_.empty() && sorted_.empty(); }

  /// The earliest deadline, or the end of time.
  Clock::time_point next() noexcept {
    unsorted_.clear_and_dispose([this](Request* request) {
      request->is_unusual = true;
      sorted_.insert(*request);
    });
    earliest_unsorted_ = Clock::time_point::max();
    return next_sorted();
  }

  [[nodiscard]] bool any_is_due(Clock::time_point now) noexcept {
    return std::min(earliest_unsorted_, next_sorted()) <= now && next() <= now;
  }

  /// After `any_is_due` has said so.
  Request& take_earliest() noexcept {
    Request& request = *sorted_.begin();
    sorted_.erase(sorted_.begin());
    return request;
  }

 private:
  struct ByDeadline {
    bool operator()(const Request& a, const Request& b) const noexcept { return a.deadline < b.deadline; }
  };

  [[nodiscard]] Clock::time_point next_sorted() const noexcept {
    return sorted_.empty() ? Clock::time_point::max() : sorted_.begin()->deadline;
  }

  List<Request, NewTimer> unsorted_;
  Clock::time_point earliest_unsorted_ = Clock::time_point::max();  ///< That timer may since have stopped.
  boost::intrusive::multiset<Request, boost::intrusive::base_hook<TimerHook>, boost::intrusive::compare<ByDeadline>,
                             boost::intrusive::constant_time_size<false>>
      sorted_;
};

}  // namespace heddle::detail
