// One peer, or a busy caller, must not cost the others their memory or their turn.
#include <algorithm>
#include <thread>
#include <vector>

#include "api/node.hpp"
#include "support/buffer.hpp"
#include "support/one_cpu.hpp"

namespace heddle::test {

TEST_CASE("a worker that finds a message at every progress still serves its control sockets") {
  Loop busy;
  Node client;
  auto connect = client.worker.connect(busy.listener.address());
  int calls = 0;
  for (; !connect.ready(); ++calls) {
    busy.near.send(1, {}).detach();
    (void)connect.wait_for(20ms);
    busy.worker.progress();
  }
  CHECK(connect.status() == Code::ok);
  CHECK(calls < 64);
}

TEST_CASE("a close that keeps moving outlasts its timeout, even if its own side computes in between") {
  Node server({{"protocol.unexpected_budget", "4KiB"}});
  Node client({{"close.timeout", "30ms"}});
  Endpoint dialled = client.dial(server).get();
  Endpoint accepted = server.listener.accept().get();
  constexpr int count = 100;
  int received = 0;
  for (int i = 0; i < count; ++i) {
    dialled.send(1, {}).detach();
    accepted.recv(1, {}).then([&](const Status& status, Received) { received += status.ok() ? 1 : 0; });
  }
  auto close = dialled.close();
  auto closed = accepted.closed();
  while (!close.ready()) {
    (void)server.worker.recv(2, {}).wait_for(50ms);
    client.worker.progress();
  }
  CHECK(close.status() == Code::ok);
  CHECK(closed.wait() == Code::ok);
  CHECK(received == count);
}

TEST_CASE("a peer's stall is logged once, and a budget that only tagged messages have spent is none") {
  Node node({{"protocol.unexpected_budget", "4KiB"}});
  Endpoint near = node.worker.connect(node.listener.address()).get();
  Endpoint far = node.listener.accept().get();
  std::vector<Message> kept;
  node.worker.set_handler(1, [&](Message message) { kept.push_back(std::move(message)); });
  std::vector<Operation<>> sends(100);
  for (auto& send : sends) send = near.send(1, {});
  CHECK(far.probe(2, {.timeout = 50ms}).wait() == Code::timed_out);
  CHECK(node.log == "");
  for (std::size_t count = 1; count <= 3; ++count) {
    CHECK(near.send_active(1, {}).wait() == Code::ok);
    node.progress_until([&] { return kept.size() == count; });
  }
  CHECK(node.log == Mentions{"protocol.unexpected_budget"});
  CHECK(std::ranges::count(node.log, '\n') == 1);
}

TEST_CASE("two waits that spin on one CPU hand it over long before their time slices end") {
  Node server({{"provider", "shm"}, {"wait.spin", "60s"}});
  Node client({{"provider", "shm"}, {"wait.spin", "60s"}});
  Endpoint dialled = client.dial(server).get();
  Endpoint accepted = server.listener.accept().get();
  constexpr int trips = 300;
  const OneCpu pinned(::sched_getcpu());
  const std::jthread echo([&] {
    for (int trip = 0; trip < trips; ++trip) accepted.send(accepted.recv(any_tag, {}).get().tag, {}).get();
  });
  const auto start = thread_cpu_time();
  for (int trip = 0; trip < trips; ++trip) {
    dialled.send(trip, {}).get();
    dialled.recv(trip, {}).get();
  }
  // No slice is under 700 us.
  CHECK((thread_cpu_time() - start) / trips / 1us < 350);
}

TEST_CASE("what ended connections leave unreceived is bounded, and receiving it makes room") {
  Node server({{"protocol.leftover_budget", "1000"}});
  Node client;
  Endpoint dialled = client.dial(server).get();
  Endpoint accepted = server.listener.accept().get();
  Buffer data(1000, 1);
  dialled.send(1, data.bytes()).detach();
  auto close = dialled.close();
  auto closed = accepted.closed();
  server.progress_until([&] { return client.worker.progress(), closed.ready(); });
  CHECK(client.dial(server).status() == Mentions{"protocol.leftover_budget"});
  CHECK(server.log == Mentions{"1128 bytes"});
  CHECK(accepted.recv(any_tag, {}).status() == Code::truncated);
  CHECK(accepted.recv(any_tag, {}).status() == Code::closed);
  CHECK(client.dial(server).status() == Code::ok);
}

TEST_CASE("a stuck peer leaves staging buffers for the others") {
  Node stuck({{"provider", "ofi:tcp"}, {"ofi.message_size", "1MiB"}, {"protocol.unexpected_budget", "1GiB"}});
  Node node({{"provider", "ofi:tcp"}, {"ofi.message_size", "1MiB"}, {"memory.staging_budget", "8MiB"}});
  Endpoint to_stuck = node.dial(stuck).get();
  Endpoint near = node.worker.connect(node.listener.address()).get();
  Buffer data(1'000'000, 1);
  std::vector<Operation<>> sends(30);
  for (auto& send : sends) send = to_stuck.send(1, data.bytes());
  CHECK(sends.back().wait_for(100ms) == Code::pending);
  CHECK(near.send(1, {}).wait_for(30s) == Code::ok);
}

TEST_CASE("however many peers are stuck, another has a staging buffer") {
  Node stuck({{"protocol.unexpected_budget", "1GiB"}});
  Node node({{"memory.staging_budget", "256KiB"}});
  std::vector<Endpoint> peers;
  peers.reserve(8);
  for (int count = 0; count < 8; ++count) peers.push_back(node.dial(stuck).get());
  Endpoint near = node.worker.connect(node.listener.address()).get();
  Buffer data(32'000, 1);
  std::vector<Operation<>> sends;
  for (Endpoint& peer : peers) {
    for (int count = 0; count < 1000; ++count) sends.push_back(peer.send(1, data.bytes()));
    CHECK(sends.back().wait_for(20ms) == Code::pending);
  }
  CHECK(near.send(1, {}).wait_for(30s) == Code::ok);
  for (Endpoint& peer : peers) peer.abort();
}

}  // namespace heddle::test
