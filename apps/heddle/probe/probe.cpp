#include "probe/probe.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include <cstring>

#include "heddle/status.hpp"
#include "measure/json.hpp"
#include "probe/wire.hpp"

namespace heddle::app::checkup {

namespace {

/// The process has the same limit on its own waits, and should get the chance to say which one it was.
constexpr double grace = 1.25;

}  // namespace

void Probe::ask(const char* task, const Device& subject, const std::function<void(const Json&)>& take, const Gpu& gpu) {
  if (!child_) child_.emplace(probe_name);
  child_->stream().write(encode({{"task", task}, {"setup", setup_}, {"subject", pack(subject)}, {"gpu", pack(gpu)}}));
  for (;;) {
    const std::optional<std::string> line = child_->stream().read(setup_.timeout * grace);
    if (!line) give_up();
    const Json reply = parse_message(*line);
    if (reply.contains("answer")) {
      take(reply.at("answer"));
    } else if (const Code code = reply.at("code"); code != Code::ok) {
      throw Error(code, reply.at("message").get<std::string>());
    } else {
      return;
    }
  }
}

void Probe::give_up() {
  const std::optional<int> status = child_->wait(0.5);
  child_.reset();
  std::string fate = fmt::format("hung for {} s", setup_.timeout);
  if (status && WIFSIGNALED(*status)) {
    fate = fmt::format("was killed by signal {} ({})", WTERMSIG(*status), strsignal(WTERMSIG(*status)));
  } else if (status) {
    fate = fmt::format("ended with status {}", WEXITSTATUS(*status));
  }
  throw Error(Code::aborted, "the process that ran the provider " + fate);
}

void Probe::ask_for_findings(const char* task, const Device& subject, const FindingHandler& report) {
  ask(task, subject, [&](const Json& answer) { report(unpack_finding(answer)); });
}

std::vector<Device> Probe::list(const std::string& entry) {
  std::vector<Device> devices;
  ask("list", {.provider = entry}, [&](const Json& answer) { devices.push_back(unpack_device(answer)); });
  return devices;
}

std::vector<Detail> Probe::connect(const Device& device) {
  std::vector<Detail> details;
  ask("connect", device, [&](const Json& answer) { details = unpack_details(answer); });
  return details;
}

void Probe::examine(const Device& device, const FindingHandler& report) { ask_for_findings("examine", device, report); }

void Probe::transfer(const Device& device, const FindingHandler& report) {
  ask_for_findings("transfer", device, report);
}

void Probe::check_assumptions(const Device& device, const FindingHandler& report) {
  ask_for_findings("assumptions", device, report);
}

void Probe::exercise(const Device& rail, const FindingHandler& report) { ask_for_findings("exercise", rail, report); }

// Under `auto` a context loads no plugin until it needs one.
void Probe::examine_host(const FindingHandler& report) { ask_for_findings("host", {.provider = "auto"}, report); }

std::vector<Gpu> Probe::list_gpus() {
  std::vector<Gpu> gpus;
  ask("gpus", {.provider = "auto"}, [&](const Json& answer) { gpus.push_back(unpack_gpu(answer)); });
  return gpus;
}

std::optional<Finding> Probe::try_gpu(const Gpu& gpu, const Device& card) {
  std::optional<Finding> failed;
  ask("gpu", card, [&](const Json& answer) { failed = unpack_finding(answer); }, gpu);
  return failed;
}

}  // namespace heddle::app::checkup
