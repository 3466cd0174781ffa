#include "measure/visit.hpp"

#include <algorithm>
#include <future>

#include "common/text.hpp"
#include "measure/serving.hpp"

namespace heddle::app {

Visit::Visit(const Host& host, const Benchmark& benchmark, Greeting greeting, std::string address)
    : host_(&host),
      benchmark_(&benchmark),
      greeting_(std::move(greeting)),
      address_(std::move(address)),
      watchdog_(host.setup->timeout,
                host.manners.last_words ? host.manners.last_words : std::bind_front(&Visit::fail, this),
                static_cast<bool>(host.manners.last_words)) {
  watchdog_.begin("serving " + address_);
  watchdog_.pause();
  watchdog_.allow(greeting_.plan.longest_silence());
}

Visit::~Visit() {
  fail({Code::aborted, "the server is stopping"});
  for (Thread& each : threads_) each.thread = {};
}

std::optional<Mailbox> Visit::mailbox_for(std::uint64_t thread) const {
  const auto found = std::ranges::find(threads_, thread, &Thread::number);
  return found != threads_.end() ? std::optional(found->mailbox) : std::nullopt;
}

bool Visit::uses(std::size_t cpu_turn) const {
  return std::ranges::find(threads_, cpu_turn, &Thread::cpu_turn) != threads_.end();
}

Mailbox Visit::add_thread(std::uint64_t thread, std::size_t cpu_turn) {
  std::list<Thread> added;
  Thread& it = added.emplace_back(Thread{thread, cpu_turn});
  std::promise<Status> start;
  std::future<Status> started = start.get_future();
  it.thread = std::jthread([this, &it, start = std::move(start)]() mutable {
    ++running_;
    const Status outcome = status_of([&] { run(it, [&] { start.set_value({}); }); });
    if (!it.lane) start.set_value(outcome);
    if (!outcome.ok()) fail(outcome);
    watchdog_.pause();
    --running_;
    host_->on_thread_end();
  });
  if (const Status status = started.get(); !status.ok()) throw Error(status);
  const std::lock_guard lock(mutex_);
  if (!failure_.ok()) (void)it.mailbox.post([lane = it.lane, why = failure_] { lane->abort(why); });
  threads_.splice(threads_.end(), added);
  return it.mailbox;
}

void Visit::run(Thread& thread, const std::function<void()>& on_started) {
  host_->setup->pin(thread.cpu_turn);
  Lane lane(*host_->context, *benchmark_, greeting_.plan, Role::server, watchdog_);
  thread.mailbox = lane.worker().mailbox();
  thread.lane = &lane;
  on_started();

  // A client that has no provider in common with us leaves before this, and learns why itself.
  const std::chrono::nanoseconds patience(std::stoll(host_->setup->settings.get("connect.timeout")));
  Operation<Endpoint> first = lane.worker().accept({.timeout = patience});
  if (!first.wait().ok()) return;
  lane.join(first.result());
  const Status outcome = status_of([&] {
    host_->admit(*this);
    if (auto report = serve_lane(lane, thread.number, host_->manners.is_paced)) report_ = std::move(report);
  });
  if (!outcome.ok()) lane.lead().fail(outcome);
}

void Visit::fail(const Status& why) {
  const std::lock_guard lock(mutex_);
  if (!failure_.ok()) return;
  failure_ = why;
  for (const Thread& each : threads_) (void)each.mailbox.post([lane = each.lane, why] { lane->abort(why); });
}

}  // namespace heddle::app
