#include "measure/client_threads.hpp"

#include <latch>
#include <thread>

#include "common/text.hpp"

namespace heddle::app {

ClientThreads::ClientThreads(const Context& context, const Benchmark& benchmark, const Plan& plan, const Setup& setup,
                             Watchdog& watchdog, Progress& progress)
    : setup_(&setup), progress_(&progress) {
  while (runners_.size() < plan.threads) {
    runners_.push_back(std::make_unique<Runner>(context, benchmark, plan, Role::client, watchdog));
  }
}

void ClientThreads::each(const std::function<void(Runner&, std::size_t)>& work) {
  Status first_failure;
  const auto note_failure = [&](const Status& failure) {
    if (!progress_->has_failed.exchange(true)) first_failure = failure;
  };
  std::latch all_started(std::ssize(runners_));
  const auto run = [&](std::size_t index) {
    if (index != 0) setup_->pin(index);
    all_started.arrive_and_wait();
    if (progress_->has_failed) return;
    Runner& runner = *runners_[index];
    const Status outcome = status_of([&] { work(runner, index); });
    if (outcome.ok()) return;
    note_failure(outcome);
    if (!runner.sessions().empty()) runner.lead().send_failure(outcome);
  };
  {
    std::vector<std::jthread> threads;
    const Status started = status_of([&] {
      while (threads.size() + 1 < size()) threads.emplace_back(run, threads.size() + 1);
    });
    if (!started.ok()) {
      note_failure({started.code(), std::string("cannot start a thread: ") + started.message()});
      all_started.count_down(std::ssize(runners_) - std::ssize(threads) - 1);
    }
    run(0);
  }
  if (!first_failure.ok()) throw Error(first_failure);
}

}  // namespace heddle::app
