// What the driver and its agents tell each other, a line at a time on the agent's standard input.
//
// An agent writes its address, reads its peer's, connects, and writes a description of itself. Then it answers each
// `Trial` with a `Timing`. One that fails writes "error: " and the reason, and ends.
#pragma once

#include <cstddef>
#include <cstdint>
#include <istream>
#include <ostream>

namespace heddle::versus {

inline constexpr std::size_t largest_size = std::size_t{64} << 20;
inline constexpr std::size_t largest_window = 1024;

enum class Pattern : char {
  pingpong = 'p',  ///< One message at a time, each way in turn.
  stream = 's',    ///< One way, with a window of operations under way on each side.
  request = 'r',   ///< Active messages with a header and a payload, a window of them awaiting their replies.
};

struct Trial {
  Pattern pattern = Pattern::pingpong;
  std::size_t size = 0;
  std::size_t window = 0;
  std::uint64_t count = 0;  ///< Round trips, messages or requests.
  std::uint64_t seed = 0;   ///< Of the bytes sent.
};

struct Timing {
  double seconds = 0;      ///< For one message: in a ping-pong, half a round trip. For a request, with its reply.
  double line_before = 0;  ///< Seconds for a cache line to cross between the two CPUs.
  double line_after = 0;
};

inline std::ostream& operator<<(std::ostream& out, const Trial& trial) {
  return out << static_cast<char>(trial.pattern) << ' ' << trial.size << ' ' << trial.window << ' ' << trial.count
             << ' ' << trial.seed;
}

inline std::istream& operator>>(std::istream& in, Trial& trial) {
  char pattern = 0;
  in >> pattern >> trial.size >> trial.window >> trial.count >> trial.seed;
  trial.pattern = static_cast<Pattern>(pattern);
  return in;
}

inline std::ostream& operator<<(std::ostream& out, const Timing& timing) {
  return out << timing.seconds << ' ' << timing.line_before << ' ' << timing.line_after;
}

inline std::istream& operator>>(std::istream& in, Timing& timing) {
  return in >> timing.seconds >> timing.line_before >> timing.line_after;
}

}  // namespace heddle::versus
