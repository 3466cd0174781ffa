// How a program tells callgrind what to count. See count-instructions.sh.
#pragma once

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>

/// Callgrind starts afresh at the first of these, and writes its count at the second.
extern "C" [[gnu::noinline]] inline void row_begins() { asm volatile("# begins"); }
extern "C" [[gnu::noinline]] inline void row_ends() { asm volatile("# ends"); }

namespace heddle::bench {

inline const char* running_row = "the start";

/// It exits, since no exception could leave a library's callback.
[[noreturn, gnu::cold]] inline void fail(const char* problem) {
  std::fprintf(stderr, "FAILED: %s: %s\n", running_row, problem);
  std::_Exit(EXIT_FAILURE);
}

inline void require(bool holds, const char* problem) {
  if (!holds) fail(problem);
}

/// Callgrind counts from the first instruction of this to its return, but not within a second one.
template <class Work, class... Arguments>
[[gnu::noinline, gnu::flatten]] auto toggled(Work work, Arguments&... arguments) {
  return work(arguments...);
}

/// Writes a profile of `work`, and prints its name and the number of operations in it.
template <class Work>
void profile(std::string_view name, std::size_t operations, Work work) {
  row_begins();
  work();
  row_ends();
  std::printf("%.*s %zu\n", static_cast<int>(name.size()), name.data(), operations);
}

[[gnu::noinline]] inline void nap(int naps) {
  require(naps < 300'000, "what was posted did not arrive");
  std::this_thread::sleep_for(std::chrono::microseconds(50));
}

/// Where a row has waited well, the first poll is the last.
template <class Condition, class Poll>
[[gnu::always_inline]] inline void poll_until(Condition done, Poll poll) {
  poll();
  for (int naps = 0; !done(); poll()) nap(++naps);
}

}  // namespace heddle::bench
