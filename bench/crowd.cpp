// What idle peers cost a server: its memory for each, and the time of one busy peer's round trips.
// Two servers are compared, one with the busy peer alone. The idle peers live in a child process. At the
// end they fill their budgets.
//
// Usage: crowd time|count PROVIDER PEERS
// `count` makes one round on each server, and one after that, for callgrind.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <vector>

#include "footprint.hpp"
#include "pair.hpp"

namespace {

using heddle::bench::Footprint;
using heddle::bench::require;
using heddle::bench::Side;
using namespace std::chrono_literals;

constexpr std::ptrdiff_t most_bytes = 4096;  // bytes a peer
constexpr std::size_t rounds = 21;
constexpr std::uint64_t trips = 500;   // in a round; crowd-cost.sh knows it too
constexpr std::size_t filling = 1100;  // two such messages fill a budget

std::string provider;
std::ptrdiff_t idle_peers = 0;

heddle::Context tcp_context() {
  return heddle::Context(
      heddle::Settings().set("provider", provider).set("log.level", "error").set("protocol.unexpected_budget", "4KiB"));
}

/// A server and its busy client. One thread drives both, so that no time depends on the scheduler.
struct Shop {
  Shop() {
    auto dial = client.worker.connect(listener.address());
    while (dial.wait_for(1ms).code() == heddle::Code::pending) server.worker.progress();
    client.peer = dial.get();
    server.peer = listener.accept().get();
  }

  Side server{tcp_context()};
  Side client{tcp_context()};
  heddle::Listener listener = server.worker.listen("127.0.0.1:0");
};

std::uint64_t carry(Side& from, Side& to, std::uint64_t value) {
  std::uint64_t arrived = 0;
  auto receive = to.peer.recv(1, std::as_writable_bytes(std::span(&arrived, 1)));
  from.peer.send(1, std::as_bytes(std::span(&value, 1))).get();
  receive.get();
  return arrived;
}

/// Connects, says one thing on each connection, and then does nothing but fill its budgets when it is told to.
[[noreturn]] void be_idle_peers(int line) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::uint16_t port = 0;
  require(::read(line, &port, sizeof port) == sizeof port, "the server did not start");
  Side side{tcp_context()};
  std::vector<heddle::Endpoint> peers(idle_peers);
  std::array<std::byte, 64> word{};
  for (heddle::Endpoint& peer : peers) {
    peer = side.worker.connect("127.0.0.1:" + std::to_string(port)).get();
    peer.send(2, word).get();
    peer.recv(2, word).get();
  }
  require(::read(line, &port, 1) == 1, "the server has gone");
  const std::array<std::byte, filling> unwanted{};
  for (heddle::Endpoint& peer : peers) {
    // The last of a budget is kept for active messages, so a second tagged one would be offered.
    peer.send(3, unwanted).get();
    peer.send_active(3, {}, unwanted).get();
    peer.flush().get();
  }
  for (;;) ::pause();
}

void admit(Shop& shop, std::vector<heddle::Endpoint>& peers) {
  std::array<std::byte, 64> word{};
  for (heddle::Endpoint& peer : peers) {
    auto accept = shop.listener.accept();
    require(accept.wait_for(60s).ok(), "an idle peer did not connect");
    peer = accept.get();
    peer.recv(2, word).get();
    peer.send(2, word).get();
  }
}

void report_memory(const Footprint& before, const Footprint& after) {
  const auto row = [](const char* name, std::ptrdiff_t bytes) {
    std::printf("%-34s %8td\n", name, bytes / idle_peers);
  };
  const std::ptrdiff_t core = after.core.heap - before.core.heap + after.core.mapped - before.core.mapped;
  std::printf("Bytes for each of %td peers\n", idle_peers);
  row("the core", core);
  const std::ptrdiff_t own = after.provider.heap - before.provider.heap;
  row("the provider", own);
  row("the provider's receive buffers", after.provider.mapped - before.provider.mapped);
  row("other libraries", after.c_heap - before.c_heap);
  row("resident, of all these", after.resident - before.resident);
  // Next to nothing would mean that the core was not found on the stack.
  require(core / idle_peers > 256 && core / idle_peers < most_bytes, "the core's memory a peer is out of range");
  require(provider != "tcp" || (core + own) / idle_peers < most_bytes, "a peer takes 4 KiB or more");
}

}  // namespace

extern "C" [[gnu::noinline]] void measured_round(Shop& shop) {
  for (std::uint64_t trip = 0; trip < trips; ++trip) {
    require(carry(shop.server, shop.client, carry(shop.client, shop.server, trip)) == trip, "the wrong bytes arrived");
  }
}

namespace {

void poll_in_vain(Shop& shop) {
  for (std::uint64_t turn = 0; turn < trips; ++turn) shop.server.worker.progress();
}

void compare_times(const char* name, void (*round)(Shop&), Shop& alone, Shop& crowded) {
  const auto microseconds = [&](Shop& shop) {
    const auto start = std::chrono::steady_clock::now();
    round(shop);
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / trips;
  };
  std::array<double, rounds> without{};
  std::array<double, rounds> with{};
  std::array<double, rounds> ratios{};
  for (std::size_t i = 0; i < rounds; ++i) {
    without[i] = microseconds(alone);
    with[i] = microseconds(crowded);
    ratios[i] = with[i] / without[i];
  }
  for (auto* series : {&without, &with, &ratios}) std::ranges::sort(*series);
  std::printf("%-24s %9.2f %12.2f   %.2f (%.2f to %.2f)\n", name, without[rounds / 2], with[rounds / 2],
              ratios[rounds / 2], ratios.front(), ratios.back());
}

void let_budgets_fill(int line, Shop& shop) {
  require(::write(line, "", 1) == 1, "the idle peers have gone");
  while (shop.server.worker.counters().unexpected_bytes < idle_peers * 2 * (filling + 128)) {
    require(shop.server.worker.wait_for(60s).ok(), "the idle peers did not fill their budgets");
  }
  poll_in_vain(shop);
}

void measure_crowd(int line, bool is_timed) {
  Shop alone;
  Shop crowded;
  std::vector<heddle::Endpoint> peers(idle_peers);
  for (Shop* shop : {&alone, &crowded}) carry(shop->server, shop->client, carry(shop->client, shop->server, 0));
  const std::uint16_t port = crowded.listener.port();
  require(::write(line, &port, sizeof port) == sizeof port, "the idle peers have gone");

  heddle::bench::charge_allocations(is_timed);
  const Footprint before = heddle::bench::footprint();
  admit(crowded, peers);
  for (Shop* shop : {&alone, &crowded}) poll_in_vain(*shop);
  const Footprint after = heddle::bench::footprint();
  heddle::bench::charge_allocations(false);

  if (is_timed) {
    report_memory(before, after);
    std::printf("\n%-24s %9s %12s   %s\n", "", "alone, us", "crowded, us", "ratio (least to most)");
    compare_times("round trip", measured_round, alone, crowded);
    compare_times("progress, with no work", poll_in_vain, alone, crowded);
    let_budgets_fill(line, crowded);
    compare_times("round trip, full budgets", measured_round, alone, crowded);
  } else {
    for (Shop* shop : {&alone, &crowded}) measured_round(*shop);
    let_budgets_fill(line, crowded);
    measured_round(crowded);
  }
  for (heddle::Endpoint& peer : peers) require(!peer.closed().ready(), "an idle peer was lost");
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view mode = argc == 4 ? argv[1] : "";
  require(mode == "time" || mode == "count", "usage: crowd time|count PROVIDER PEERS");
  provider = argv[2];
  idle_peers = std::stol(argv[3]);
  std::array<int, 2> line{};
  require(::pipe(line.data()) == 0, "cannot make a pipe");
  const pid_t child = ::fork();
  require(child >= 0, "cannot fork");
  if (child == 0) be_idle_peers(line[0]);
  measure_crowd(line[1], mode == "time");
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
} catch (const std::exception& error) {
  std::fprintf(stderr, "crowd: %s\n", error.what());
  return 1;
}
