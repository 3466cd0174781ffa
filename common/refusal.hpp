// How a plugin's call says why it has failed.
#pragma once

#include <cstdio>

#include "heddle/provider.h"

namespace heddle {

/// A reason that is too long is cut short.
inline heddle_result refuse(heddle_error* error, heddle_cause cause, const char* why) noexcept {
  error->cause = cause;
  std::snprintf(error->message, sizeof error->message, "%s", why);
  return HEDDLE_FAILED;
}

}  // namespace heddle
