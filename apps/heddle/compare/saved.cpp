#include "compare/saved.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "common/text.hpp"
#include "measure/json.hpp"
#include "process/line_stream.hpp"

namespace heddle::app {

namespace {

constexpr std::size_t max_saved_size = std::size_t{16} << 20;

/// These throw a cause, which `read_saved` puts in its place.
std::string saved_text(const std::string& file) {
  const Descriptor opened(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  if (opened.get() < 0) throw std::runtime_error(std::strerror(errno));
  std::string text;
  std::array<char, 4096> block{};
  while (const ssize_t count = read(opened.get(), block.data(), block.size())) {
    if (count < 0) throw std::runtime_error(std::strerror(errno));
    text.append(block.data(), count);
    if (text.size() > max_saved_size) throw std::runtime_error("it has more than " + size_text(max_saved_size));
  }
  if (text.empty()) throw std::runtime_error("it is empty");
  return text;
}

/// Of a run or a plan. What a file lacks is from before there was a choice.
std::string options_text_in(const Json& run, bool verified) {
  std::string text = fmt::format("{} {}", run.at("test").get<std::string>(), run.at("op").get<std::string>());
  if (run.at("op") == "atomic") text += " " + run.at("atomic").get<std::string>();
  if (run.at("test") == "bw") {
    text += fmt::format(", depth {}, buffers {}", run.at("depth").dump(), run.value("buffers", "reuse"));
  }
  for (const Role role : both_roles) {
    if (run.contains("gpus") && run.at("gpus").contains(name_of(role)))
      text += fmt::format(", {} on a GPU", name_of(role));
  }
  if (run.contains("working_set")) text += ", working set " + run.at("working_set").dump();
  for (const char* count : {"threads", "connections"}) {
    if (run.value(count, Json(1)) != 1) text += fmt::format(", {} {}", run.at(count).dump(), count);
  }
  if (run.value("bidirectional", false)) text += ", both ways";
  if (run.value("events", false)) text += ", with events";
  return verified ? text + ", verified" : text;
}

void add_saved_run(const Json& run, std::vector<SavedRun>& runs) {
  const std::string test = run.at("test");
  if (test != "pingpong" && test != "bw") return;
  SavedRun saved{.contender = {run.at("provider")},
                 .metric = test == "bw" ? Metric::bandwidth : Metric::latency,
                 .emulated = run.at("emulated"),
                 .encrypted = run.value("encrypted", false),
                 .device = run.at("device"),
                 .rails = run.value("details", Json::object()).value("rails", "1"),
                 .hosts = run.at("hosts").at(0).get<std::string>() + " to " + run.at("hosts").at(1).get<std::string>()};
  if (saved.contender.provider == "verbs") saved.contender.path = run.at("path");
  for (const bool verified : {false, true}) {
    saved.figures.clear();
    for (const Json& result : run.at("results")) {
      const Json& figure = test == "bw" ? result.at("messages_per_second") : result.at("latency_ns").at("p50");
      if (!figure.is_number() || figure <= 0 || !result.at("bytes").is_number_unsigned()) {
        throw std::runtime_error(fmt::format("{} on {:.64} has an impossible result", test, saved.contender.label()));
      }
      if (result.at("verified").get<bool>() == verified) saved.figures.push_back({result.at("bytes"), figure});
    }
    if (saved.figures.empty()) continue;
    saved.options_text = options_text_in(run, verified);
    runs.push_back(saved);
  }
}

std::vector<SavedRun> saved_runs(const Json& saved) {
  if (!saved.contains("schema")) throw std::runtime_error("it is not what `heddle compare --json` prints");
  if (saved.at("schema") != 1) {
    throw std::runtime_error(fmt::format("it has schema {:.32}, and this release reads 1", saved.at("schema").dump()));
  }
  std::vector<SavedRun> runs;
  if (saved.contains("results")) add_saved_run(saved, runs);
  if (saved.contains("runs")) {
    for (const Json& run : saved.at("runs")) add_saved_run(run, runs);
  }
  if (runs.empty()) throw std::runtime_error("it has no results");
  return runs;
}

}  // namespace

std::vector<SavedRun> read_saved(const std::string& file) {
  std::string cause;
  try {
    return saved_runs(parse_json(saved_text(file)));
  } catch (const Json::exception& error) {
    const std::string_view words = error.what();
    cause = fmt::format("it is not what `heddle compare --json` prints ({:.200})", words.substr(words.find("] ") + 2));
  } catch (const std::exception& error) {
    cause = error.what();
  }
  throw_usage(fmt::format("cannot use the baseline {}: {}", file, cause));
}

std::string planned_options_text(const Plan& plan) {
  Json run = plan;
  for (const Role role : both_roles) {
    if (plan.uses_gpu(role)) run["gpus"][name_of(role)] = Json::object();
  }
  return options_text_in(run, plan.verify);
}

}  // namespace heddle::app
