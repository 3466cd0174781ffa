// The plainest server: handlers, and a loop that a signal ends.
#include <pthread.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "conformance/side.hpp"

namespace heddle::test {
namespace {

std::atomic<int> signals_handled = 0;

/// Signals this thread every millisecond while it lives.
class Signaller {
 public:
  Signaller() {
    std::signal(SIGUSR1, [](int) { ++signals_handled; });
    thread_ = std::jthread([target = ::pthread_self()](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(1ms)) ::pthread_kill(target, SIGUSR1);
    });
  }

 private:
  std::jthread thread_;
};

}  // namespace

TEST_CASE("a server of handlers that never accepts serves any number of clients, and forgets those that have left") {
  static constexpr std::size_t places = 2;
  static constexpr std::size_t crowd = 5;
  run_pair(
      [](Side& side) {
        side.worker->set_handler(1, [](const Message& message) { message.sender().send(1, {}).detach(); });
        Listener listener = side.worker->listen("127.0.0.1:0");
        side.trade(listener.port());
        side.sync();
        CHECK(side.worker->peers().size() <= 1 + 3 * crowd);
        // It may still change its mind.
        Endpoint oldest = listener.accept().get();
        CHECK(oldest.info().greeting == "0");
        side.sync();
      },
      [](Side& side) {
        const std::string address = "127.0.0.1:" + std::to_string(side.trade(std::uint16_t{}));
        std::vector<Endpoint> staying;
        for (std::size_t i = 0; i < 4 * crowd; ++i) {
          Endpoint server = side.worker->connect(address, {.greeting = std::to_string(i)}).get();
          server.send_active(1, {}).detach();
          REQUIRE(server.recv(1, {}).wait() == Code::ok);
          i < crowd ? staying.push_back(server) : server.close().get();
        }
        side.sync();
        for (Endpoint& server : staying) CHECK(server.close().wait() == Code::ok);
        side.sync();
      },
      {{"listen.pending", std::to_string(places)}});
}

TEST_CASE("a signal ends a worker's wait, and not an operation's") {
  run_both([](Side& side) {
    side.sync();
    if (side.is_server) {
      side.linger();
      const Signaller signaller;
      // Far more than the peer, which is idle, could cause.
      for (int i = 0; i < 20; ++i) REQUIRE(side.worker->wait_for(30s) == Code::ok);
      CHECK(side.worker->timer(50ms).wait() == Code::ok);
      CHECK(side.peer.recv(1, {}, {.timeout = 50ms}).wait() == Code::timed_out);
    }
    side.sync();
  });
}

TEST_CASE("a loop of waits sees a flag that was set too early to end a sleep") {
  for (const char* spin : {"0us", "60s"}) {
    run_both(
        [](Side& side) {
          std::signal(SIGUSR1, [](int) { ++signals_handled; });
          side.sync();
          side.linger();
          // As if between the test of the flag and the sleep. The second time, the loop has long been idle.
          for (const int wanted : {1, 2}) {
            while (side.is_server && signals_handled < wanted) {
              std::raise(SIGUSR1);
              CHECK(side.worker->wait() == Code::ok);
            }
          }
          side.sync();
        },
        {{"wait.spin", spin}});
  }
}

}  // namespace heddle::test
