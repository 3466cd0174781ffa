#include "side/side.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstring>

#include "common/text.hpp"
#include "measure/client.hpp"
#include "measure/server.hpp"
#include "process/interrupt.hpp"
#include "side/json.hpp"

namespace heddle::app {

namespace {

constexpr std::string_view command_name = "side";

std::string name_of(Task task) {
  if (task == Task::list) return "the process that lists devices";
  return task == Task::serve ? "the server process" : "the client process";
}

Answer perform(const Job& job, const std::vector<const Benchmark*>& benchmarks, Watchdog& watchdog,
               LineStream& parent) {
  if (job.task == Task::list) return {.devices = Context(job.setup.settings).devices()};
  const auto found = std::find_if(benchmarks.begin(), benchmarks.end(),
                                  [&](const Benchmark* benchmark) { return benchmark->name == job.plan.test; });
  if (found == benchmarks.end()) throw_usage(fmt::format("there is no test named '{:.32}'", job.plan.test));
  if (job.task == Task::dial) return {.report = run_client(**found, job.plan, job.setup, watchdog)};
  run_server(**found, job.setup, watchdog, [&](const Listener& listener) {
    watchdog.feed();
    parent.write(encode(Answer{.port = listener.port()}));
  });
  return {};
}

int run_side(const std::vector<const Benchmark*>& benchmarks) {
  LineStream parent = Child::parent_stream();
  const std::optional<Job> job = decode<Job>(parent.read(LineStream::forever).value_or(""));
  if (!job) throw_usage("`heddle side` is for heddle's own use");
  const auto tell = [&parent](const Status& status) { parent.write(encode(Answer{.status = status})); };
  Watchdog watchdog(job->setup.timeout, tell);
  try {
    parent.write(encode(perform(*job, benchmarks, watchdog, parent)));
    return exit_success;
  } catch (const Error& error) {
    tell(error.status());
  } catch (const std::exception& error) {
    tell({Code::system_error, error.what()});
  }
  return exit_failed_run;
}

}  // namespace

Side::Side(const Job& job) : name_(name_of(job.task)), timeout_(job.setup.timeout), child_(std::string(command_name)) {
  child_.stream().write(encode(job));
}

Answer Side::next() { return next_within(LineStream::forever); }

Answer Side::next_within(double seconds) {
  std::optional<Answer> answer = decode<Answer>(child_.stream().read(seconds).value_or(""));
  if (!answer) throw describe_end();
  if (!answer->status.ok()) throw Error(answer->status);
  return std::move(*answer);
}

Answer Side::finish_within(double seconds) {
  Answer answer = next_within(seconds);
  if (child_.wait(timeout_) != 0) throw describe_end();
  return answer;
}

Error Side::describe_end() {
  const std::optional<int> status = child_.wait(0.5);
  if (!status) return {Code::pending, name_ + " does not end"};
  if (WIFSIGNALED(*status)) {
    const int signal = WTERMSIG(*status);
    return {Code::system_error, fmt::format("{} was killed by signal {} ({})", name_, signal, strsignal(signal))};
  }
  return {Code::system_error, fmt::format("{} ended with status {}", name_, WEXITSTATUS(*status))};
}

Report Side::serve_while(const std::function<Report()>& client) {
  Report report;
  try {
    report = client();
  } catch (const Error& failure) {
    try {
      next_within(0.1);
    } catch (const Error& fate) {
      // A server that still waits, has only lost its client, or has already told it why, adds nothing.
      const bool is_news = fate.code() != Code::pending && fate.code() != Code::peer_lost &&
                           std::strstr(failure.what(), fate.what()) == nullptr;
      if (is_news) throw Error(failure.code(), fmt::format("{}; on the server: {}", failure.what(), fate.what()));
    }
    throw;
  }
  if (!is_interrupted()) finish_within(timeout_);
  return report;
}

Command side_command(std::vector<const Benchmark*> benchmarks) {
  return {.name = std::string(command_name), .run = [known = std::move(benchmarks)] { return run_side(known); }};
}

}  // namespace heddle::app
