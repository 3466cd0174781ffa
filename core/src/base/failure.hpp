// Building the statuses and errors that name a cause.
#pragma once

#include <fmt/core.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "heddle/provider.h"
#include "heddle/status.hpp"

namespace heddle::detail {

Status format_failure(Code code, fmt::string_view format, fmt::format_args arguments) noexcept;

template <class... Args>
[[gnu::cold]] Status failure(Code code, fmt::format_string<const Args&...> format, const Args&... args) noexcept {
  return format_failure(code, format, fmt::make_format_args(args...));
}

template <class... Args>
[[noreturn]] void raise(Code code, fmt::format_string<const Args&...> format, const Args&... args) {
  throw Error(format_failure(code, format, fmt::make_format_args(args...)));
}

/// "WHAT: the errno in words", with a remedy where there is a usual one.
Status system_failure(int error, std::string_view what) noexcept;

/// "WHAT: the provider's message".
Status provider_failure(const heddle_error& error, std::string_view what) noexcept;

/// Adds that descriptors have run out, if they have. A provider's libraries may hide that behind any error.
Status with_descriptor_shortage(const Status& cause) noexcept;

/// The status of the exception that is being handled.
Status current_failure() noexcept;

/// Throws that status as an `Error`. A public call ends with this, so that it throws nothing else if memory runs out.
[[noreturn]] inline void raise_as_error() { throw Error(current_failure()); }

/// Makes text from a peer safe to print: all but plain ASCII is escaped, and it is cut at about 1,024 bytes.
std::string printable(std::string_view text);

/// In the largest unit that keeps them exact, such as "64 KiB" and "1500 ms".
std::string size_text(std::uint64_t bytes);
std::string time_text(std::chrono::nanoseconds time);

}  // namespace heddle::detail
