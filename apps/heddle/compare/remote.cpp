#include "compare/remote.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/text.hpp"
#include "compare/host.hpp"
#include "compare/json.hpp"
#include "compare/survey.hpp"
#include "compare/tcp.hpp"
#include "side/json.hpp"
#include "side/side.hpp"

namespace heddle::app {

namespace {

/// A client sends its request at once, and others wait while we wait for it.
constexpr double request_seconds = 2;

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
  throw Error(Code::provider_unavailable,
              skipped != survey.skipped.end() ? skipped->reason : "not among the providers that it offers");
}

void serve_request(LineStream& client, const Request& request, Setup setup, const Survey& survey, bool is_quiet) {
  const std::string run = one_line(fmt::format("{:.32} on {:.64}", request.test, request.contender.label()));
  // A doctor's first call asks for nothing, to learn what answers.
  is_quiet |= request.contender.provider.empty();
  const HostFacts host = describe_this_host(setup.settings);
  try {
    require_usable(request.contender, survey);
    setup.port = 0;
    Side side({.task = Task::serve, .setup = setup_for(request.contender, setup), .plan = {.test = request.test}});
    client.write(encode(ServerReply{side.next(), host}));
    if (!is_quiet) note("serving " + run);
    await_either(client, side.stream());
    side.finish_within(1);
  } catch (const Error& error) {
    const bool still_waits = error.code() == Code::pending;
    if (!is_quiet) note(fmt::format("{}: {}", run, still_waits ? "the client left without running it" : error.what()));
    client.write(encode(ServerReply{{.status = error.status()}, host}));
  }
}

void refuse_client(LineStream& client, std::string opening) {
  std::ranges::replace_if(opening, [](char letter) { return letter < ' ' || letter > '~'; }, '.');
  note(fmt::format("dropped a connection that is not from a `heddle compare` client of this version (it sent {})",
                   opening.empty() ? "nothing" : '"' + opening + '"'));
  // The library quotes the first 16 bytes of a foreign answer, so a `pingpong` or `bw` client shows these words.
  client.write("a compare server");
  client.linger(request_seconds);
}

void serve_client(LineStream client, const Setup& setup, const Survey& survey, bool is_quiet) {
  const std::string opening(client.peek(request_seconds).substr(0, 32));
  // Other protocols may never send a whole line.
  const std::string line = opening.starts_with('{') ? client.read(request_seconds).value_or("") : "";
  if (const auto request = decode<Request>(line)) {
    serve_request(client, *request, setup, survey, is_quiet);
  } else {
    refuse_client(client, opening);
  }
}

}  // namespace

RemoteSide request_side(const Request& request, const Setup& setup) {
  LineStream connection = tcp_connect(setup.host, setup.port, setup.bind, setup.timeout);
  connection.write(encode(request));
  std::optional<ServerReply> reply = decode<ServerReply>(connection.read(setup.timeout + request_seconds).value_or(""));
  if (!reply) {
    throw Error(Code::protocol_error,
                fmt::format("no answer from {}: it is not `heddle compare --serve`, or is busy with another client",
                            join_address(setup.host, setup.port)));
  }
  return {std::move(connection), std::move(reply->answer), std::move(reply->host)};
}

CompareServer::CompareServer(const Setup& setup)
    : setup_(setup), listener_(setup.bind, setup.port), survey_(survey_providers(setup)) {
  for (const Exclusion& exclusion : survey_.failed) note(exclusion.contender.label() + " failed: " + exclusion.reason);
  if (!survey_.usable.empty()) return;
  for (const Exclusion& exclusion : survey_.skipped)
    note(exclusion.contender.label() + " skipped: " + exclusion.reason);
  throw Error(Code::provider_unavailable, "no provider can run here");
}

std::string CompareServer::address() const {
  return join_address(setup_.bind.empty() ? host_name() : address_for(setup_.bind), listener_.port());
}

void CompareServer::serve(bool is_quiet) {
  while (std::optional<LineStream> client = listener_.accept())
    serve_client(std::move(*client), setup_, survey_, is_quiet);
}

void serve_comparisons(const Setup& setup) {
  CompareServer server(setup);
  note(fmt::format("compare server listening on {} (limits: size {}, depth {}, memory {}). Ctrl-C stops it",
                   server.address(), size_text(max_size), max_depth, size_text(setup.max_memory)));
  server.serve(false);
}

}  // namespace heddle::app
