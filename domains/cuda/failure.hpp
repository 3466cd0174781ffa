#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <utility>

#include "heddle/domain.h"

namespace heddle::cuda {

/// Becomes a `heddle_error` at the plugin's edge.
struct Failure : std::runtime_error {
  Failure(heddle_cause why, const std::string& message) : std::runtime_error(message), cause(why) {}

  heddle_cause cause;
};

template <class... Arguments>
[[noreturn]] void fail(heddle_cause cause, fmt::format_string<Arguments...> text, Arguments&&... arguments) {
  throw Failure(cause, fmt::format(text, std::forward<Arguments>(arguments)...));
}

}  // namespace heddle::cuda
