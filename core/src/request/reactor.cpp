#include "request/reactor.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <span>

namespace heddle::detail {

Reactor::Reactor() : epoll_(::epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_) throw Error(system_failure(errno, "cannot create a worker's epoll descriptor"));
}

void Reactor::add(std::shared_ptr<Task> task) {
  task->id_ = ++last_id_;
  tasks_.emplace(last_id_, std::move(task));
}

void Reactor::remove(Task& task) noexcept {
  clear_deadline(task);
  // The task's destructor may call back, so it runs only once the table is whole again.
  const auto removed = tasks_.extract(task.id_);
}

std::vector<std::shared_ptr<Task>> Reactor::tasks() const {
  std::vector<std::shared_ptr<Task>> all;
  all.reserve(tasks_.size());
  for (const auto& [id, task] : tasks_) all.push_back(task);
  return all;
}

void Reactor::watch(int fd, std::uint32_t events, const Task& task) {
  epoll_event event{.events = events, .data = {.u64 = task.id_}};
  if (::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) == 0) return;
  if (errno == EEXIST && ::epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, fd, &event) == 0) return;
  throw Error(system_failure(errno, "cannot watch a control socket"));
}

void Reactor::unwatch(int fd) noexcept { ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

void Reactor::set_deadline(Task& task, Clock::duration delay) noexcept {
  clear_deadline(task);
  task.deadline_ = from_now(delay);
  deadlines_.insert(task);
}

Clock::time_point Reactor::next_deadline() const noexcept {
  return deadlines_.empty() ? Clock::time_point::max() : deadlines_.begin()->deadline_;
}

std::size_t Reactor::run() noexcept {
  std::array<epoll_event, 64> events;
  const int count = ::epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  auto served = static_cast<std::size_t>(std::max(count, 0));
  for (const epoll_event& event : std::span(events).first(served)) {
    // An earlier task of this batch may have removed this one.
    const auto found = tasks_.find(std::uint64_t{event.data.u64});
    if (found == tasks_.end()) continue;
    Task& task = *found->second;
    task.guarded([&] { task.on_ready(); });
  }
  for (const auto now = Clock::now(); next_deadline() <= now; ++served) {
    Task& task = *deadlines_.begin();
    clear_deadline(task);
    task.guarded([&] { task.on_deadline(); });
  }
  return served;
}

void Reactor::shut_down(const Status& cause) noexcept {
  while (!tasks_.empty()) {
    const std::shared_ptr<Task> task = tasks_.begin()->second;
    task->shut_down(cause);
    remove(*task);
  }
}

}  // namespace heddle::detail
