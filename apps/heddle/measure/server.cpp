#include "measure/server.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/text.hpp"
#include "measure/json.hpp"

namespace heddle::app {

Server::Server(ServerOptions options, Setup setup)
    : options_(std::move(options)),
      setup_(std::move(setup)),
      context_(open_by_default(setup_.settings)),
      worker_(context_),
      mailbox_(worker_.mailbox()),
      host_{&context_,         &setup_, &gpu_runs_, options_.policy, std::bind_front(&Server::admit, this),
            [this] { wake(); }} {
  const auto screen_aloud = [this](std::string_view address, std::string_view greeting) {
    auto reason = screen(greeting);
    if (reason) note(fmt::format("refused {}: {}. Still listening", address, *reason));
    return reason;
  };
  listener_ = worker_.listen(join_address(setup_.bind, setup_.port),
                             {.screen = screen_aloud, .assign = std::bind_front(&Server::assign, this)});
}

void Server::serve(const std::function<void(const ServedRun&)>& on_end) {
  for (; !is_stopped_; sleep_on(worker_)) {
    worker_.progress();
    runs_.remove_if([&](const ServedRun& served) {
      if (!served.has_ended()) return false;
      if (remove_run(served)) on_end(served);
      return true;
    });
  }
}

void Server::stop() {
  is_stopped_ = true;
  wake();
}

/// A full mailbox wakes it too.
void Server::wake() const {
  (void)mailbox_.post([] {});
}

const Benchmark* Server::benchmark_for(const Plan& plan) const {
  const auto found = std::ranges::find(options_.benchmarks, plan.test, &Benchmark::name);
  return found != options_.benchmarks.end() ? *found : nullptr;
}

ServedRun* Server::find_run(std::uint64_t run) {
  const auto found = std::ranges::find(runs_, run, [](const ServedRun& served) { return served.greeting().run; });
  return found != runs_.end() ? &*found : nullptr;
}

std::optional<std::string> Server::screen(std::string_view text) {
  const std::string_view name = options_.benchmarks.front()->name;
  const std::optional<Greeting> greeting = decode<Greeting>(text);
  if (!greeting) return fmt::format("the greeting is not that of a `heddle {}` client of this version", name);
  const ServedRun* const known = find_run(greeting->run);
  const Plan& plan = known ? known->greeting().plan : greeting->plan;
  const Benchmark* const benchmark = benchmark_for(plan);
  if (!benchmark) {
    return fmt::format("the server runs `heddle {}` and the client `heddle {:.32}`. Start the same test on both sides",
                       name, plan.test);
  }
  if (const auto refusal = benchmark->reason_to_refuse(plan, Role::server, setup_.max_memory)) {
    return "on the server, " + *refusal;
  }
  if (greeting->thread >= plan.threads) return fmt::format("its run has no thread {}", greeting->thread);
  if (known) return std::nullopt;
  if (auto refusal = lack_of_gpu(plan)) return refusal;
  if (runs_.size() >= max_connections) return fmt::format("the server has {} clients already", runs_.size());
  const std::lock_guard lock(mutex_);
  return lack_of_room(Load::of(*benchmark, plan, setup_, options_.counts_queues));
}

std::optional<std::string> Server::lack_of_room(const Load& more) const {
  if (!options_.takes_many && !admitted_.empty()) return "the server has its client. With --serve it takes many";
  return load_.reason_to_refuse(more, setup_.max_memory);
}

/// The whole cause may name this host's files and drivers, so only the server's own output has it.
std::optional<std::string> Server::lack_of_gpu(const Plan& plan) {
  if (gpu_works_ || !plan.uses_gpu(Role::server)) return std::nullopt;
  const Status found = status_of([&] { prefer_gpu(context_, plan, Role::server, setup_.gpu); });
  gpu_works_ = found.ok();
  if (gpu_works_) return std::nullopt;
  note(found.message());
  return "the server has no GPU that it can use for --buffers device, and its own output says why. With --gpu-side "
         "client it needs none";
}

Mailbox Server::assign(std::string_view address, std::string_view text) {
  const Greeting greeting = decode<Greeting>(text).value();
  ServedRun* served = find_run(greeting.run);
  if (!served) {
    served = &runs_.emplace_back(host_, *benchmark_for(greeting.plan), greeting, std::string(address));
    const std::lock_guard lock(mutex_);
    load_ += connecting_[served] = Load::while_connecting(greeting.plan, options_.counts_queues);
  }
  if (const std::optional<Mailbox> known = served->mailbox_for(greeting.thread)) return *known;
  std::size_t turn = options_.takes_many ? options_.first_cpu_turn : greeting.thread;
  while (options_.takes_many && std::ranges::any_of(runs_, [&](const ServedRun& each) { return each.uses(turn); }))
    ++turn;
  return served->add_thread(greeting.thread, turn);
}

/// Not before the handshake has succeeded, since nothing would tell us if that failed.
void Server::admit(ServedRun& served) {
  const Load need = Load::of(served.benchmark(), served.greeting().plan, setup_, options_.counts_queues);
  const std::lock_guard lock(mutex_);
  if (admitted_.contains(&served)) return;
  if (const auto held = connecting_.extract(&served)) load_ -= held.mapped();
  if (const auto refusal = lack_of_room(need)) throw Error(Code::out_of_resources, *refusal);
  load_ += admitted_[&served] = need;
  if (options_.on_admitted) options_.on_admitted();
}

bool Server::remove_run(const ServedRun& served) {
  const std::lock_guard lock(mutex_);
  if (const auto held = connecting_.extract(&served)) load_ -= held.mapped();
  const auto found = admitted_.extract(&served);
  if (found) load_ -= found.mapped();
  return !found.empty();
}

Report run_server(const Benchmark& benchmark, const Setup& setup, Watchdog& watchdog,
                  const std::function<void(const Listener&)>& on_listening) {
  setup.pin(0);
  Server server({.benchmarks = {&benchmark},
                 .policy = {.on_stall = watchdog.on_stall()},
                 .on_admitted = [&] { watchdog.pause(); }},
                setup);
  watchdog.begin("waiting for the client");
  on_listening(server.listener());
  Report report;
  server.serve([&](const ServedRun& served) {
    if (!served.failure().ok()) throw Error(served.failure());
    report = served.report().value();
    server.stop();
  });
  return report;
}

}  // namespace heddle::app
