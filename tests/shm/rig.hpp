#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "conformance/side.hpp"

namespace heddle::test {

struct Mapped {
  MutableBytes bytes;
  std::string rights;  ///< Such as "rw-s".
};

/// This process's mappings of the nameless files with that label.
std::vector<Mapped> mappings_of(std::string_view label);

std::size_t resident_bytes(MutableBytes pages);

/// Runs `action` when the page is first touched, as if the process had been stopped at that instruction.
void on_touching(std::byte* page, std::function<void()> action);

}  // namespace heddle::test
