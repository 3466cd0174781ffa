#include "base/setup_thread.hpp"

#include <linux/mempolicy.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <utility>

#include "base/failure.hpp"
#include "base/thread.hpp"

namespace heddle::detail {
namespace {

/// A fork or an exit waits until the running step is this old. The step may need a lock that the caller holds.
constexpr std::chrono::seconds longest_pause{2};

thread_local bool is_setup_thread = false;

unsigned current_node() noexcept {
  unsigned node = 0;
  ::syscall(SYS_getcpu, nullptr, &node, nullptr);
  return node;
}

/// The thread keeps off a pinned worker's CPU, but the queues that it first touches belong on that worker's node.
void prefer_node(unsigned node) noexcept {
  constexpr unsigned bits = CHAR_BIT * sizeof(long);
  std::array<unsigned long, 1024 / bits> nodes{};
  int policy = MPOL_DEFAULT;
  if (node >= nodes.size() * bits || ::syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, nullptr, 0UL) != 0) return;
  nodes[node / bits] = 1UL << node % bits;
  if (policy == MPOL_DEFAULT) ::syscall(SYS_set_mempolicy, MPOL_PREFERRED, nodes.data(), nodes.size() * bits + 1);
}

void run_step(SetupStep& step) noexcept {
  const HeldLog::Scope holding(step.log);
  try {
    step.run();
  } catch (...) {
    step.outcome = current_failure();
  }
}

}  // namespace

SetupThread& SetupThread::get() {
  static SetupThread* instance = nullptr;
  [[maybe_unused]] static const bool once = [] {
    instance = new SetupThread;
    // A child has no such thread, and the steps are for its parent's workers.
    const auto start_afresh = [] {
      instance->mutex_.unlock();
      new (instance) SetupThread;
    };
    ::pthread_atfork([] { instance->pause(); }, [] { instance->resume(); }, start_afresh);
    // Libraries must not be torn down under a step.
    std::atexit([] {
      instance->pause();
      instance->is_exiting_ = true;
      instance->resume();
    });
    return true;
  }();
  return *instance;
}

bool SetupThread::is_current() noexcept { return is_setup_thread; }

/// Keeps the lock. A child of a fork in mid-step would inherit a library that is half set up, and its locks.
void SetupThread::pause() noexcept {
  std::unique_lock lock(mutex_);
  ++pauses_;
  if (!is_current()) changed_.wait_until(lock, since_ + longest_pause, [&] { return !running_; });
  lock.release();
}

void SetupThread::resume() noexcept {
  --pauses_;
  mutex_.unlock();
  changed_.notify_all();
}

void SetupThread::add(std::shared_ptr<SetupStep> step, int bell) {
  step->bell_ = bell;
  const std::lock_guard lock(mutex_);
  const auto place = std::ranges::find_if(waiting_, [&](const auto& other) { return other->kind > step->kind; });
  waiting_.insert(place, std::move(step));
}

SetupThread::Steps::iterator SetupThread::next_step() noexcept {
  return std::ranges::find(waiting_, false, &SetupStep::is_passed_over_);
}

SetupThread::Start SetupThread::start(int bell) noexcept {
  std::unique_lock lock(mutex_);
  for (const auto& step : waiting_) step->is_passed_over_ &= step->bell_ != bell;
  const auto own = std::ranges::find(waiting_, bell, &SetupStep::bell_);
  if (is_started_ || own == waiting_.end()) return Start::done;
  if (next_step() != own && Clock::now() < since_ + turn_time) return Start::later;
  for (auto earlier = waiting_.begin(); earlier != own; ++earlier) (*earlier)->is_passed_over_ = true;
  is_started_ = true;
  const auto body = [this, bell, node = current_node()] {
    is_setup_thread = true;
    prefer_node(node);
    serve(bell);
  };
  try {
    // Under the lock, so that no step begins before the thread has been given its CPUs.
    if (!is_exiting_) start_background_thread("heddle-setup", body);
    if (!is_exiting_) return Start::done;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the result says so
  }
  const bool is_exiting = is_exiting_;
  lock.unlock();
  serve(bell);
  return is_exiting ? Start::done : Start::no_thread;
}

void SetupThread::serve(int bell) noexcept {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return pauses_ == 0; });
    const auto next = next_step();
    if (next == waiting_.end() || (*next)->bell_ != bell || (is_exiting_ && is_current())) break;
    SetupStep& step = *(running_ = std::move(*next));
    waiting_.erase(next);
    since_ = Clock::now();
    lock.unlock();
    run_step(step);
    lock.lock();
    step.has_ended_ = true;
    bell = step.bell_;  // none if its worker has gone, since another may have that number by now
    if (bell >= 0) ::eventfd_write(bell, 1);
    running_.reset();
    changed_.notify_all();
  }
  is_started_ = false;
  since_ = Clock::now();
  int rung = -1;
  for (const auto& step : waiting_) {
    if (std::exchange(rung, step->bell_) != step->bell_) ::eventfd_write(rung, 1);
  }
}

bool SetupThread::has_ended(const SetupStep& step) noexcept {
  const std::lock_guard lock(mutex_);
  return step.has_ended_;
}

bool SetupThread::withdraw(const SetupStep& step) noexcept {
  const std::lock_guard lock(mutex_);
  return std::erase_if(waiting_, [&](const auto& each) { return each.get() == &step; }) != 0;
}

void SetupThread::abandon(SetupStep& step) noexcept {
  if (withdraw(step)) return;
  std::unique_lock lock(mutex_);
  step.bell_ = -1;
  if (step.kind != SetupStep::Kind::lookup) changed_.wait(lock, [&] { return running_.get() != &step; });
}

bool SetupThread::is_in_lookup() noexcept {
  const std::lock_guard lock(mutex_);
  return running_ && running_->kind == SetupStep::Kind::lookup;
}

}  // namespace heddle::detail
