#pragma once

#include <random>

namespace heddle::detail {

/// A number that peers cannot guess, and never 0. Slow: for set-up only.
template <class T>
T random_token() {
  std::random_device source;
  return std::uniform_int_distribution<T>(1)(source);
}

}  // namespace heddle::detail
