// One server worker and a thousand clients, through the public API.
#include <sys/resource.h>
#include <sys/socket.h>

#include <deque>
#include <filesystem>
#include <thread>

#include "heddle/heddle.hpp"
#include "support/buffer.hpp"
#include "support/checks.hpp"
#include "support/processes.hpp"

namespace heddle::test {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t crowd = 1000;
constexpr std::size_t burst = 3;  // requests from each client, all at once

// Every tenth request goes by rendezvous.
std::size_t size_of(Tag request) { return request % 10 == 0 ? 20'000 + request : request % 300; }
Tag request_of(std::size_t client, std::size_t turn) { return turn * crowd + client; }

std::ptrdiff_t open_descriptors() { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); }

/// One process's worker and its connections, by client number.
struct Party {
  explicit Party(int to_other) : line(to_other) {}

  static Settings settings() {
    Settings chosen;
    chosen.set("provider", "ofi:tcp").set("connect.timeout", "100s").set("close.timeout", "100s");
    return chosen;
  }

  /// Makes progress until the other process has called it too, and returns its value.
  std::uint16_t trade(std::uint16_t value = 0) {
    REQUIRE(::send(line, &value, sizeof value, MSG_NOSIGNAL) == sizeof value);
    progress_until([&] { return ::recv(line, &value, sizeof value, MSG_DONTWAIT) >= 0; });
    return value;
  }

  /// Bounded by `run_processes`.
  void progress_until(const std::function<bool()>& done) {
    while (!done()) {
      if (worker.progress() == 0) std::this_thread::yield();
    }
  }

  /// Long enough for the provider to stop looking at every peer.
  void idle() {
    for (int turn = 0; turn < 1000; ++turn) worker.progress();
  }

  /// The first connection opens the provider, whose own descriptors stay.
  void note_baseline(Endpoint first) {
    REQUIRE(first.close().wait() == Code::ok);
    REQUIRE(first.closed().wait() == Code::ok);
    trade();
    baseline = open_descriptors();
    trade();
  }

  void check_baseline() {
    const auto deadline = std::chrono::steady_clock::now() + 20s;
    progress_until([&] { return open_descriptors() <= baseline || std::chrono::steady_clock::now() > deadline; });
    CHECK(open_descriptors() == baseline);
  }

  int line;
  Context context{settings()};
  Worker worker{context};
  std::vector<Endpoint> peers = std::vector<Endpoint>(crowd);
  std::ptrdiff_t baseline = 0;
};

void answer_requests(Party& server, std::size_t count) {
  std::deque<Buffer> answers;
  std::vector<Operation<>> sends;
  std::vector<std::byte> inbox(32'768);
  for (std::size_t i = 0; i < count; ++i) {
    const Received request = server.worker.recv(any_tag, inbox).get();
    Endpoint& client = server.peers[request.tag % crowd];
    REQUIRE(request.sender == client.id());
    REQUIRE(request.length == size_of(request.tag));
    REQUIRE(has_pattern(std::span(inbox).first(request.length), request.tag));
    sends.push_back(client.send(request.tag, answers.emplace_back(request.length, ~request.tag).bytes()));
  }
  for (Operation<>& send : sends) REQUIRE(send.wait() == Code::ok);
}

void serve_crowd(int line) {
  Party server(line);
  Listener listener = server.worker.listen("127.0.0.1:0");
  server.trade(listener.port());
  server.note_baseline(listener.accept().get());
  for (std::size_t i = 0; i < crowd; ++i) {
    const Endpoint client = listener.accept().get();
    server.peers.at(std::stoul(client.info().greeting)) = client;
  }
  CHECK(open_descriptors() >= server.baseline + static_cast<std::ptrdiff_t>(2 * crowd));

  answer_requests(server, burst * crowd);
  server.idle();
  answer_requests(server, crowd);
  for (std::size_t i = 0; i < crowd; ++i)
    REQUIRE(server.peers[i].closed().wait() == (i % 2 ? Code::peer_lost : Code::ok));
  server.check_baseline();
}

/// A request, and the receive for its answer.
class Call {
 public:
  Call(Endpoint& server, Tag request)
      : request_(request), receive_(server.recv(request, in_.bytes())), send_(server.send(request, out_.bytes())) {}

  void check() {
    REQUIRE(send_.wait() == Code::ok);
    REQUIRE(receive_.get().length == size_of(request_));
    REQUIRE(in_.fault(~request_) == "");
  }

 private:
  Tag request_;
  Buffer out_{size_of(request_), request_};
  Buffer in_{size_of(request_)};
  Operation<Received> receive_;
  Operation<> send_;
};

void be_crowd(int line) {
  Party clients(line);
  const std::string address = "127.0.0.1:" + std::to_string(clients.trade());
  clients.note_baseline(clients.worker.connect(address).get());
  std::vector<Operation<Endpoint>> dials(crowd);
  for (std::size_t i = 0; i < crowd; ++i) dials[i] = clients.worker.connect(address, {.greeting = std::to_string(i)});
  for (std::size_t i = 0; i < crowd; ++i) clients.peers[i] = dials[i].get();

  std::deque<Call> calls;
  for (Tag request = 0; request < burst * crowd; ++request) calls.emplace_back(clients.peers[request % crowd], request);
  for (Call& call : calls) call.check();

  // Now one at a time, out of order, so that each must be heard by a server that has gone quiet.
  clients.idle();
  for (std::size_t i = 0; i < crowd; ++i) {
    const std::size_t client = i * 337 % crowd;
    if (i % 20 == 0) std::this_thread::sleep_for(2ms);
    Call(clients.peers[client], request_of(client, burst)).check();
  }

  for (std::size_t i = 0; i < crowd; ++i) i % 2 ? clients.peers[i].abort() : clients.peers[i].close().detach();
  for (std::size_t i = 0; i < crowd; ++i)
    REQUIRE(clients.peers[i].closed().wait() == (i % 2 ? Code::aborted : Code::ok));
  clients.check_baseline();
}

}  // namespace

TEST_CASE("one worker holds 1,000 clients, answers each, and keeps no descriptor of theirs afterwards") {
  rlimit limit{};
  REQUIRE(::getrlimit(RLIMIT_NOFILE, &limit) == 0);
  limit = {.rlim_cur = 3 * crowd, .rlim_max = std::max<rlim_t>(limit.rlim_max, 3 * crowd)};
  REQUIRE_MESSAGE(::setrlimit(RLIMIT_NOFILE, &limit) == 0, "raise the hard limit on descriptors (ulimit -Hn) to 3000");
  CHECK(run_processes(serve_crowd, be_crowd) == "");
}

}  // namespace heddle::test
