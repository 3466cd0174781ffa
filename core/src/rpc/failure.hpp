#pragma once

#include <fmt/core.h>

#include "heddle/status.hpp"

namespace heddle::rpc::detail {

/// Keeps the code alone if there is no memory for the message.
template <class... Args>
[[gnu::cold]] Status failure(Code code, fmt::format_string<const Args&...> format, const Args&... args) noexcept try {
  return {code, fmt::vformat(format, fmt::make_format_args(args...))};
} catch (...) {
  return Status(code);
}

/// The status of the exception that is being handled.
[[gnu::cold]] inline Status current_failure() noexcept try { throw; } catch (const Error& error) {
  return error.status();
} catch (const std::bad_alloc&) {
  return {Code::out_of_resources, "memory has run out"};
} catch (const std::exception& error) {
  return {Code::handler_failed, error.what()};
} catch (...) {
  return {Code::handler_failed, "an exception that is not a std::exception"};
}

}  // namespace heddle::rpc::detail
