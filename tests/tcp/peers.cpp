// A worker with many peers.
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <vector>

#include "api/node.hpp"

namespace heddle::test {
namespace {

struct Census {
  Census() {
    // New descriptors take the lowest numbers that are free.
    for (int descriptor = 0; descriptor < 1024; ++descriptor) {
      int listens = 0;
      socklen_t size = sizeof listens;
      const bool is_socket = ::getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) == 0;
      descriptors += is_socket || errno != EBADF ? 1 : 0;
      listening += listens;
    }
  }

  int descriptors = 0;
  int listening = 0;
};

/// Two nodes, and the connections between them.
struct Crowd {
  void grow_to(std::size_t count) {
    while (near.size() < count) {
      auto connect = client.worker.connect(server.listener.address());
      until([&] { return connect.ready(); });
      near.push_back(connect.get());
      far.push_back(server.listener.accept().get());
    }
  }
  template <class Done>
  void until(Done done) {
    server.progress_until([&] { return client.worker.progress(), done(); });
  }

  Census before;
  Node server;
  Node client;
  std::vector<Endpoint> near;
  std::vector<Endpoint> far;
};

}  // namespace

TEST_CASE_FIXTURE(Crowd, "a peer takes one descriptor until it closes, and nothing listens but the listeners") {
  grow_to(1);
  const Census with_one;
  grow_to(21);
  CHECK(Census().descriptors == with_one.descriptors + 2 * 20);
  CHECK(Census().listening == before.listening + 2);
  near.resize(1);
  until([&] { return Census().descriptors == with_one.descriptors; });
}

TEST_CASE_FIXTURE(Crowd, "many peers are all served beside one that never pauses") {
  grow_to(100);
  std::vector<int> heard(far.size());
  server.worker.set_handler(1, [&](const Message& message) { ++heard.at(*message.header_as<std::size_t>()); });
  const auto say = [&](std::size_t peer) {
    static std::array<std::size_t, 100> numbers;
    near[peer].send_active(1, std::as_bytes(std::span(&(numbers[peer] = peer), 1))).detach();
  };
  const auto while_busy_until = [&](auto done) {
    until([&] {
      for (int count = 0; count < 64 && near[0].counters().backlog < 1000; ++count) say(0);
      return done();
    });
  };
  while_busy_until([&] { return heard[0] > 5000; });
  for (std::size_t peer = 1; peer < near.size(); ++peer) say(peer);
  while_busy_until([&] { return std::ranges::count(heard, 1) == 99; });
}

TEST_CASE_FIXTURE(Crowd, "a peer that has had all the traffic still wakes a worker that sleeps") {
  grow_to(1);
  pollfd look{.fd = server.worker.descriptor(), .events = POLLIN};
  for (int count = 0; count < 100; ++count) {
    near[0].send(1, {}).detach();
    auto receive = far[0].recv(1, {});
    until([&] { return receive.ready(); });
  }
  until([&] { return server.worker.arm() && ::poll(&look, 1, 0) == 0; });
  CHECK(near[0].send(1, {}).wait() == Code::ok);
  // Sooner than any timer of the provider's.
  CHECK(::poll(&look, 1, 2000) == 1);
}

}  // namespace heddle::test
