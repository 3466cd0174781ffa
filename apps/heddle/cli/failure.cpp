#include "cli/failure.hpp"

#include <cstdio>

#include "cli/command.hpp"
#include "common/json.hpp"
#include "common/text.hpp"

namespace heddle::app {

int report_failure(const Status& failure, bool json) {
  note(failure.message());
  if (failure.code() == Code::invalid_setting || failure.code() == Code::invalid_argument) return exit_bad_usage;
  // Not `emit`: the failure may be that standard output is broken.
  if (json) std::fputs(error_document(failure.message()).c_str(), stdout);
  std::fflush(stdout);
  return exit_failed_run;
}

int guarded(bool json, const std::function<int()>& body) {
  try {
    return body();
  } catch (const Error& error) {
    return report_failure(error.status(), json);
  } catch (const std::exception& error) {
    return report_failure({Code::system_error, error.what()}, json);
  }
}

}  // namespace heddle::app
