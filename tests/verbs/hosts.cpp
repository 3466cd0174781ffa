// Field cases through the public API. The named devices are those of hosts.toml, or of softroce.sh.
#include <algorithm>
#include <array>
#include <list>
#include <numeric>
#include <thread>

#include "host.hpp"

namespace heddle::test {
namespace {

using namespace std::chrono_literals;

/// Senders that together have more credits than their one receiver has slots, so that its device must turn some away.
class Crowd {
 public:
  explicit Crowd(const std::string& path) : senders("", path), receiver("", path) {
    std::iota(numbers_.begin(), numbers_.end(), 0);
    for (std::size_t i = 0; i < width; ++i) pairs_.push_back(Pair::connected(senders, receiver));
  }

  void send() {
    for (const std::uint64_t& number : numbers_) {
      sends_.push_back(pairs_[number % width].from.send(1, std::as_bytes(std::span(&number, 1))));
    }
  }

  void check_held_back() const { CHECK(std::ranges::count_if(sends_, &Operation<>::ready) <= std::ssize(sends_) / 2); }

  void check_delivery() {
    for (const std::uint64_t expected : numbers_) {
      std::uint64_t number = numbers_.size();
      Pair& pair = pairs_[expected % width];
      auto received = pair.to.recv(1, std::as_writable_bytes(std::span(&number, 1)));
      REQUIRE(pair.finish(received) == Code::ok);
      REQUIRE(number == expected);
    }
    for (Operation<>& send : sends_) REQUIRE(pairs_.front().finish(send) == Code::ok);
  }

  Host senders;
  Host receiver;

 private:
  static constexpr std::size_t width = 4;
  std::array<std::uint64_t, 2000> numbers_{};
  std::vector<Pair> pairs_;
  std::vector<Operation<>> sends_;
};

TEST_CASE("T6: 2,000 sends to a receiver that pauses for 2 s are held back, and then arrive in order") {
  Spy spy;
  spy.on_modify = [](const ibv_qp_attr& attributes) {
    // Recovery is as quick as this timer is short. Code 10 is 0.32 ms, and code 0 is 655 ms.
    if (attributes.qp_state == IBV_QPS_RTR) CHECK((attributes.min_rnr_timer >= 1 && attributes.min_rnr_timer <= 10));
  };
  std::list<Crowd> crowds;  // so that the paths share one pause
  for (const std::string& path : paths()) crowds.emplace_back(path);
  for (Crowd& crowd : crowds) crowd.send();
  for (const auto end = std::chrono::steady_clock::now() + 2s; std::chrono::steady_clock::now() < end;) {
    for (Crowd& crowd : crowds) crowd.senders.worker.progress();
    std::this_thread::sleep_for(1ms);
  }
  for (Crowd& crowd : crowds) {
    crowd.check_held_back();
    crowd.check_delivery();
  }
}

TEST_CASE("H6: a connection takes the smaller of two ports' MTUs, and others keep theirs" *
          doctest::test_suite("host-mtus")) {
  for (const std::string& path : paths()) {
    INFO(path);
    Host server("wide", path);
    Host narrow("narrow", path);
    Host wide("wide", path);
    Pair::connected(wide, server).check_messages();  // opens them, which on the mlx5 path makes a connection too
    server.log.clear();
    Pair unequal = Pair::connected(narrow, server);
    CHECK(std::exchange(server.log, {}) == Mentions{"with MTU 1024"});
    Pair equal = Pair::connected(wide, server);
    CHECK(server.log == Mentions{"with MTU 4096"});
    for (const auto& [end, mtu] : {std::pair{&unequal.from, "1024"}, {&unequal.to, "1024"}, {&equal.to, "4096"}}) {
      CHECK(std::ranges::count(end->info().details, Detail{"mtu", mtu}) == 1);
    }
    unequal.check_messages();
    equal.check_messages();
  }
}

TEST_SUITE("host-mixed") {
  const Overrides impatient{{"verbs.ack_timeout", "10"}};

  TEST_CASE("H7: a modest device claims only what it has, says why the mlx5 path is out, and reaches a full one") {
    const Node node("auto", {{"verbs.device", "modest"}});
    REQUIRE_FALSE(node.error);
    CHECK(node.warnings == "");
    CHECK((node.capabilities.flags & HEDDLE_CAP_ATOMICS) == 0);
    CHECK(node.capabilities.max_inject + node.capabilities.max_inject_write == 0);
    CHECK(node.capabilities.max_transfer == 1 << 20);

    Host full("wide", "mlx5");
    Host modest("modest", "auto");
    Pair::connected(modest, full).check_messages(3 << 20);
    Pair::connected(full, modest).check_messages(3 << 20);
    Host insistent("modest", "mlx5");
    CHECK(Pair(insistent, full).dial() == Mentions{"verbs.path is mlx5, which needs a shared receive queue"});
  }

  TEST_CASE("H8: when every data packet is lost, the error names the peer, device, GIDs and MTU") {
    for (const std::string& path : paths()) {
      INFO(path);
      Host server("wide", path);
      Host client("cut_off", path, impatient);
      Pair pair = Pair::connected(client, server);
      Buffer out(64, 1);
      pair.from.send(0, out.bytes()).detach();
      auto flushed = pair.from.flush();
      const Status status = pair.finish(flushed);
      CHECK(status == Code::peer_lost);
      CHECK(status == Mentions{server.listener->address()});
      for (const char* part : {"cut_off", "fe80::200:0:0:3", "fe80::200:0:0:1", "MTU 4096"}) {
        CHECK(status == Mentions{part});
      }
    }
  }

  // The software NIC fails the run if a completion queue overruns.
  TEST_CASE("T4: 32 peers fail at once behind a small completion queue, and each operation ends once") {
    for (const auto& [device, path, entries] :
         {std::array{"cut_off", "mlx5", "128"}, {"cut_off", "generic", "128"}, {"modest_cut_off", "generic", "512"}}) {
      INFO(std::string(device), " ", std::string(path));
      const NoLeaks no_leaks;
      Host peers("wide", "auto");
      Host hub(device, path,
               {{"verbs.ack_timeout", "10"}, {"verbs.receive_queue", "16"}, {"verbs.completion_queue", entries}});
      std::list<Pair> pairs;
      std::list<Traffic> traffic;
      for (int i = 0; i < 32; ++i) traffic.emplace_back(pairs.emplace_back(Pair::connected(hub, peers)));
      for (Traffic& each : traffic) each.post(20);
      // The retries run out, and the device flushes all that it was given, before anything is polled.
      std::this_thread::sleep_for(150ms);
      drive({&hub, &peers}, [&] { return std::ranges::all_of(traffic, &Traffic::has_ended); });
      for (Pair& pair : pairs) {
        auto closed = pair.from.closed();
        CHECK(pair.finish(closed) == Code::peer_lost);
      }
      for (const Traffic& each : traffic) {
        const std::vector<Status> failures = each.failures();
        CHECK(failures.size() >= 22);  // the gets, the receive and the flush
        for (const Status& failure : failures) REQUIRE(failure == Mentions{"does not answer"});
      }
      Pair::connected(hub, hub).check_messages();
    }
  }
}

}  // namespace
}  // namespace heddle::test
