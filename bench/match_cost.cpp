// What matching an exact tag costs when little waits, and when much does. See docs/performance.md.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

#include "pair.hpp"

namespace {

using heddle::bench::require;

constexpr heddle::Tag wanted = 1;

/// One worker, with a crowded connection to itself and a quiet one.
struct Crowd {
  Crowd(std::size_t size, bool of_receives) {
    for (std::size_t i = 0; i < size; ++i) {
      // Half have the very tag that is looked for, but another source.
      const heddle::Tag tag = i % 2 ? wanted : wanted + 1 + i;
      if (of_receives) {
        receives.push_back(crowded_end.recv(tag, {}));
      } else {
        crowder.writable().get();
        crowder.send(tag, {}).detach();
      }
    }
    crowder.flush().get();
  }

  void match_on_arrival() {
    auto receive = quiet_end.recv(wanted, {});
    sender.send(wanted, {}).detach();
    require(receive.get().sender == quiet_end.id(), "the wrong message matched");
  }
  void match_waiting() { require(quiet_end.probe(wanted).get().sender == quiet_end.id(), "the wrong message matched"); }

  heddle::Context context{heddle::Settings().set("provider", "tcp").set("protocol.unexpected_budget", "16MiB")};
  heddle::Worker worker{context};
  heddle::Listener listener = worker.listen("127.0.0.1:0");
  heddle::Endpoint crowder = worker.connect(listener.address()).get();
  heddle::Endpoint crowded_end = listener.accept().get();
  heddle::Endpoint sender = worker.connect(listener.address()).get();
  heddle::Endpoint quiet_end = listener.accept().get();
  std::vector<heddle::Operation<heddle::Received>> receives;
};

double nanoseconds_each(Crowd& crowd, void (Crowd::*match)(), int count) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < count; ++i) (crowd.*match)();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / count;
}

void compare(bool of_receives) {
  Crowd few(10, of_receives);
  Crowd many(100'000, of_receives);
  for (Crowd* crowd : {&few, &many}) {
    if (!of_receives) crowd->sender.send(wanted, {}).detach();
  }
  std::vector<double> times[2];
  std::vector<double> ratios;
  for (int round = 0; round < 9; ++round) {
    for (Crowd* crowd : {&few, &many}) {
      times[crowd == &many].push_back(of_receives ? nanoseconds_each(*crowd, &Crowd::match_on_arrival, 500)
                                                  : nanoseconds_each(*crowd, &Crowd::match_waiting, 50'000));
    }
    ratios.push_back(times[1].back() / times[0].back());
  }
  for (std::vector<double>* each : {&times[0], &times[1], &ratios}) std::ranges::sort(*each);
  std::printf("%-34s %9.0f ns among 10, %9.0f ns among 100,000: ratio %.2f (%.2f to %.2f)\n",
              of_receives ? "a message, among waiting receives" : "a probe, among waiting messages", times[0][4],
              times[1][4], ratios[4], ratios.front(), ratios.back());
}

}  // namespace

int main() try {
  compare(false);
  compare(true);
} catch (const std::exception& error) {
  std::fprintf(stderr, "match-cost: %s\n", error.what());
  return 1;
}
