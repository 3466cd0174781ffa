// Lets doctest compare and print Heddle's types.
#pragma once

#include <doctest/doctest.h>

#include <string>
#include <string_view>

#include "heddle/status.hpp"

namespace heddle {

inline bool operator==(const Status& status, Code code) { return status.code() == code; }
// NOLINTBEGIN(readability-identifier-naming): doctest looks for this name
inline doctest::String toString(Code code) { return std::string(to_string(code)).c_str(); }
inline doctest::String toString(const Status& status) { return toString(status.code()) + ": " + status.message(); }
// NOLINTEND(readability-identifier-naming)

namespace test {

/// For `CHECK(text == Mentions{"words"})`.
struct Mentions {
  std::string part;

  friend bool operator==(const std::string& text, const Mentions& wanted) {
    return text.find(wanted.part) != std::string::npos;
  }
  friend bool operator==(const Status& status, const Mentions& wanted) {
    return std::string(status.message()) == wanted;
  }
  // NOLINTNEXTLINE(readability-identifier-naming)
  friend doctest::String toString(const Mentions& wanted) { return ("mentions \"" + wanted.part + "\"").c_str(); }
};

/// The status of the `Error` that `call` throws, or success.
template <class Call>
Status thrown_by(Call&& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.status();
  }
  return {};
}

}  // namespace test
}  // namespace heddle
