// The chaos test. This process starts the others and kills some, and has no connection of its own.
//
// HEDDLE_TEST_KILLS is how many. HEDDLE_TEST_SEED fixes what each process sets out to do, but not how they interleave.
#include <doctest/doctest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <span>
#include <utility>

#include "faults/chaos/board.hpp"
#include "faults/chaos/roles.hpp"
#include "faults/dice.hpp"
#include "heddle/context.hpp"

namespace heddle::test::chaos {
namespace {

using Time = std::chrono::steady_clock::time_point;

constexpr std::size_t client_count = 8;
// These are never killed, so none of their operations may fail.
constexpr std::size_t survivor_count = 2;
constexpr std::chrono::seconds patience(60);

Time time_now() { return std::chrono::steady_clock::now(); }

std::uint64_t number_in(const char* variable, std::uint64_t otherwise) {
  const char* const text = std::getenv(variable);
  if (!text || !*text) return otherwise;
  char* end = nullptr;
  const std::uint64_t number = std::strtoull(text, &end, 10);
  REQUIRE_MESSAGE(*end == '\0', std::string(variable), " must be a whole number");
  return number;
}

pid_t spawn(const std::function<void()>& body) {
  std::fflush(stdout);
  const pid_t child = ::fork();
  REQUIRE(child >= 0);
  if (child != 0) return child;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    body();
  } catch (const std::exception& error) {
    fail_run(std::string("exception: ") + error.what());
  }
  std::exit(0);  // not _exit, so that leak checkers get their turn
}

/// Clears `child` once it has ended, which must be by success.
void reap(pid_t& child) {
  int status = 0;
  if (child == 0 || ::waitpid(child, &status, WNOHANG) != child) return;
  if (WIFSIGNALED(status)) std::fprintf(stderr, "ERROR: process %d got signal %d\n", child, WTERMSIG(status));
  if (status != 0) board().has_failed = true;
  child = 0;
}

class Supervisor {
 public:
  explicit Supervisor(unsigned rounds) : server_(spawn([rounds] { run_server(rounds); })) {
    wait_until("the server to listen", [] { return board().port != 0; });
  }

  void run_round(std::uint64_t kills) {
    board().is_draining = false;
    for (; kills > 0; --kills) wait_until("a client to be ripe", [&] { return replace_and_kill(); });
    board().is_draining = true;
    wait_until("the clients to close",
               [&] { return std::ranges::count(clients_, 0, &Client::process) == client_count; });
    const unsigned wanted = ++board().audits_wanted;
    wait_until("the server's audit", [&] { return board().audits_done == wanted; });
  }

  void finish() {
    wait_until("the server to end", [&] { return server_ == 0; });
  }

 private:
  /// It is killed some time after a milestone, so that a slow host does not kill them all before they connect.
  struct Client {
    pid_t process = 0;
    std::uint32_t serial = 0;
    /// The milestone. With 0, it is dialling.
    std::uint64_t endings = 0;
    std::chrono::microseconds grace{};
    Time doom = Time::max();
  };

  void wait_until(const std::string& goal, const std::function<bool()>& is_reached) {
    for (const Time deadline = time_now() + patience; !board().has_failed; ::usleep(300)) {
      if (is_reached()) return;
      if (time_now() > deadline) board().has_failed = true;
      reap(server_);
      for (Client& client : clients_) reap(client.process);
    }
    ::usleep(500'000);  // for the others to say what they are waiting for
    FAIL("with HEDDLE_TEST_SEED=", board().seed, ", the run failed while waiting for ", goal);
  }

  void start(Client& client, bool is_survivor) {
    const std::uint32_t serial = ++last_serial_;
    Dice fate(board().seed, serial);
    board().lives.at(serial).is_reckless = !is_survivor && fate.one_in(4);
    const std::uint64_t endings = fate.one_in(6) ? 0 : fate.below(600);
    client = {spawn([&] { run_client(serial); }), serial, endings, std::chrono::microseconds(fate.below(10'000))};
  }

  /// Returns whether it killed one.
  bool replace_and_kill() {
    for (std::size_t i = 0; i < client_count; ++i) {
      if (clients_.at(i).process == 0) start(clients_.at(i), i < survivor_count);
    }
    for (Client& client : std::span(clients_).subspan(survivor_count)) {
      Life& life = board().lives.at(client.serial);
      if (life.is_dialling && life.endings >= client.endings) {
        client.doom = std::min(client.doom, time_now() + client.grace);
      }
      if (time_now() < client.doom) continue;
      life.is_killed = true;
      int status = 0;
      ::kill(client.process, SIGKILL);
      ::waitpid(std::exchange(client.process, 0), &status, 0);
      if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) return true;
      if (status != 0) board().has_failed = true;
    }
    return false;
  }

  pid_t server_;
  std::array<Client, client_count> clients_;
  std::uint32_t last_serial_ = 0;
};

}  // namespace

TEST_CASE("chaos: while clients are killed, each operation ends once with the right bytes, and nothing is left") {
  board().seed = number_in("HEDDLE_TEST_SEED", 1);
  const std::uint64_t kills = number_in("HEDDLE_TEST_KILLS", 24);
  // Loading a provider is slow, so it is done once, here.
  const Context loaded;
  (void)loaded.devices();

  const auto rounds = static_cast<unsigned>(std::max<std::uint64_t>(2, kills / 100));
  Supervisor supervisor(rounds);
  for (unsigned round = 0; round < rounds; ++round) supervisor.run_round((kills + round) / rounds);
  supervisor.finish();

  std::printf("%" PRIu64 " kills, with seed %" PRIu64 ":\n", kills, board().seed);
  for (std::size_t i = 0; i < deed_names.size(); ++i) {
    const std::string name(deed_names.at(i));
    const std::uint64_t count = board().deeds.at(i);
    std::printf("%10" PRIu64 " %s\n", count, name.c_str());
    CHECK_MESSAGE(count > 0, "this never happened: ", name);
  }
}

}  // namespace heddle::test::chaos
