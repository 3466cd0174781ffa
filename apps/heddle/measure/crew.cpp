#include "measure/crew.hpp"

#include <latch>
#include <thread>

#include "common/text.hpp"

namespace heddle::app {

Crew::Crew(const Context& context, const Benchmark& benchmark, const Plan& plan, const Setup& setup, Watchdog& watchdog,
           Gauge& gauge)
    : setup_(&setup), gauge_(&gauge) {
  while (lanes_.size() < plan.threads) {
    lanes_.push_back(std::make_unique<Lane>(context, benchmark, plan, Role::client, watchdog));
  }
}

void Crew::each(const std::function<void(Lane&, std::size_t)>& work) {
  Status first_failure;
  const auto note_failure = [&](const Status& failure) {
    if (!gauge_->has_failed.exchange(true)) first_failure = failure;
  };
  std::latch all_started(std::ssize(lanes_));
  const auto run = [&](std::size_t index) {
    if (index != 0) setup_->pin(index);
    all_started.arrive_and_wait();
    if (gauge_->has_failed) return;
    Lane& lane = *lanes_[index];
    const Status outcome = status_of([&] { work(lane, index); });
    if (outcome.ok()) return;
    note_failure(outcome);
    if (!lane.sessions().empty()) lane.lead().complain(outcome);
  };
  {
    std::vector<std::jthread> threads;
    const Status started = status_of([&] {
      while (threads.size() + 1 < size()) threads.emplace_back(run, threads.size() + 1);
    });
    if (!started.ok()) {
      note_failure({started.code(), std::string("cannot start a thread: ") + started.message()});
      all_started.count_down(std::ssize(lanes_) - std::ssize(threads) - 1);
    }
    run(0);
  }
  if (!first_failure.ok()) throw Error(first_failure);
}

}  // namespace heddle::app
