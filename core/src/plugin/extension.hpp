// A plugin's optional tables, and the structs that it passes back.
#pragma once

#include <algorithm>
#include <cstring>

#include "heddle/provider.h"

namespace heddle::detail {

/// Copies a struct that starts with its size, with zero for the fields that it is too old to have. All zero for null.
template <class Sized>
Sized widened(const Sized* given) noexcept {
  Sized copy{};
  if (given) std::memcpy(&copy, given, std::min(given->size, sizeof copy));
  return copy;
}

inline const char* or_empty(const char* text) noexcept { return text ? text : ""; }

/// Its calls are null if the provider lacks it.
template <class Table>
Table extension_of(const heddle_provider& provider, const char* name) noexcept {
  return widened(static_cast<const Table*>(provider.extension ? provider.extension(name) : nullptr));
}

}  // namespace heddle::detail
