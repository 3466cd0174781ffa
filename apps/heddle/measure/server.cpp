#include "measure/server.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <future>

#include "common/text.hpp"
#include "measure/json.hpp"
#include "measure/visit.hpp"

namespace heddle::app {

Server::Server(std::vector<const Benchmark*> benchmarks, const Setup& setup)
    : benchmarks_(std::move(benchmarks)),
      setup_(setup),
      context_(setup.settings),
      worker_(context_),
      mailbox_(worker_.mailbox()) {
  const auto screen_aloud = [this](std::string_view address, std::string_view greeting) {
    auto reason = screen(greeting);
    if (reason) note(fmt::format("refused {}: {}. Still listening", address, *reason));
    return reason;
  };
  listener_ = worker_.listen(join_address(setup.bind, setup.port),
                             {.screen = screen_aloud, .assign = std::bind_front(&Server::assign, this)});
}

Server::~Server() {
  listener_ = {};
  for (const Guest& guest : guests_) guest.abort({Code::aborted, "the server is stopping"});
  guests_.clear();
}

Report Server::serve_one(Watchdog& watchdog) {
  sole_watchdog_ = &watchdog;
  std::optional<Report> report;
  const auto is_over = [&] {
    return report && std::ranges::none_of(guests_, [](Guest& it) { return it.is_admitted.load(); });
  };
  run_until(is_over, [&](Guest& guest) {
    if (!guest.failure.ok() && guest.is_admitted) throw Error(guest.failure);
    if (guest.report) report = std::move(guest.report);
  });
  return std::move(report).value();
}

void Server::serve_all(const std::function<void(const Report&)>& on_report) {
  run_until([this] { return is_stopped_.load(); },
            [&](Guest& guest) {
              if (!guest.failure.ok()) note(fmt::format("{}: {}", guest.address, guest.failure.message()));
              if (guest.report) on_report(*guest.report);
            });
}

void Server::stop() {
  is_stopped_ = true;
  wake();
}

/// A full mailbox wakes it too.
void Server::wake() const {
  (void)mailbox_.post([] {});
}

void Server::run_until(const std::function<bool()>& is_done, const std::function<void(Guest&)>& on_end) {
  for (;; sleep_on(worker_)) {
    worker_.progress();
    for (auto guest = guests_.begin(); guest != guests_.end();) {
      const bool has_ended = guest->has_ended;
      if (has_ended) on_end(*guest);
      guest = has_ended ? guests_.erase(guest) : std::next(guest);
    }
    if (is_done()) return;
  }
}

const Benchmark* Server::benchmark_for(const Plan& plan) const {
  const auto found = std::ranges::find(benchmarks_, plan.test, &Benchmark::name);
  return found != benchmarks_.end() ? *found : nullptr;
}

Server::Guest* Server::guest_for(const Greeting& greeting) {
  const auto found = std::ranges::find_if(guests_, [&](const Guest& guest) {
    return guest.greeting.run == greeting.run && guest.greeting.thread == greeting.thread && !guest.has_ended;
  });
  return found != guests_.end() ? &*found : nullptr;
}

std::optional<std::string> Server::screen(std::string_view text) {
  const std::string_view name = benchmarks_.front()->name;
  const std::optional<Greeting> greeting = decode<Greeting>(text);
  if (!greeting) return fmt::format("the greeting is not that of a `heddle {}` client of this version", name);
  const Benchmark* const benchmark = benchmark_for(greeting->plan);
  if (!benchmark) {
    return fmt::format("the server runs `heddle {}` and the client `heddle {:.32}`. Start the same test on both sides",
                       name, greeting->plan.test);
  }
  if (const auto objection = benchmark->objection_to(greeting->plan, Role::server, setup_.max_memory)) {
    return "on the server, " + *objection;
  }
  if (guest_for(*greeting)) return std::nullopt;
  if (guests_.size() >= max_connections) return fmt::format("the server has {} threads already", guests_.size());
  const std::lock_guard lock(mutex_);
  return lack_of_room(*greeting, Load::of(*benchmark, greeting->plan, 1));
}

std::optional<std::string> Server::lack_of_room(const Greeting& greeting, const Load& more) const {
  if (sole_run_.value_or(greeting.run) != greeting.run) return "the server has its client. With --serve it takes many";
  return load_.objection_to(more, setup_.max_memory);
}

/// This may not call Heddle, so the guest's worker is made by its own thread.
Mailbox Server::assign(std::string_view address, std::string_view text) {
  const Greeting greeting = decode<Greeting>(text).value();
  if (const Guest* known = guest_for(greeting)) return known->mailbox;
  const std::size_t cpu_turn = sole_watchdog_ ? greeting.thread : guests_.size();
  std::list<Guest> added(1);
  Guest& guest = added.front();
  guest.greeting = greeting;
  guest.benchmark = benchmark_for(greeting.plan);
  guest.address = address;
  std::promise<Status> start;
  std::future<Status> started = start.get_future();
  guest.thread = std::jthread([this, &guest, cpu_turn, start = std::move(start)]() mutable {
    guest.failure = status_of([&] { host(guest, cpu_turn, [&] { start.set_value({}); }); });
    if (!guest.abort) start.set_value(guest.failure);
    guest.has_ended = true;
    wake();
  });
  if (const Status status = started.get(); !status.ok()) throw Error(status);
  guests_.splice(guests_.end(), added);
  return guest.mailbox;
}

void Server::host(Guest& guest, std::size_t cpu_turn, const std::function<void()>& on_started) {
  /// What a guest holds of the server, until its buffers are gone.
  struct Claim {
    Server* server;
    Load load;
    ~Claim() {
      const std::lock_guard lock(server->mutex_);
      server->load_ -= load;
    }
  } claim{this};
  const Plan& plan = guest.greeting.plan;
  setup_.pin(cpu_turn);
  Watchdog watchdog(
      setup_.timeout,
      [&](const Status& stall) { sole_watchdog_ ? sole_watchdog_->last_words()(stall) : guest.abort(stall); },
      sole_watchdog_ != nullptr);
  watchdog.pause();
  Lane lane(context_, *guest.benchmark, plan, Role::server, watchdog);
  guest.mailbox = lane.worker().mailbox();
  guest.abort = [&lane, mailbox = guest.mailbox](const Status& why) {
    (void)mailbox.post([&lane, why] { lane.abort(why); });
  };
  on_started();

  // A client that has no provider in common with us leaves before this, and then is told so itself.
  const std::chrono::nanoseconds patience(std::stoll(setup_.settings.get("connect.timeout")));
  Operation<Endpoint> first = lane.worker().accept({.timeout = patience});
  if (!first.wait().ok()) return;
  watchdog.begin("serving " + guest.address);
  lane.join(first.result());
  const Status outcome = status_of([&] {
    const Load need = Load::of(*guest.benchmark, plan, 1);
    if (const std::lock_guard lock(mutex_); const auto objection = lack_of_room(guest.greeting, need)) {
      throw Error(Code::out_of_resources, *objection);
    } else {
      load_ += claim.load = need;
      if (sole_watchdog_) sole_run_ = guest.greeting.run;
    }
    if (sole_watchdog_) sole_watchdog_->pause();
    guest.is_admitted = true;
    guest.report = serve_lane(lane, guest.greeting.thread);
  });
  if (!outcome.ok()) lane.lead().fail(outcome);
}

Report run_server(const Benchmark& benchmark, const Setup& setup, Watchdog& watchdog,
                  const std::function<void(const Listener&)>& on_listening) {
  setup.pin(0);
  Server server({&benchmark}, setup);
  watchdog.begin("waiting for the client");
  on_listening(server.listener());
  return server.serve_one(watchdog);
}

}  // namespace heddle::app
