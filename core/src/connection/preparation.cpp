#include "connection/preparation.hpp"

#include "memory/context_memory.hpp"

namespace heddle::detail {
namespace {

struct Lookup final : SetupStep {
  // Not through `printable`, which would cut two long names to the same purpose.
  explicit Lookup(const std::string& name) : SetupStep(Kind::lookup, "looking up " + name), host(name) {}
  void run() override { found = Address::resolve_host(host, 0); }

  std::string host;
  std::vector<Address> found;
};

struct Listing final : SetupStep {
  Listing(Catalog& from, const std::string& name)
      : SetupStep(Kind::provider, "listing the devices of " + name), catalog(from), entry(name) {}
  void run() override { found = catalog.choices(entry); }

  Catalog& catalog;
  std::string entry;
  Choices found;
};

struct RouteListing final : SetupStep {
  RouteListing(WorkerParts& parts, const Candidate& wanted, const Address& address, const std::string& near)
      : SetupStep(Kind::provider, fmt::format("listing the routes of {} from {}{}", wanted.name, address.host_text(),
                                              near.empty() ? "" : " for the GPU at " + near)),
        worker(parts),
        position(parts.setup->routes().position()),
        candidate(wanted),
        local(address),
        gpu(near) {}
  void run() override {
    const heddle_open_params open{.size = sizeof open,
                                  .host = &worker.environment->host(),
                                  .variant = candidate.variant.c_str(),
                                  .device = worker.poller.device().c_str(),
                                  .local = local.get()};
    const heddle_route_params params{sizeof params, &open, position.numa_node, position.turn,
                                     gpu.empty() ? nullptr : gpu.c_str()};
    found = std::make_shared<const std::vector<Route>>(list_routes(candidate.table, candidate.name, params));
  }
  void finish() override { worker.setup->routes().store(candidate.name, local, gpu, found); }

  WorkerParts& worker;
  RouteCache::Position position;
  Candidate candidate;
  Address local;
  std::string gpu;
  Routes found;
};

struct Opening final : SetupStep {
  Opening(WorkerParts& parts, const Candidate& wanted, const std::string& its_route, const Address& address)
      : SetupStep(Kind::provider, "opening " + wanted.name + (its_route.empty() ? "" : " on " + its_route)),
        worker(parts),
        setup(parts.setup->for_providers()),
        candidate(wanted),
        route(its_route),
        local(address) {}
  void run() override {
    opened.emplace(*worker.environment, candidate, route.empty() ? worker.poller.device() : route, local, &setup);
  }
  void finish() override {
    Rail& rail = worker.add_rail(*std::exchange(opened, std::nullopt));
    if (!route.empty()) worker.setup->routes().add_rail(candidate.name, route, rail);
  }

  WorkerParts& worker;
  const heddle_setup_thread& setup;
  Candidate candidate;
  std::string route;
  Address local;
  std::optional<Transport> opened;
};

std::vector<Address> with_port(std::vector<Address> addresses, std::uint16_t port) noexcept {
  for (Address& address : addresses) address.set_port(port);
  return addresses;
}

}  // namespace

void Preparation::await(std::shared_ptr<SetupStep> step, std::function<void(SetupStep&)> then) {
  worker_.setup->await(std::move(step), waiter_);
  waiter_.then = std::move(then);
}

void Preparation::cancel() noexcept {
  if (is_pending()) worker_.setup->stop_waiting(waiter_);
}

std::string Preparation::describe() const {
  const bool is_behind = waiter_.step->kind != SetupStep::Kind::lookup && SetupThread::get().is_in_lookup();
  return printable(waiter_.step->purpose) + (is_behind ? ", which waited behind a slow name lookup" : "");
}

void Preparation::look_up(const std::string& host, std::uint16_t port, std::function<void(std::vector<Address>)> then) {
  if (std::vector<Address> found = Address::parse_host(host); !found.empty())
    return then(with_port(std::move(found), port));
  await(std::make_shared<Lookup>(host), [port, then = std::move(then)](SetupStep& step) {
    if (!step.outcome.ok()) throw Error(step.outcome);
    then(with_port(static_cast<Lookup&>(step).found, port));
  });
}

void Preparation::list(const std::string& entry, std::function<void(const Choices&)> then) {
  Catalog& catalog = worker_.environment->catalog();
  if (catalog.lists_at_once(entry)) return then(catalog.choices(entry));
  // A port may have come up since it was found wanting, but that is not worth the wait for a name server.
  if (const auto last = catalog.last_choices(entry); last && SetupThread::get().is_in_lookup()) return then(*last);
  await(std::make_shared<Listing>(catalog, entry), [then = std::move(then)](SetupStep& step) {
    if (!step.outcome.ok()) throw Error(step.outcome);
    then(static_cast<Listing&>(step).found);
  });
}

void Preparation::find_routes(const Candidate& candidate, const Address& local,
                              const std::function<void(const Routes&, const Status&)>& then) {
  if (!has_routes(candidate.table)) return then(std::make_shared<const std::vector<Route>>(1), {});
  const RouteCache::Entry* const known = worker_.setup->routes().find(candidate.name, local);
  const Routes last = known ? known->routes : nullptr;
  const std::string gpu = worker_.environment->memory().devices.pci_address();
  // A connection keeps its route, so a ranking for a new GPU is worth even the wait for a name server.
  if (known && known->gpu == gpu && (!known->is_stale() || SetupThread::get().is_in_lookup())) return then(last, {});
  try {
    await(std::make_shared<RouteListing>(worker_, candidate, local, gpu), [last, then](SetupStep& step) {
      // If no route is left, one that was in use can best say what became of it.
      then(step.outcome.ok() ? static_cast<RouteListing&>(step).found : last, step.outcome);
    });
  } catch (const Error& error) {
    then(last, error.status());
  }
}

Rail* Preparation::find_rail(const Candidate& candidate, const std::string& route, const Address& local) const {
  return route.empty() ? worker_.poller.find(candidate, local) : worker_.setup->routes().rail(candidate.name, route);
}

void Preparation::open(const Candidate& candidate, const std::string& route, const Address& local,
                       const std::function<void(Rail*, const Status&)>& then) {
  Status problem;
  try {
    if (!find_rail(candidate, route, local)) {
      const auto opening = std::make_shared<Opening>(worker_, candidate, route, local);
      if ((candidate.table.flags & HEDDLE_PROVIDER_QUICK_SETUP) == 0) {
        return await(opening, [this, candidate, route, local, then](SetupStep& step) {
          // It may have been another handshake's, for an address that this one cannot use.
          const bool has_failed = !step.outcome.ok() && static_cast<Opening&>(step).local.same_host(local);
          has_failed ? then(nullptr, step.outcome) : open(candidate, route, local, then);
        });
      }
      opening->run();
      opening->finish();
    }
  } catch (const Error& error) {
    problem = error.status();
  }
  then(find_rail(candidate, route, local), problem);
}

}  // namespace heddle::detail
