#include "measure/server.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "common/text.hpp"
#include "measure/json.hpp"
#include "measure/session.hpp"

namespace heddle::app {

namespace {

constexpr std::size_t max_report = std::size_t{64} * 1024;

std::optional<std::string> screen(const Benchmark& benchmark, const Setup& setup, std::string_view greeting) {
  const std::optional<Plan> plan = decode<Plan>(greeting);
  if (!plan) return fmt::format("the greeting is not that of a `heddle {}` client of this version", benchmark.name);
  if (plan->test != benchmark.name) {
    return fmt::format("the server runs `heddle {}` and the client `heddle {:.32}`. Start the same test on both sides",
                       benchmark.name, plan->test);
  }
  if (!benchmark.has_buffers && plan->buffers != Buffers::reuse) {
    return fmt::format("`heddle {}` always reuses its buffers", benchmark.name);
  }
  const auto objection = objection_to(*plan, benchmark.layout(*plan, Role::server), setup.max_memory);
  return objection ? std::optional("on the server, " + *objection) : std::nullopt;
}

/// The listener ends here, so that a second client is refused and not kept waiting.
Endpoint admit_client(Worker& worker, const Benchmark& benchmark, const Setup& setup,
                      const std::function<void(const Listener&)>& on_listening) {
  const auto screen_aloud = [&benchmark, &setup](std::string_view address, std::string_view greeting) {
    auto reason = screen(benchmark, setup, greeting);
    if (reason) note(fmt::format("refused {}: {}. Still listening", address, *reason));
    return reason;
  };
  Listener listener = worker.listen(join_address(setup.bind, setup.port), {.screen = screen_aloud});
  on_listening(listener);
  return listener.accept().get();
}

void serve_passes(const Benchmark& benchmark, Session& session) {
  const std::vector<std::uint64_t>& sizes = session.plan().sizes;
  for (;;) {
    const Received order = session.await(session.receive());
    if (Peer::kind_of(order) == Kind::finish) return;
    const std::uint64_t size = Peer::number_of(order);
    const bool planned = std::find(sizes.begin(), sizes.end(), size) != sizes.end();
    if (Peer::kind_of(order) != Kind::begin || !planned) session.reject(order);
    const std::uint64_t verified_before = session.verified();
    benchmark.serve(session, size);
    session.signal(Kind::done, session.verified() - verified_before);
  }
}

std::vector<Result> receive_results(Session& session) {
  std::string text(max_report, '\0');
  const Received message = session.await(session.receive(std::as_writable_bytes(std::span(text))));
  text.resize(message.length);
  std::optional<Report> report = decode<Report>(text);
  if (Peer::kind_of(message) != Kind::report || !report) session.reject(message);
  return std::move(report->results);
}

}  // namespace

Report run_server(const Benchmark& benchmark, const Setup& setup, Watchdog& watchdog,
                  const std::function<void(const Listener&)>& on_listening) {
  Arena arena;
  const Context context(setup.settings);
  Worker worker(context);
  watchdog.begin("waiting for the client");
  const Endpoint client = admit_client(worker, benchmark, setup, on_listening);
  watchdog.begin("serving " + client.info().peer_address);
  Session session(worker, client, Role::server, decode<Plan>(client.info().greeting).value(), arena, watchdog);
  try {
    Report report = session.describe();
    session.set_up(context, benchmark);
    serve_passes(benchmark, session);
    report.results = receive_results(session);
    session.await(session.endpoint().closed());
    session.revoke();
    return report;
  } catch (const Error& error) {
    session.fail(error.status());
  }
}

}  // namespace heddle::app
