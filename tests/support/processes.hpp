#pragma once

#include <cstddef>
#include <functional>
#include <string>

namespace heddle::test {

/// Gets its end of a stream socket to the other process.
using ProcessBody = std::function<void(int line)>;

/// Runs each body in a process of its own, where doctest's checks work as usual. Returns "" if both passed, and
/// otherwise what became of them. Both are killed if one fails, or after two minutes, or an hour at full size.
std::string run_processes(const ProcessBody& first, const ProcessBody& second);

/// How big a field case is: as it was reported if HEDDLE_TEST_FULL_SIZE is set, and otherwise quick enough for any rig.
std::size_t sized(std::size_t full, std::size_t quick);

std::size_t open_descriptors();

/// Ends this process as a crash would, with no clean-up. That is no failure, unless a check has already failed.
[[noreturn]] void die();

}  // namespace heddle::test
