#include "compare/remote.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <span>

#include "common/text.hpp"
#include "compare/host.hpp"
#include "compare/json.hpp"
#include "measure/waiter.hpp"
#include "process/interrupt.hpp"
#include "side/json.hpp"
#include "side/side.hpp"

namespace heddle::app {

namespace {

/// The request is the greeting. The server sends one `ServerReply`, and the client an empty message when it is done.
constexpr Tag conversation_tag = 0;
constexpr std::size_t max_server_reply = std::size_t{1} << 20;
/// How long the server waits for a client that only has to read, since others wait meanwhile.
constexpr std::chrono::seconds time_to_read(2);

/// An answer, and who gives it.
struct ServerReply {
  Answer answer;
  HostFacts host;
};

void to_json(Json& json, const ServerReply& reply) {
  json = reply.answer;
  json["host"] = facts_object(reply.host);
}

void from_json(const Json& json, ServerReply& reply) {
  json.get_to(reply.answer);
  if (Status& status = reply.answer.status; !status.ok()) status = {status.code(), one_line(status.message())};
  const Json facts = json.value("host", Json::object());
  for (const auto& [name, value] : facts.items())
    reply.host.emplace_back(one_line(name), one_line(value.get<std::string>()));
}

Context conversation_context(Settings settings) {
  settings.set("provider", "tcp", "the connection between client and server");
  return Context(std::move(settings));
}

/// Like `get`, but Ctrl-C ends the wait.
template <class T>
T get_unless_interrupted(Operation<T> operation) {
  while (operation.wait_for(std::chrono::milliseconds(50)).code() == Code::pending) {
    if (is_interrupted()) operation.cancel();
  }
  return operation.get();
}

constexpr const char* not_offered = "not among the providers that it offers";

/// A client can only choose among what the server found, so it cannot make the server load anything else.
void require_usable(const Contender& wanted, const Survey& survey) {
  if (std::find(survey.usable.begin(), survey.usable.end(), wanted) != survey.usable.end()) return;
  const auto covers = [&](const Exclusion& exclusion) {
    return exclusion.contender == wanted || exclusion.contender == Contender{wanted.provider};
  };
  for (const Exclusion& exclusion : survey.failed) {
    if (covers(exclusion)) throw Error(Code::provider_error, exclusion.reason);
  }
  const auto skipped = std::find_if(survey.skipped.begin(), survey.skipped.end(), covers);
  throw Error(Code::provider_unavailable, skipped != survey.skipped.end() ? skipped->reason : not_offered);
}

/// Only a client that has proved the secret learns of this host, or of a cause, which may name devices and files.
void send_server_reply(Endpoint& client, const Answer& answer, const Settings& settings) {
  ServerReply reply{answer};
  if (client.info().authenticated) {
    reply.host = describe_this_host(settings);
  } else {
    reply.host = {{"name", host_name()}};
    if (const Code code = answer.status.code(); !answer.status.ok()) {
      reply.answer.status = {code, code == Code::provider_unavailable ? not_offered : "it failed. See its own output"};
    }
  }
  const std::string text = encode(reply);
  (void)client.send(conversation_tag, std::as_bytes(std::span(text)), {.timeout = time_to_read}).wait();
}

std::optional<std::string> screen_request(std::string_view address, std::string_view greeting) {
  if (decode<Request>(greeting)) return std::nullopt;
  note(fmt::format("refused {}: it is no `heddle compare` or `heddle doctor` client of this version", address));
  return "it is a compare server, which takes only `heddle compare` and `heddle doctor` clients of its own version";
}

bool mentions(const Error& error, std::string_view words) {
  return std::string_view(error.what()).find(words) != std::string_view::npos;
}

}  // namespace

bool was_turned_down(const Error& error) {
  // A closed port has the same code.
  return error.code() == Code::refused && mentions(error, "the listener refused");
}

CompareClient::CompareClient(const Setup& setup) : setup_(setup), worker_(conversation_context(setup.settings)) {}

void CompareClient::greet() { request_side({}).connection.abort(); }

CompareClient::RemoteSide CompareClient::request_side(const Request& request) {
  const std::string address = join_address(setup_.host, setup_.port);
  // The server may still be ending its last side.
  const std::chrono::nanoseconds timeout = setup_.time_limit() + time_to_read;
  Endpoint connection;
  try {
    connection = get_unless_interrupted(
        worker_.connect(address, {.greeting = encode(request), .from = setup_.bind, .timeout = timeout}));
  } catch (const Error& error) {
    if (!was_turned_down(error)) throw;
    throw Error(error.code(), fmt::format("{}, so it is not `heddle compare --serve` of this version", error.what()));
  }
  std::string text(max_server_reply, '\0');
  const Status status = status_of([&] {
    const MutableBytes buffer = std::as_writable_bytes(std::span(text));
    text.resize(get_unless_interrupted(connection.recv(conversation_tag, buffer, {.timeout = timeout})).length);
  });
  std::optional<ServerReply> reply = status.ok() ? decode<ServerReply>(text) : std::nullopt;
  if (!reply) {
    connection.abort();
    throw Error(Code::protocol_error, fmt::format("no answer from {}: it may be busy with another client", address));
  }
  server_facts_ = std::move(reply->host);
  return {std::move(connection), std::move(reply->answer)};
}

/// A side has a port of its own, so that other clients can queue meanwhile. A firewall or NAT may pass only the
/// server's, which a side then borrows.
Report CompareClient::run(const Contender& contender, const Plan& plan) {
  for (;;) {
    RemoteSide side = request_side({contender, plan.test, needs_one_port_});
    if (const Status& status = side.answer.status; !status.ok()) {
      side.connection.abort();
      throw NoRemoteSide(status.code(), fmt::format("on the server: {}", status.message()));
    }
    Setup setup = setup_for(contender, setup_);
    if (!needs_one_port_) setup.port = side.answer.port;
    try {
      Report report = Side({.task = Task::dial, .setup = setup, .plan = plan}).finish().report.value();
      release(side.connection);
      return report;
    } catch (const Error& error) {
      release(side.connection);
      if (needs_one_port_ || !mentions(error, "while dialling")) throw;
      needs_one_port_ = true;
    }
  }
}

/// The server hangs up once it listens again.
void CompareClient::release(Endpoint& connection) const {
  if (needs_one_port_ && !is_interrupted()) {
    const Operation<> done = connection.send(conversation_tag, Bytes{});
    (void)connection.closed({.timeout = setup_.time_limit()}).wait();
  }
  connection.abort();
}

CompareServer::CompareServer(const Setup& setup)
    : setup_(setup), worker_(conversation_context(open_by_default(setup.settings))) {
  worker_.set_default_handler([](Message) {});
  listen();
  address_ = listener_.address();
  survey_ = survey_providers(setup);
  for (const Exclusion& exclusion : survey_.failed) note(exclusion.contender.label() + " failed: " + exclusion.reason);
  if (!survey_.usable.empty()) return;
  for (const Exclusion& exclusion : survey_.skipped)
    note(exclusion.contender.label() + " skipped: " + exclusion.reason);
  throw Error(Code::provider_unavailable, "no provider can run here");
}

void CompareServer::listen() {
  listener_ = worker_.listen(join_address(setup_.bind, setup_.port), {.screen = screen_request});
  setup_.port = listener_.port();
}

void CompareServer::serve(bool is_quiet) {
  for (;;) {
    Operation<Endpoint> next = listener_.accept();
    for (; !next.ready() && !is_stopped_; worker_.progress()) sleep_on(worker_);
    if (is_stopped_) return;
    serve_client(next.get(), is_quiet);
    // Messages that nobody receives would in the end make the worker refuse connections.
    while (worker_.claim(any_tag).status().ok()) continue;
  }
}

void CompareServer::stop() {
  (void)worker_.mailbox().post([this] { is_stopped_ = true; });
}

void CompareServer::serve_client(Endpoint client, bool is_quiet) {
  const Request request = decode<Request>(client.info().greeting).value();
  const std::string run = one_line(fmt::format("{:.32} on {:.64}", request.test, request.contender.label()));
  bool has_replied = false;
  const Status status = status_of([&] {
    run_side(client, request, [&](const Answer& answer) {
      send_server_reply(client, answer, setup_.settings);
      has_replied = true;
      if (!is_quiet) note("serving " + run);
    });
  });
  // A doctor's first call asks for nothing, to learn what answers.
  const bool is_greeting = request.contender.provider.empty();
  const bool is_withheld = !has_replied && !client.info().authenticated;
  if (!status.ok() && !is_greeting && (!is_quiet || is_withheld)) {
    const bool still_waits = status.code() == Code::pending;
    note(fmt::format("{}: {}", run, still_waits ? "the client left without running it" : status.message()));
  }
  if (listener_.port() == 0) listen();
  if (!has_replied) {
    send_server_reply(client, {.status = status}, setup_.settings);
    (void)client.closed({.timeout = time_to_read}).wait();
  }
  client.abort();
}

void CompareServer::run_side(Endpoint& client, const Request& request,
                             const std::function<void(const Answer&)>& on_started) {
  require_usable(request.contender, survey_);
  Setup setup = setup_for(request.contender, setup_);
  if (request.needs_one_port) {
    listener_ = {};
  } else {
    setup.port = 0;
  }
  Side side({.task = Task::serve, .setup = setup, .plan = {.test = request.test}});
  on_started(side.next());
  const Operation<Received> done = client.recv(conversation_tag, MutableBytes{});
  for (const int descriptor = worker_.descriptor(); !done.ready(); worker_.progress()) {
    if (worker_.arm() && side.stream().await_input_or(descriptor)) break;
  }
  side.finish_within(1);
}

void serve_comparisons(const Setup& setup) {
  CompareServer server(setup);
  note(fmt::format("compare server listening on {} (limits: size {}, depth {}, memory {}). Ctrl-C stops it",
                   server.address(), size_text(max_size), max_depth, size_text(setup.max_memory)));
  server.serve(false);
}

}  // namespace heddle::app
