#include "cli/failure.hpp"

#include <unistd.h>

#include "cli/command.hpp"
#include "common/json.hpp"
#include "common/text.hpp"

namespace heddle::app {

int report_failure(const Status& failure, bool json) {
  note(failure.message());
  if (failure.code() == Code::invalid_setting || failure.code() == Code::invalid_argument) return exit_bad_usage;
  // Not `emit`: the failure may be that standard output is broken.
  if (json) write_whole(STDOUT_FILENO, error_document(failure.message()));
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
