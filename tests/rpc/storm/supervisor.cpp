// A seeded storm of calls from 0 B to 16 MiB, a tenth of them given up at random moments.
//
// Usage: storm CALLS VICTIMS [SEED]
//
// First two clients make CALLS between them. Then VICTIMS more are stopped and killed in mid-call, one after another,
// beside a witness. No other connection may drop, no other call may fail, no call may run twice, no buffer may be
// touched after its call has ended, and in the end the server must hold nothing.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <set>
#include <thread>

#include "faults/dice.hpp"
#include "rpc/storm/board.hpp"

namespace heddle::test::storm {
namespace {

constexpr std::uint64_t calls_beside_a_victim = 40;
constexpr std::uint64_t calls_of_a_victim = 100'000;

template <class T>
std::span<T> share(std::size_t count) {
  void* const memory = ::mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED, "mmap has failed");
  return {::new (memory) T[count], count};
}

class Supervisor {
 public:
  Supervisor(std::uint64_t calls, std::uint64_t victims, std::uint64_t seed)
      : calls_(calls), victims_(victims), dice_(seed, UINT64_MAX) {
    board_.seed = seed;
    board_.entries = share<Board::Entry>(calls + victims * (calls_of_a_victim + calls_beside_a_victim) + 1);
  }

  void run() {
    start([&] { run_server(board_); });
    ask_for(Board::Stage::listening);
    for (const std::uint64_t count : {calls_ / 2, calls_ - calls_ / 2}) start_client({.count = count});
    wait_until([&] { return children_.size() == 1; });
    ask_for(Board::Stage::audited_after_calm);
    std::cout << board_.ended << " calls, " << board_.over_a_mebibyte << " of them over 1 MiB; " << board_.given_up
              << " were to be given up, and " << board_.cut_short << " ended so, which cut "
              << board_.transfers_cut_short << " transfers short\n"
              << std::flush;
    require(calls_ < 400 || board_.cut_short != 0, "no call was given up in time");

    start_client({.count = victims_ * calls_beside_a_victim, .is_witness = true});
    for (std::uint64_t i = 0; i < victims_; ++i) crash_a_client(i % 3);
    wait_until([&] { return children_.size() == 1; });
    ask_for(Board::Stage::audited_after_crashes);
    wait_until([&] { return children_.empty(); });
    check_verdicts();
    std::cout << victims_ << " clients were killed, and nothing has leaked\n" << std::flush;
  }

 private:
  template <class Body>
  pid_t start(Body body) {
    const pid_t child = ::fork();
    require(child >= 0, "fork has failed");
    if (child != 0) return *children_.insert(child).first;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    // Under Yama, this is what lets siblings read each other's memory.
    ::prctl(PR_SET_PTRACER, ::getppid());
    try {
      body();
    } catch (const std::exception& error) {
      fail(error.what());
    }
    std::exit(0);  // Not _exit, so that a leak checker gets its turn.
  }

  pid_t start_client(Shift shift) {
    shift.first = std::exchange(next_number_, next_number_ + shift.count);
    return start([&] { run_client(board_, shift); });
  }

  /// Fails if a child does, or if no call ends for a long time.
  template <class Done>
  void wait_until(Done done) {
    auto last_news = Clock::now();
    for (std::uint64_t ended = 0; !done(); std::this_thread::sleep_for(1ms)) {
      int status = 0;
      if (const pid_t child = ::waitpid(-1, &status, WNOHANG); child > 0) {
        if (status != 0) fail("a process has ended with wait status " + std::to_string(status));
        children_.erase(child);
      }
      if (std::exchange(ended, board_.ended) != board_.ended) last_news = Clock::now();
      require(Clock::now() < last_news + 150s, "the storm has stalled");
    }
  }

  void ask_for(Board::Stage stage) {
    board_.asked = stage;
    wait_until([&] { return board_.reached == stage; });
  }

  /// It is killed as it runs, or while it is stopped, or after it has been stopped and continued.
  void crash_a_client(unsigned signals_before) {
    const pid_t victim = start_client({.count = calls_of_a_victim, .is_victim = true});
    const auto let_it_call = [&] {
      const std::uint64_t enough = board_.victims_calls + 1 + dice_.below(20);
      wait_until([&] { return board_.victims_calls >= enough; });
    };
    let_it_call();
    board_.witness_allowance += calls_beside_a_victim;
    if (signals_before >= 1) {
      ::kill(victim, SIGSTOP);
      wait_until([&] { return board_.witness_calls == board_.witness_allowance; });
      std::this_thread::sleep_for(std::chrono::milliseconds(dice_.below(longest_stop_.count())));
    }
    if (signals_before == 2) {
      ::kill(victim, SIGCONT);
      let_it_call();
    }
    int status = 0;
    ::kill(victim, SIGKILL);
    ::waitpid(victim, &status, 0);
    require(status == 0 || WIFSIGNALED(status), "a victim has failed");
    children_.erase(victim);
  }

  void check_verdicts() const {
    using Verdict = Board::Entry::Verdict;
    for (const Board::Entry& entry : board_.entries) {
      require(entry.verdict != Verdict::has_run || entry.runs == 1, "a call has succeeded without running");
      require(entry.verdict != Verdict::has_not_run || entry.runs == 0, "a call has run, though its status denies it");
    }
  }

  Board& board_ = share<Board>(1).front();
  std::uint64_t calls_;
  std::uint64_t victims_;
  Dice dice_;
  /// If the grace is set, it is meant to be outlasted.
  std::chrono::milliseconds longest_stop_ = std::getenv("HEDDLE_PEER_GRACE") ? 3000ms : 100ms;
  std::uint64_t next_number_ = 0;
  std::set<pid_t> children_;
};

}  // namespace
}  // namespace heddle::test::storm

int main(int argc, char** argv) {
  if (argc != 3 && argc != 4) {
    std::cerr << "Usage: storm CALLS VICTIMS [SEED]\n";
    return 2;
  }
  const auto number = [&](int index) { return std::strtoull(argv[index], nullptr, 10); };
  const std::uint64_t seed = argc == 4 ? number(3) : 1;
  std::cout << "seed " << seed << '\n' << std::flush;
  heddle::test::storm::Supervisor(number(1), number(2), seed).run();
}
