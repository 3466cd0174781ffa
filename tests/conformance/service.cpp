// What a service with several threads does: hand connections over, read counters, fork, and shut down.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "conformance/side.hpp"

namespace heddle::test {
namespace {

/// Answers each active message with its own name, until `clients` connections have come and gone.
void serve(Worker& worker, std::uint64_t name, int clients) {
  worker.set_handler(1, [&name](const Message& message) { message.sender().send(1, bytes_of(name)).detach(); });
  std::vector<Endpoint> peers;
  for (int i = 0; i < clients; ++i) {
    peers.push_back(worker.accept().get());
    CHECK(peers.back().info().greeting == std::to_string(name));
  }
  for (Endpoint& peer : peers) CHECK(peer.closed().wait() == Code::ok);
}

}  // namespace

TEST_CASE("threads: a listener hands connections to other workers, whose counters any thread may read") {
  static constexpr std::uint64_t rounds = 20;
  run_pair(
      [](Side& side) {
        std::array<Worker, 2> workers = {Worker(side.context), Worker(side.context)};
        const std::array mailboxes = {workers[0].mailbox(), workers[1].mailbox(), Worker(side.context).mailbox(),
                                      Mailbox()};
        Listener listener = side.worker->listen("127.0.0.1:0", {.assign = [&](std::string_view, std::string_view name) {
                                                  return mailboxes.at(name[0] - '0');
                                                }});
        const std::jthread first([&] { serve(workers[0], 0, 2); });
        const std::jthread second([&] { serve(workers[1], 1, 2); });
        side.trade(listener.port());
        for (const Worker& worker : workers) {
          side.progress_until([&] { return worker.counters().messages_sent == 2 * rounds; });
          REQUIRE(worker.peers().size() == 2);
          for (const EndpointId id : worker.peers()) CHECK(worker.counters(id).value().messages_received == rounds);
        }
        Endpoint kept_here = listener.accept().get();
        side.sync();
        CHECK(kept_here.closed().wait() == Code::ok);
        CHECK(side.worker->counters().dropped_diallers == 1);
        side.sync();
      },
      [](Side& side) {
        const std::string address = "127.0.0.1:" + std::to_string(side.trade(std::uint16_t{}));
        CHECK(side.worker->connect(address, {.greeting = "2"}).wait() == Mentions{"is gone"});
        std::vector<Endpoint> servers;
        for (const char* name : {"0", "1", "0", "1", "3"}) {
          servers.push_back(side.worker->connect(address, {.greeting = name}).get());
        }
        for (std::uint64_t i = 0; i < 4 * rounds; ++i) {
          std::uint64_t name = 9;
          servers[i % 4].send_active(1, {}).detach();
          REQUIRE(servers[i % 4].recv(1, std::as_writable_bytes(std::span(&name, 1))).wait() == Code::ok);
          REQUIRE(name == i % 2);
        }
        side.sync();
        for (Endpoint& server : servers) CHECK(server.close().wait() == Code::ok);
        side.sync();
      },
      {{"listen.pending", "1"}});
}

TEST_CASE("counters say what each endpoint has done, and a worker's outlast its endpoints") {
  run_both([](Side& side) {
    Window window = Window::for_atomics(side, large);
    Buffer data(large, 1);
    auto [dialled, accepted] = side.dial_self();
    std::vector<Operation<>> operations;
    operations.push_back(dialled.send(1, data.bytes().first(3)));
    CHECK(accepted.recv(1, data.bytes().last(2)).wait() == Code::truncated);
    const EndpointId gone = dialled.id();
    finish_all(operations);
    CHECK(dialled.close().wait() == Code::ok);
    CHECK(accepted.closed().wait() == Code::ok);
    CHECK(dialled.closed().wait() == Code::ok);
    dialled = accepted = {};

    operations.push_back(side.peer.send(1, data.bytes().first(8)));
    operations.push_back(side.peer.send(2, data.bytes()));
    operations.push_back(side.peer.put(data.bytes().first(8), window.key));
    operations.push_back(side.peer.put(data.bytes().first(50'000), window.key, 100));
    Buffer in(large);
    CHECK(side.peer.get(in.bytes().first(70), window.key).wait() == Code::ok);
    CHECK(side.peer.fetch_add(window.key, 64 + Window::aligned, 1).wait() == Code::ok);
    side.peer.put(data.bytes(), window.key, 1).detach();
    CHECK(side.peer.recv(2, in.bytes()).wait() == Code::ok);
    CHECK(side.peer.counters().unexpected_bytes >= 8);
    CHECK(side.peer.recv(1, in.bytes()).wait() == Code::ok);
    finish_all(operations);

    const auto fields = [](const Counters& c) {
      return std::vector{c.messages_sent,
                         c.bytes_sent,
                         c.messages_received,
                         c.bytes_received,
                         c.puts,
                         c.bytes_put,
                         c.gets,
                         c.bytes_got,
                         c.atomics,
                         c.failures,
                         c.backlog,
                         c.unexpected_bytes,
                         c.detached_failures,
                         c.connections};
    };
    using Figures = std::vector<std::uint64_t>;
    CHECK(fields(side.peer.counters()) == Figures{2, large + 8, 2, large + 8, 2, 50'008, 1, 70, 1, 1, 0, 0, 0, 0});
    CHECK(fields(side.worker->counters()) == Figures{3, large + 11, 3, large + 11, 2, 50'008, 1, 70, 1, 2, 0, 0, 1, 3});
    CHECK(side.worker->peers() == std::vector{side.peer.id()});
    CHECK(!side.worker->counters(gone));
    side.sync();
    CHECK(side.peer.flush().wait() == Code::prior_failed);
    side.sync();
  });
}

TEST_CASE("shutdown delivers what was posted, ends all that waits, runs its callbacks, and refuses new connections") {
  run_pair(
      [](Side& side) {
        Buffer in(large);
        side.sync();
        side.linger();
        CHECK(side.peer.recv(1, in.bytes()).wait() == Code::ok);
        CHECK(in.fault(1) == "");
        CHECK(side.ending() == Code::ok);
      },
      [](Side& side) {
        Buffer out(large, 1);
        auto [dialled, accepted] = side.dial_self();
        Endpoint unaccepted = side.worker->connect(side.listener.address()).get();
        std::vector<Code> endings;
        const auto record = [&](const Status& status, auto&&...) { endings.push_back(status.code()); };
        side.peer.send(1, out.bytes()).then(record);
        side.worker->recv(any_tag, {}).then(record);
        side.peer.recv(2, {}).then(record);
        Listener other = side.worker->listen("127.0.0.1:0");
        other.accept().then(record);
        side.worker->accept().then(record);
        side.sync();
        CHECK(side.worker->shutdown({.timeout = 1min}).wait() == Code::ok);
        std::ranges::sort(endings);
        CHECK(endings == std::vector{Code::ok, Code::closed, Code::closed, Code::closed, Code::closed});
        CHECK(unaccepted.closed().status() == Code::ok);
        CHECK(accepted.send(1, {}).status() == Code::closed);
        CHECK(side.worker->recv(1, {}).status() == Code::closed);
        CHECK(side.worker->connect(side.address).status() == Mentions{"shut down"});
        CHECK(thrown_by([&] { (void)side.worker->listen("127.0.0.1:0"); }) == Code::closed);
        CHECK(side.worker->shutdown().status() == Code::ok);
      });
}

TEST_CASE("shutdown aborts at its deadline what a peer does not take") {
  run_pair([](Side& side) { CHECK(side.ending() == Code::peer_lost); },
           [](Side& side) {
             Buffer out(large, 1);
             auto send = side.peer.send(1, out.bytes());
             const Status outcome = side.worker->shutdown({.timeout = 100ms}).wait();
             CHECK(outcome == Code::timed_out);
             CHECK(outcome == Mentions{"100 ms, with 1 of our operations unfinished"});
             CHECK(send.wait() == Code::timed_out);
             (void)side.ending();
           });
}

TEST_CASE("a forked child neither disturbs its parent's connections, nor keeps them alive") {
  run_pair(
      [](Side& side) {
        const std::uint16_t port = side.trade(std::uint16_t{});
        CHECK(side.peer.recv(1, {}).wait() == Code::ok);
        side.sync();
        CHECK(side.peer.recv(2, {}, {.timeout = 20s}).wait() == Code::peer_lost);
        side.has_seen_ending = true;
        side.linger();
        CHECK(side.worker->connect("127.0.0.1:" + std::to_string(port)).wait() == Code::refused);
        side.sync_idle();
      },
      [](Side& side) {
        side.trade(side.listener.port());
        std::array<int, 2> parent_lives{};
        REQUIRE(::pipe(parent_lives.data()) == 0);
        if (::fork() == 0) {
          ::close(parent_lives[1]);
          char nothing = 0;
          if (::read(parent_lives[0], &nothing, 1) == 0) side.sync_idle();
          ::_exit(0);
        }
        CHECK(side.peer.send(1, {}).wait() == Code::ok);
        side.sync();
        die();
      });
}

}  // namespace heddle::test
