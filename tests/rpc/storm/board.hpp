// What the storm's processes share.
#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "heddle/heddle.hpp"

namespace heddle::test::storm {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// In memory that all the processes map.
struct Board {
  /// The supervisor asks for each of these in turn, and the server confirms it.
  enum class Stage : std::uint8_t { none, listening, audited_after_calm, audited_after_crashes };

  /// What is known of one call.
  struct Entry {
    enum class Verdict : std::uint8_t { unknown, has_run, has_not_run };
    std::atomic<std::uint8_t> runs;
    std::atomic<Verdict> verdict;
  };

  std::uint64_t seed = 0;
  std::span<Entry> entries;
  std::atomic<Stage> asked = Stage::listening;
  std::atomic<Stage> reached = Stage::none;
  std::atomic<std::uint16_t> port = 0;
  std::atomic<std::uint64_t> victims_calls = 0;      ///< That have ended.
  std::atomic<std::uint64_t> witness_calls = 0;      ///< Likewise.
  std::atomic<std::uint64_t> witness_allowance = 0;  ///< How many it may have posted by now.

  // For the summary.
  std::atomic<std::uint64_t> ended = 0, given_up = 0, cut_short = 0, over_a_mebibyte = 0, transfers_cut_short = 0;
};

/// How a request starts, unless it is too short. The rest is the pattern for `number`.
struct Order {
  std::uint64_t number;  ///< Its entry on the board.
  std::uint64_t reply_size;
  std::chrono::microseconds delay;  ///< Between the handler's steps.

  // The patterns of its other parts.
  [[nodiscard]] std::uint64_t read_seed() const { return number + (1ULL << 40); }
  [[nodiscard]] std::uint64_t write_seed() const { return number + (2ULL << 40); }
  [[nodiscard]] std::uint64_t reply_seed() const { return number + (3ULL << 40); }
};

/// Ends this process, and so the test.
[[noreturn]] void fail(const std::string& problem);
inline void require(bool holds, const char* problem) {
  if (!holds) fail(problem);
}

/// With the one more setting that this variable may hold, as in the conformance suite.
Settings settings_from(const char* variable);

using Block = std::vector<std::byte>;

/// Poisons buffers whose operations have ended, and checks long afterwards that nothing has written to them. A late
/// read shows as poison in what the other side gets.
class Quarantine {
 public:
  Quarantine() = default;
  Quarantine(const Quarantine&) = delete;
  Quarantine& operator=(const Quarantine&) = delete;
  ~Quarantine() { release_all(); }

  void add(Block block, std::uint64_t number);
  void release_all();

 private:
  void release_oldest();

  std::deque<std::pair<Block, std::uint64_t>> blocks_;
  std::size_t bytes_ = 0;
};

void run_server(Board& board);

struct Shift {
  std::uint64_t first = 0;  ///< The number of its first call.
  std::uint64_t count = 0;
  bool is_victim = false;   ///< It will be killed, and may be stopped for longer than the grace before that.
  bool is_witness = false;  ///< It posts as the board allows.
};
void run_client(Board& board, const Shift& shift);

}  // namespace heddle::test::storm
