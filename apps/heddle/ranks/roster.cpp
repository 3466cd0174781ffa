#include "ranks/roster.hpp"

#include <fmt/core.h>

#include "common/json.hpp"
#include "common/text.hpp"

namespace heddle::app {

ServingThread::ServingThread(std::function<void()> serve, std::function<void()> stop)
    : stop_(std::move(stop)), thread_([body = std::move(serve)] {
        if (const Status status = status_of(body); !status.ok()) note(status.message());
      }) {}

void settle_in(const World& world, const RunOptions& options, Setup& setup) {
  if (!options.port && !(options.bind && options.bind->port)) setup.port = 0;
  if (!options.bind && world.is_one_host()) setup.bind = "127.0.0.1";
}

std::vector<Post> call_the_roll(World& world, const std::function<std::string()>& listen) {
  std::string address;
  const Status status = status_of([&] { address = listen(); });
  const Json own{{"host", host_name()}, {"address", address}, {"failure", status.ok() ? "" : status.message()}};
  std::vector<Post> posts;
  for (const std::string& text : world.share(encode(own))) {
    Post& post = posts.emplace_back(Post{.host = "unknown host", .failure = "it runs another version of heddle"});
    (void)status_of([&] {
      const Json json = parse_message(text);
      post = {json.at("host"), json.at("address"), json.at("failure")};
    });
    if (post.failure.empty()) continue;
    throw Error(Code::provider_error, fmt::format("rank {} ({}): {}", posts.size() - 1, post.host, post.failure));
  }
  return posts;
}

int as_one(const World& world, bool json, const std::function<int()>& body) {
  int exit_status = exit_success;
  const Status status = status_of([&] { exit_status = body(); });
  // That kind is this rank's alone, and the launcher ends the others.
  if (status.code() == Code::system_error) return report_failure(status, json && world.rank() == 0);
  if (world.rank() == 0 && !status.ok()) exit_status = report_failure(status, json);
  // A launcher ends every rank as soon as one fails.
  world.meet();
  return exit_status;
}

}  // namespace heddle::app
