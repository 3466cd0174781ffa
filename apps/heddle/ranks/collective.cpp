#include "ranks/collective.hpp"

#include <fmt/core.h>

#include "common/json.hpp"
#include "common/text.hpp"

namespace heddle::app {

namespace {

/// All ranks throw it together.
struct SharedFailure : Error {
  using Error::Error;
};

struct RankAnswer {
  std::string host = "unknown host";
  std::string text;
  Status status{Code::protocol_error, "it runs another version of heddle"};
};

/// Throws the first rank's failure, if there is one.
std::vector<RankAnswer> ask_every_rank(World& world, const std::function<std::string()>& answer) {
  std::string text;
  const Status status = status_of([&] { text = answer(); });
  const Json own{{"host", host_name()}, {"text", text}, {"code", status.code()}, {"failure", status.message()}};
  std::vector<RankAnswer> answers;
  for (const std::string& message : world.allgather(encode(own))) {
    RankAnswer& it = answers.emplace_back();
    (void)status_of([&] {
      const Json json = parse_message(message);
      it = {json.at("host"), json.at("text"), {json.at("code").get<Code>(), json.at("failure").get<std::string>()}};
    });
    if (it.status.ok()) continue;
    throw SharedFailure(it.status.code(),
                        fmt::format("rank {} ({}): {}", answers.size() - 1, it.host, it.status.message()));
  }
  return answers;
}

}  // namespace

ServingThread::ServingThread(std::function<void()> serve, std::function<void()> stop)
    : stop_(std::move(stop)), thread_([body = std::move(serve)] {
        if (const Status status = status_of(body); !status.ok()) note(status.message());
      }) {}

void choose_address(const World& world, const RunOptions& options, Setup& setup) {
  if (!options.port && !(options.bind && options.bind->port)) setup.port = 0;
  if (!options.bind && world.is_one_host()) setup.bind = "127.0.0.1";
}

std::vector<RankAddress> gather_addresses(World& world, const std::function<std::string()>& listen) {
  std::vector<RankAddress> addresses;
  for (const RankAnswer& it : ask_every_rank(world, listen)) addresses.push_back({it.host, it.text});
  return addresses;
}

void agree_on(World& world, const std::function<std::string()>& prepare) {
  const std::vector<RankAnswer> answers = ask_every_rank(world, prepare);
  for (std::size_t rank = 1; rank < answers.size(); ++rank) {
    if (answers[rank].text == answers.front().text) continue;
    throw SharedFailure(Code::invalid_argument,
                        fmt::format("rank 0 runs `{}`, and rank {} ({}) `{}`. Give all ranks the same",
                                    answers.front().text, rank, answers[rank].host, answers[rank].text));
  }
}

int run_collectively(const World& world, bool json, const std::function<int()>& body) {
  int exit_status = exit_success;
  const Status own_failure = status_of([&] {
    try {
      exit_status = body();
    } catch (const SharedFailure& failure) {
      if (world.rank() == 0) exit_status = report_failure(failure.status(), json);
    }
    // A launcher may end every rank as soon as one fails.
    world.barrier();
  });
  if (own_failure.ok()) return exit_status;
  // Not every launcher would end the others, which wait for this one.
  world.abort(report_failure(own_failure, json && world.rank() == 0));
}

}  // namespace heddle::app
