// The control plane's event loop: sockets and deadlines.
#pragma once

#include <boost/intrusive/set.hpp>
#include <chrono>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "base/clock.hpp"
#include "base/failure.hpp"
#include "common/descriptor.hpp"
#include "heddle/operation.hpp"

namespace heddle::detail {

/// A listener, handshake or session. The reactor keeps it alive from `add` until `remove`.
class Task : public std::enable_shared_from_this<Task>,
             public boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  /// An exception from either is passed to `stop`.
  virtual void on_ready() = 0;
  virtual void on_deadline() = 0;
  /// Gives up, and ends whatever waits for the task.
  virtual void stop(const Status& cause) noexcept = 0;
  /// The worker is going: the task must leave the reactor now.
  virtual void shut_down(const Status& cause) noexcept { stop(cause); }

  /// The worker is draining. Returns what to wait for, if anything.
  virtual Ticket wind_up(const Status& /*cause*/, std::chrono::nanoseconds /*timeout*/) noexcept { return {}; }

  /// Runs a step of the task from outside the reactor, with the same care.
  template <class Step>
  void guarded(Step step) noexcept;

 protected:
  [[nodiscard]] Clock::time_point deadline() const noexcept {
    return is_linked() ? deadline_ : Clock::time_point::max();
  }

 private:
  friend class Reactor;
  std::uint64_t id_ = 0;
  Clock::time_point deadline_;
};

class Reactor {
 public:
  Reactor();

  void add(std::shared_ptr<Task> task);
  void remove(Task& task) noexcept;
  [[nodiscard]] std::vector<std::shared_ptr<Task>> tasks() const;

  /// `events` are epoll's. Watching a descriptor again replaces its task and events.
  void watch(int fd, std::uint32_t events, const Task& task);
  void unwatch(int fd) noexcept;

  void set_deadline(Task& task, Clock::duration delay) noexcept;
  static void clear_deadline(Task& task) noexcept { task.unlink(); }
  [[nodiscard]] bool has_deadline() const noexcept { return !deadlines_.empty(); }
  [[nodiscard]] Clock::time_point next_deadline() const noexcept;

  /// Serves ready sockets and expired deadlines without blocking, and returns how many.
  std::size_t run() noexcept;
  void shut_down(const Status& cause) noexcept;

  /// Readable when a socket is ready.
  [[nodiscard]] int descriptor() const noexcept { return epoll_.get(); }

 private:
  struct IsEarlier {
    bool operator()(const Task& one, const Task& other) const noexcept { return one.deadline_ < other.deadline_; }
  };

  Descriptor epoll_;
  std::uint64_t last_id_ = 0;
  std::unordered_map<std::uint64_t, std::shared_ptr<Task>> tasks_;
  boost::intrusive::multiset<Task, boost::intrusive::compare<IsEarlier>, boost::intrusive::constant_time_size<false>>
      deadlines_;
};

template <class Step>
void Task::guarded(Step step) noexcept {
  const std::shared_ptr<Task> alive = shared_from_this();
  try {
    step();
  } catch (...) {
    stop(current_failure());
  }
}

}  // namespace heddle::detail
