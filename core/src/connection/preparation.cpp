#include "connection/preparation.hpp"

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

struct Opening final : SetupStep {
  Opening(WorkerParts& parts, const Candidate& wanted, const Address& address)
      : SetupStep(Kind::provider, "opening " + wanted.name),
        worker(parts),
        setup(parts.setup->for_providers()),
        candidate(wanted),
        local(address) {}
  void run() override { opened.emplace(*worker.environment, candidate, worker.poller.device(), local, &setup); }
  void finish() override { worker.add_rail(*std::exchange(opened, std::nullopt)); }

  WorkerParts& worker;
  const heddle_setup_thread& setup;
  Candidate candidate;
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

void Preparation::open(const Candidate& candidate, const Address& local,
                       const std::function<void(Rail*, const Status&)>& then) {
  Status problem;
  try {
    if (!worker_.poller.find(candidate, local)) {
      const auto opening = std::make_shared<Opening>(worker_, candidate, local);
      if ((candidate.table.flags & HEDDLE_PROVIDER_QUICK_SETUP) == 0) {
        return await(opening, [this, candidate, local, then](SetupStep& step) {
          // It may have been another handshake's, for an address that this one cannot use.
          const bool has_failed = !step.outcome.ok() && static_cast<Opening&>(step).local.same_host(local);
          has_failed ? then(nullptr, step.outcome) : open(candidate, local, then);
        });
      }
      opening->run();
      opening->finish();
    }
  } catch (const Error& error) {
    problem = error.status();
  }
  then(worker_.poller.find(candidate, local), problem);
}

}  // namespace heddle::detail
