#pragma once

#include <cstdio>
#include <span>
#include <string>

namespace heddle::baseline {

/// In the order of memory, with a space before each byte.
template <class Range>
std::string hex(const Range& values) {
  std::string text;
  for (const std::byte byte : std::as_bytes(std::span(values))) {
    text += ' ';
    for (const int shift : {4, 0}) text += "0123456789abcdef"[static_cast<int>(byte) >> shift & 15];
  }
  return text;
}

template <class T>
std::string hex_of(const T& value) {
  return hex(std::span(&value, 1));
}

inline void show(const std::string& name, const std::string& bytes) {
  std::printf("%s:%s\n", name.c_str(), bytes.c_str());
}

}  // namespace heddle::baseline
