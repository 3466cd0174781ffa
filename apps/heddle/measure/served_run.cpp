#include "measure/served_run.hpp"

#include <algorithm>
#include <future>

#include "common/text.hpp"
#include "measure/serving.hpp"

namespace heddle::app {

ServedRun::ServedRun(const Host& host, const Benchmark& benchmark, Greeting greeting, std::string address)
    : host_(&host),
      benchmark_(&benchmark),
      greeting_(std::move(greeting)),
      address_(std::move(address)),
      watchdog_(host.setup->timeout,
                host.policy.on_stall ? host.policy.on_stall : std::bind_front(&ServedRun::fail, this),
                static_cast<bool>(host.policy.on_stall)) {
  watchdog_.begin("serving " + address_);
  watchdog_.pause();
  watchdog_.allow(greeting_.plan.longest_silence(Role::server));
}

ServedRun::~ServedRun() {
  fail({Code::aborted, "the server is stopping"});
  for (Thread& each : threads_) each.thread = {};
}

std::optional<Mailbox> ServedRun::mailbox_for(std::uint64_t thread) const {
  const auto found = std::ranges::find(threads_, thread, &Thread::number);
  return found != threads_.end() ? std::optional(found->mailbox) : std::nullopt;
}

bool ServedRun::uses(std::size_t cpu_turn) const {
  return std::ranges::find(threads_, cpu_turn, &Thread::cpu_turn) != threads_.end();
}

Mailbox ServedRun::add_thread(std::uint64_t thread, std::size_t cpu_turn) {
  std::list<Thread> added;
  Thread& it = added.emplace_back(Thread{thread, cpu_turn});
  std::promise<Status> start;
  std::future<Status> started = start.get_future();
  it.thread = std::jthread([this, &it, start = std::move(start)]() mutable {
    ++running_;
    const Status outcome = status_of([&] { run(it, [&] { start.set_value({}); }); });
    if (!it.runner) start.set_value(outcome);
    if (!outcome.ok()) fail(outcome);
    watchdog_.pause();
    --running_;
    host_->on_thread_end();
  });
  if (const Status status = started.get(); !status.ok()) throw Error(status);
  const std::lock_guard lock(mutex_);
  if (!failure_.ok()) (void)it.mailbox.post([runner = it.runner, why = failure_] { runner->abort(why); });
  threads_.splice(threads_.end(), added);
  return it.mailbox;
}

void ServedRun::run(Thread& thread, const std::function<void()>& on_started) {
  host_->setup->pin(thread.cpu_turn);
  const Memory preference = prefer_gpu(*host_->context, greeting_.plan, Role::server, host_->setup->gpu);
  Runner runner(*host_->context, *benchmark_, greeting_.plan, Role::server, watchdog_);
  thread.mailbox = runner.worker().mailbox();
  thread.runner = &runner;
  on_started();

  // A client that has no provider in common with us leaves before this, and learns why itself.
  const std::chrono::nanoseconds patience(std::stoll(host_->setup->settings.get("connect.timeout")));
  Operation<Endpoint> first = runner.worker().accept({.timeout = patience});
  if (!first.wait().ok()) return;
  runner.join(first.result());
  const Status outcome = status_of([&] {
    host_->admit(*this);
    auto report = serve_thread(runner, thread.number, host_->policy.is_paced, host_->setup->gpu, *host_->gpu_runs);
    if (report) report_ = std::move(report);
  });
  if (!outcome.ok()) runner.lead().fail(outcome);
}

void ServedRun::fail(const Status& why) {
  const std::lock_guard lock(mutex_);
  if (!failure_.ok()) return;
  failure_ = why;
  for (const Thread& each : threads_) (void)each.mailbox.post([runner = each.runner, why] { runner->abort(why); });
}

}  // namespace heddle::app
