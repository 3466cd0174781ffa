#include "doctor/finding_log.hpp"

#include <fmt/core.h>

#include "cli/command.hpp"
#include "common/text.hpp"
#include "heddle/context.hpp"
#include "info/system.hpp"
#include "probe/finding.hpp"

namespace heddle::app::checkup {

namespace {

constexpr std::array verdict_names{"ok", "note", "warning", "failed"};
constexpr std::array verdict_marks{"ok", "note", "WARNING", "FAILED"};

}  // namespace

void FindingLog::begin_section(const std::string& heading, const Device& subject) {
  heading_ = plain(heading) + (subject.emulated ? " (emulated)" : "");
  subject_ = subject;
}

void FindingLog::add(const Finding& finding) {
  const auto [verdict, step, cause, remedy] =
      with_own_remedy({finding.verdict, plain(finding.step), plain(finding.cause), plain(finding.remedy)});
  const auto rank = static_cast<std::size_t>(verdict);
  if (!json_) {
    if (!heading_.empty()) emit((findings_.empty() ? "" : "\n") + std::exchange(heading_, "") + "\n");
    emit(fmt::format("  {:<8} {:<18} {}\n", verdict_marks.at(rank), step, cause));
    if (!remedy.empty()) emit(fmt::format("{:30}-> {}\n", "", remedy));
  }
  ++counts_.at(rank);
  findings_.push_back({{"provider", plain(subject_.provider)},
                       {"device", plain(subject_.name)},
                       {"emulated", subject_.emulated},
                       {"step", step},
                       {"verdict", verdict_names.at(rank)},
                       {"cause", cause},
                       {"remedy", remedy}});
}

Json FindingLog::to_json() const {
  Json result{{"schema", schema},
              {"host", plain(host_name())},
              {"versions", {{"heddle", version()}, {"kernel", kernel_release()}}},
              {"ok", count(Verdict::failed) == 0},
              {"findings", findings_}};
  result.update(fields_);
  return result;
}

int FindingLog::finish(const Json& more) const {
  const std::size_t failed = count(Verdict::failed);
  if (json_) {
    Json result = to_json();
    result.update(more);
    emit(document(result));
  } else {
    const std::size_t warnings = count(Verdict::warning);
    emit(fmt::format("\n{} passed, {} warning{}, {} failed\n", count(Verdict::ok), warnings, warnings == 1 ? "" : "s",
                     failed));
  }
  return failed == 0 ? exit_success : exit_failed_run;
}

}  // namespace heddle::app::checkup
