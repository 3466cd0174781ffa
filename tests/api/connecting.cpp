// Listening, dialling, and what goes wrong there.
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <deque>
#include <filesystem>
#include <optional>

#include "api/node.hpp"
#include "support/processes.hpp"
#include "support/stranger.hpp"

namespace heddle::test {
namespace {

constexpr std::string_view empty_hello("HEDL\2\0\1\0\x08\0\0\0\0\0\0\0\0\0\0\0", 20);

/// Leaves the process only so many more descriptors.
class DescriptorShortage {
 public:
  explicit DescriptorShortage(int left) {
    REQUIRE(::getrlimit(RLIMIT_NOFILE, &limit_) == 0);
    const rlimit low{512, limit_.rlim_max};
    REQUIRE(::setrlimit(RLIMIT_NOFILE, &low) == 0);
    for (int fd = 0; (fd = ::dup(1)) >= 0;) taken_.push_back(fd);
    for (; left > 0; --left, taken_.pop_back()) ::close(taken_.back());
  }
  DescriptorShortage(const DescriptorShortage&) = delete;
  DescriptorShortage& operator=(const DescriptorShortage&) = delete;
  ~DescriptorShortage() {
    for (const int fd : taken_) ::close(fd);
    ::setrlimit(RLIMIT_NOFILE, &limit_);
  }

 private:
  rlimit limit_{};
  std::vector<int> taken_;
};

/// Whether the worker soon comes to sleep for 5 ms on end, as one that spins never does.
bool sleeps_in(Worker& worker) {
  for (int turns = 0; turns < 10'000; ++turns) {
    worker.progress();
    pollfd look{.fd = worker.descriptor(), .events = POLLIN};
    if (worker.arm() && ::poll(&look, 1, 5) == 0) return true;
  }
  return false;
}

}  // namespace

TEST_CASE_FIXTURE(Node, "a taken port and a port with no listener are named") {
  const std::string address = listener.address();
  const Status taken = thrown_by([&] { (void)worker.listen(address); });
  CHECK(taken == Code::address_in_use);
  CHECK(taken == Mentions{address});
  listener = {};
  const Status refused = worker.connect(address).wait();
  CHECK(refused == Code::refused);
  CHECK(refused == Mentions{address});
  CHECK(worker.listen(address).address() == address);
}

TEST_CASE_FIXTURE(Node, "a malformed address or an oversized greeting fails at once") {
  CHECK(worker.connect("127.0.0.1").status() == Code::invalid_argument);
  CHECK(worker.connect("127.0.0.1:0").status() == Code::invalid_argument);
  CHECK(worker.connect(listener.address(), {.greeting = std::string(4097, 'x')}).status() == Mentions{"limit is 4096"});
  CHECK(worker.connect(listener.address(), {.from = "::1"}).status() == Mentions{"same IP version"});
  CHECK(worker.connect(listener.address(), {.greeting = std::string(4096, 'x')}).wait() == Code::ok);
}

TEST_CASE_FIXTURE(Node, "a host name, an interface and a chosen source all connect") {
  CHECK(worker.connect("localhost:" + std::to_string(listener.port())).wait() == Code::ok);
  Listener on_interface = worker.listen("lo:0");
  const Endpoint dialled = worker.connect(on_interface.address(), {.from = "127.0.0.2"}).get();
  CHECK(on_interface.accept().get().info().peer_address.starts_with("127.0.0.2:"));
}

TEST_CASE("where shm is not possible auto takes tcp, and loads libfabric only for a card or a peer that names it") {
  std::error_code absent;
  const bool has_card = std::ranges::any_of(std::array{"/sys/class/infiniband", "/sys/class/cxi"}, [&](auto folder) {
    return !std::filesystem::is_empty(folder, absent) && !absent;
  });
  for (const std::string named : {"tcp", "ofi:tcp"}) {
    for (const bool auto_dials : {true, false}) {
      CAPTURE(named);
      CAPTURE(auto_dials);
      Node automatic({{"provider", "auto"}, {"log.level", "info"}});
      Node other({{"provider", named.c_str()}});
      CHECK((auto_dials ? automatic.dial(other) : other.dial(automatic)).get().info().provider == named);
      CHECK((automatic.log == Mentions{"heddle-ofi.so"}) == (named != "tcp" || (has_card && auto_dials)));
    }
  }
}

TEST_CASE_FIXTURE(Node, "a dial that fails names the host, its address and the step") {
  const std::string port = std::to_string(listener.port());
  listener = {};
  const Status refused = worker.connect("localhost:" + port).wait();
  CHECK(refused == Mentions{"cannot connect to localhost:" + port + " ("});
  CHECK(refused == Mentions{"127.0.0.1:" + port});
  CHECK(refused == Mentions{"), while dialling: "});
}

TEST_CASE("a listener may refuse by the greeting, and the dialler learns why") {
  Node server({}, {.screen = [](std::string_view, std::string_view greeting) -> std::optional<std::string> {
                if (greeting == "friend") return std::nullopt;
                return "speak \x1b[31m'friend'";
              }});
  Node client;
  const Status refusal = client.dial(server, {.greeting = "foe"}).status();
  CHECK(refusal == Code::refused);
  CHECK(refusal == Mentions{"speak \\x1b[31m'friend'"});
  CHECK(client.dial(server, {.greeting = "friend"}).status() == Code::ok);
}

TEST_CASE("garbage, another version and silence are each told why, and real clients still get in") {
  Node server({{"listen.silence", "500ms"}});
  const Stranger silent(server.listener, "");
  CHECK(Stranger(server.listener, "GET / HTTP/1.0\r\n\r\n").answer(server) ==
        Mentions{"does not speak Heddle's protocol"});
  CHECK(Stranger(server.listener, {"HEDL\1\0\1\0\0\0\0\0", 12}).answer(server) == Mentions{"1 and 2"});
  CHECK(Stranger(server.listener, {"HEDL\2\0\5\0\4\0\0\0\0\0\0\0", 16}).answer(server) == Mentions{"out of turn"});
  CHECK(Node().dial(server).status() == Code::ok);
  CHECK(silent.answer(server) == Mentions{"listen.silence, 500 ms"});
  CHECK(server.worker.counters().dropped_diallers == 4);
}

TEST_CASE("silent clients, and those that stall after their hello, give their places to a real one") {
  for (const bool says_hello : {false, true}) {
    Node server({{"listen.pending", "2"}, {"listen.silence", says_hello ? "20ms" : "1h"}, {"connect.timeout", "1h"}});
    std::deque<Stranger> strangers;
    for (int i = 0; i < (says_hello ? 6 : 100); ++i)
      strangers.emplace_back(server.listener, says_hello ? empty_hello : "");
    CHECK(Node().dial(server).status() == Code::ok);
    CHECK(strangers.front().answer(server) == Mentions{"silent while other diallers waited"});
  }
}

TEST_CASE("a dialler that is sent away while its own program computes dials again") {
  for (const bool has_proposed : {false, true}) {
    Node server({{"listen.pending", "1"}, {"listen.silence", "20ms"}});
    Node client;
    auto connect = client.worker.connect(server.listener.address(), {.greeting = "patient"});
    if (has_proposed) CHECK(connect.wait_for(300ms) == Code::pending);
    const Stranger rival(server.listener, "?");
    server.progress_until([&] { return server.worker.counters().dropped_diallers == 2; });
    client.progress_until([&] { return server.worker.progress(), connect.ready(); });
    CHECK(connect.status() == Code::ok);
    CHECK(server.listener.accept().get().info().greeting == "patient");
  }
}

TEST_CASE("a worker that has stalled, or whose client has, keeps no other dialler out for good") {
  Node stalled({{"listen.pending", "2"}, {"listen.silence", "20ms"}});
  const auto assign = [&](std::string_view, std::string_view name) {
    return name.empty() ? stalled.worker.mailbox() : Mailbox();
  };
  Node server({{"listen.pending", "2"}, {"listen.silence", "20ms"}}, {.assign = assign});
  std::deque<Stranger> strangers;
  for (int i = 0; i < 5; ++i) strangers.emplace_back(server.listener, empty_hello);
  Node client;
  CHECK(client.dial(server, {.greeting = "here"}).status() == Code::ok);
  auto connect = client.worker.connect(server.listener.address());
  client.progress_until([&] { return server.worker.progress(), stalled.worker.progress(), connect.ready(); });
  CHECK(connect.status() == Code::ok);
}

TEST_CASE("a peer that makes no progress for longer than peer.timeout is not dead") {
  Node server({{"peer.timeout", "2s"}});
  Node client({{"peer.timeout", "2s"}});
  Endpoint dialled = client.dial(server).get();
  CHECK(dialled.send(1, {}).wait() == Code::ok);
  CHECK(dialled.closed().wait_for(3500ms) == Code::pending);
  CHECK(server.worker.recv(1, {}).wait() == Code::ok);
}

TEST_CASE("a listener that makes no progress times a dialler out, and a cancelled dial ends at once") {
  const Node server;
  Node client({{"connect.timeout", "50ms"}});
  CHECK(client.worker.connect(server.listener.address()).wait() == Code::timed_out);
  auto connect = client.worker.connect(server.listener.address());
  connect.cancel();
  CHECK(connect.status() == Code::cancelled);
}

TEST_CASE("a message that overtakes the end of the handshake has a sender that can be answered") {
  Node server;
  Node client;
  Endpoint accepted;
  server.listener.accept().then([&](const Status&, Endpoint endpoint) {
    accepted = std::move(endpoint);
    accepted.send(1, {}).detach();
  });
  std::optional<bool> knows_sender;
  client.worker.recv(1, {}).then([&](const Status&, Received received) {
    knows_sender = static_cast<bool>(client.worker.endpoint(received.sender));
  });
  auto connect = client.worker.connect(server.listener.address());
  client.progress_until([&] {
    server.worker.progress();
    return knows_sender.has_value();
  });
  CHECK(knows_sender == true);
  auto close = connect.get().close();
  client.progress_until([&] { return server.worker.progress(), close.ready(); });
  CHECK(close.status() == Code::ok);
}

TEST_CASE("a full accept queue delays a dialler until there is room, and both sides learn why") {
  Node node({{"listen.pending", "1"}});
  const Endpoint first = node.worker.connect(node.listener.address()).get();
  auto second = node.worker.connect(node.listener.address());
  const Status impatient = node.worker.connect(node.listener.address(), {.timeout = 1s}).wait();
  CHECK(impatient == Code::timed_out);
  CHECK(impatient == Mentions{"The server must call accept"});
  CHECK(node.log == Mentions{"The server must call accept"});
  CHECK(second.wait_for(100ms) == Code::pending);
  const Endpoint accepted = node.listener.accept().get();
  CHECK(second.wait() == Code::ok);
}

TEST_CASE("a worker that is assigned connections must accept them, unless it has handlers") {
  for (const bool has_handlers : {false, true}) {
    Node node({{"listen.pending", "1"}, {"listen.silence", "200ms"}});
    if (has_handlers) node.worker.set_default_handler([](Message) {});
    const Listener front =
        node.worker.listen("127.0.0.1:0", {.assign = [&](auto, auto) { return node.worker.mailbox(); }});
    const Endpoint first = node.worker.connect(front.address()).get();
    const Status second = node.worker.connect(front.address(), {.timeout = has_handlers ? 60s : 1s}).wait();
    CHECK(second == (has_handlers ? Code::ok : Code::timed_out));
    CHECK((second == Mentions{"must make progress and call accept"}) == !has_handlers);
    CHECK((node.log == Mentions{"must make progress and call accept"}) == !has_handlers);
  }
}

TEST_CASE_FIXTURE(Node, "destroying a listener drops the connections that nobody accepted") {
  Endpoint dialled = worker.connect(listener.address()).get();
  listener = {};
  CHECK(dialled.closed().wait() == Code::peer_lost);
}

TEST_CASE_FIXTURE(Node, "a listener that runs out of descriptors says so, and recovers") {
  const Stranger stranger(listener, "?");
  {
    const DescriptorShortage none(0);
    progress_until([&] { return !log.empty(); });
  }
  CHECK(log == Mentions{"ulimit -n"});
  CHECK(stranger.answer(*this) == Mentions{"ulimit -n"});
  CHECK(worker.connect(listener.address()).wait() == Code::ok);
}

TEST_CASE("however few descriptors a listener has left, a dialler gets in or is told, and the listener then sleeps") {
  const char* provider = "tcp";
  SUBCASE("on tcp") {}
  SUBCASE("on libfabric") { provider = "ofi:tcp"; }
  const Node loaded({{"provider", provider}});
  const auto server = [&](int line) {
    Node node({{"provider", provider}});
    (void)node.worker.descriptor();
    // Twice, since a provider that is open needs fewer.
    for (int round = 0; round < 2 * 16; ++round) {
      CAPTURE(round);
      const DescriptorShortage shortage(round % 16);
      const std::uint16_t port = node.listener.port();
      REQUIRE(::write(line, &port, sizeof port) == sizeof port);
      char done = 0;
      node.progress_until([&] { return ::recv(line, &done, 1, MSG_DONTWAIT) == 1; });
      CHECK(sleeps_in(node.worker));
      if (auto accept = node.listener.accept(); accept.ready()) (void)accept.get().closed().wait();
    }
  };
  const auto client = [&](int line) {
    Node node({{"provider", provider}});
    std::vector<Status> outcomes;
    for (std::uint16_t port = 0; ::read(line, &port, sizeof port) == sizeof port;) {
      auto connect = node.worker.connect("127.0.0.1:" + std::to_string(port), {.timeout = 3s});
      if (outcomes.emplace_back(connect.wait()).ok()) {
        CHECK(connect.get().close().wait() == Code::ok);
      } else {
        CHECK(connect.status() == Mentions{"open files"});
      }
      REQUIRE(::write(line, "", 1) == 1);
    }
    CHECK(!outcomes.front().ok());
    CHECK(outcomes.back().ok());
  };
  CHECK(run_processes(server, client) == "");
}

TEST_CASE("a listener with many peers outlives a shortage of descriptors, though one more peer needs a new queue") {
  static constexpr int full_queue = 32;  // peers, under ofi:tcp with libfabric 1.17
  const Node loaded({{"provider", "ofi:tcp"}});
  const auto server = [](int line) {
    Node node({{"provider", "ofi:tcp"}});
    (void)node.worker.descriptor();
    for (int left = -full_queue; left < 8; ++left) {
      std::optional<DescriptorShortage> shortage;
      if (left >= 0) shortage.emplace(left);
      const std::uint16_t port = node.listener.port();
      REQUIRE(::write(line, &port, sizeof port) == sizeof port);
      char done = 0;
      node.progress_until([&] { return ::recv(line, &done, 1, MSG_DONTWAIT) == 1; });
      if (shortage) CHECK(sleeps_in(node.worker));
    }
  };
  const auto client = [](int line) {
    Node node({{"provider", "ofi:tcp"}});
    std::vector<Endpoint> peers;
    for (std::uint16_t port = 0; ::read(line, &port, sizeof port) == sizeof port;) {
      auto connect = node.worker.connect("127.0.0.1:" + std::to_string(port), {.timeout = 3s});
      if (connect.wait().ok()) {
        peers.push_back(connect.get());
      } else {
        CHECK(connect.status() == Mentions{"open files"});
      }
      REQUIRE(::write(line, "", 1) == 1);
    }
    CHECK(std::ssize(peers) > full_queue);
  };
  CHECK(run_processes(server, client) == "");
}

}  // namespace heddle::test
