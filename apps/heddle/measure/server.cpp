#include "measure/server.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/text.hpp"
#include "measure/json.hpp"

namespace heddle::app {

Server::Server(ServerOptions options, Setup setup)
    : options_(std::move(options)),
      setup_(std::move(setup)),
      context_(setup_.settings),
      worker_(context_),
      mailbox_(worker_.mailbox()),
      host_{&context_, &setup_, options_.manners, std::bind_front(&Server::admit, this), [this] { wake(); }} {
  const auto screen_aloud = [this](std::string_view address, std::string_view greeting) {
    auto reason = screen(greeting);
    if (reason) note(fmt::format("refused {}: {}. Still listening", address, *reason));
    return reason;
  };
  listener_ = worker_.listen(join_address(setup_.bind, setup_.port),
                             {.screen = screen_aloud, .assign = std::bind_front(&Server::assign, this)});
}

void Server::serve(const std::function<void(const Visit&)>& on_end) {
  for (; !is_stopped_; sleep_on(worker_)) {
    worker_.progress();
    visits_.remove_if([&](const Visit& visit) {
      if (!visit.has_ended()) return false;
      if (discharge(visit)) on_end(visit);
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

Visit* Server::visit_of(std::uint64_t run) {
  const auto found = std::ranges::find(visits_, run, [](const Visit& visit) { return visit.greeting().run; });
  return found != visits_.end() ? &*found : nullptr;
}

std::optional<std::string> Server::screen(std::string_view text) {
  const std::string_view name = options_.benchmarks.front()->name;
  const std::optional<Greeting> greeting = decode<Greeting>(text);
  if (!greeting) return fmt::format("the greeting is not that of a `heddle {}` client of this version", name);
  const Visit* const known = visit_of(greeting->run);
  const Plan& plan = known ? known->greeting().plan : greeting->plan;
  const Benchmark* const benchmark = benchmark_for(plan);
  if (!benchmark) {
    return fmt::format("the server runs `heddle {}` and the client `heddle {:.32}`. Start the same test on both sides",
                       name, plan.test);
  }
  if (const auto objection = benchmark->objection_to(plan, Role::server, setup_.max_memory)) {
    return "on the server, " + *objection;
  }
  if (greeting->thread >= plan.threads) return fmt::format("its run has no thread {}", greeting->thread);
  if (known) return std::nullopt;
  if (visits_.size() >= max_connections) return fmt::format("the server has {} clients already", visits_.size());
  const std::lock_guard lock(mutex_);
  return lack_of_room(Load::of(*benchmark, plan, setup_, options_.counts_queues));
}

std::optional<std::string> Server::lack_of_room(const Load& more) const {
  if (!options_.takes_many && !admitted_.empty()) return "the server has its client. With --serve it takes many";
  return load_.objection_to(more, setup_.max_memory);
}

Mailbox Server::assign(std::string_view address, std::string_view text) {
  const Greeting greeting = decode<Greeting>(text).value();
  Visit* visit = visit_of(greeting.run);
  if (!visit) {
    visit = &visits_.emplace_back(host_, *benchmark_for(greeting.plan), greeting, std::string(address));
    const std::lock_guard lock(mutex_);
    load_ += connecting_[visit] = Load::while_connecting(greeting.plan, options_.counts_queues);
  }
  if (const std::optional<Mailbox> known = visit->mailbox_for(greeting.thread)) return *known;
  std::size_t turn = options_.takes_many ? options_.first_cpu_turn : greeting.thread;
  while (options_.takes_many && std::ranges::any_of(visits_, [&](const Visit& each) { return each.uses(turn); }))
    ++turn;
  return visit->add_thread(greeting.thread, turn);
}

/// Not before the handshake has succeeded, since nothing would tell us if that failed.
void Server::admit(Visit& visit) {
  const Load need = Load::of(visit.benchmark(), visit.greeting().plan, setup_, options_.counts_queues);
  const std::lock_guard lock(mutex_);
  if (admitted_.contains(&visit)) return;
  if (const auto held = connecting_.extract(&visit)) load_ -= held.mapped();
  if (const auto objection = lack_of_room(need)) throw Error(Code::out_of_resources, *objection);
  load_ += admitted_[&visit] = need;
  if (options_.on_admitted) options_.on_admitted();
}

bool Server::discharge(const Visit& visit) {
  const std::lock_guard lock(mutex_);
  if (const auto held = connecting_.extract(&visit)) load_ -= held.mapped();
  const auto found = admitted_.extract(&visit);
  if (found) load_ -= found.mapped();
  return !found.empty();
}

Report run_server(const Benchmark& benchmark, const Setup& setup, Watchdog& watchdog,
                  const std::function<void(const Listener&)>& on_listening) {
  setup.pin(0);
  Server server({.benchmarks = {&benchmark},
                 .manners = {.last_words = watchdog.last_words()},
                 .on_admitted = [&] { watchdog.pause(); }},
                setup);
  watchdog.begin("waiting for the client");
  on_listening(server.listener());
  Report report;
  server.serve([&](const Visit& visit) {
    if (!visit.failure().ok()) throw Error(visit.failure());
    report = visit.report().value();
    server.stop();
  });
  return report;
}

}  // namespace heddle::app
