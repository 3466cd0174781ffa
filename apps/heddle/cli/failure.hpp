#pragma once

#include <functional>

#include "heddle/status.hpp"

namespace heddle::app {

/// Reports a failure: on standard error and, for a failed run under --json, as the one document. Returns the exit
/// status.
int report_failure(const Status& failure, bool json);

/// Returns what `body` does, or reports what it throws.
int guarded(bool json, const std::function<int()>& body);

}  // namespace heddle::app
