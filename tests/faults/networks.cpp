// Two hosts, with what real networks put between them. The providers are the default unless a case names one.
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>

#include <filesystem>
#include <fstream>
#include <list>
#include <sstream>
#include <thread>

#include "faults/link.hpp"
#include "heddle/heddle.hpp"
#include "support/buffer.hpp"
#include "support/checks.hpp"
#include "support/processes.hpp"

namespace heddle::test {
namespace {

using namespace std::chrono_literals;

Settings with_secret() { return Settings().set("security.secret", "the secret of this test"); }

/// A process at one end of the link. The server is at the first.
struct Host {
  Host(int socket, const Settings& settings)
      : line(socket), context(settings, [this](LogLevel, std::string_view text) { log += text; }), worker(context) {}

  /// Returns once the other has called it too, making progress meanwhile.
  void meet() {
    char token = 0;
    REQUIRE(::send(line, &token, 1, MSG_NOSIGNAL) == 1);
    for (pollfd news{.fd = line, .events = POLLIN}; ::poll(&news, 1, 1) == 0;) worker.progress();
    REQUIRE(::recv(line, &token, 1, 0) == 1);
  }

  int line;
  std::string log;
  Context context;
  Worker worker;
};

/// Sends each active message's payload back under the tag 1.
void echo_on(Worker& worker) {
  worker.set_handler(1, [](Message message) {
    const auto bytes = std::make_shared<std::vector<std::byte>>(message.size());
    message.receive_into(*bytes).then([bytes, sender = message.sender()](const Status&, Received) mutable {
      sender.send(1, *bytes).then([bytes](const Status&) {});
    });
  });
}

void check_echoes(Endpoint peer, std::string_view provider = "tcp") {
  CHECK(peer.info().provider == provider);
  for (const std::size_t size : {8, 100'000, 3'000'000}) {
    Buffer out(size, 1);
    Buffer in(size);
    auto send = peer.send_active(1, {}, out.bytes());
    CHECK(peer.recv(1, in.bytes()).wait() == Code::ok);
    CHECK(send.wait() == Code::ok);
    CHECK(in.fault(1) == "");
  }
  CHECK(peer.close().wait() == Code::ok);
}

/// The server echoes at `address` while `client` runs, and then its log is checked.
void visit(const Link& link, const std::array<Settings, 2>& settings, const std::string& address,
           const std::function<void(Host&)>& client, const std::string& logged = "") {
  const auto serve = [&](int line) {
    link.enter(0);
    Host host(line, settings[0]);
    echo_on(host.worker);
    const Listener listener = host.worker.listen(address);
    for (int step = 0; step < 2; ++step) host.meet();
    for (int look = 0; look < 1000 && !logged.empty() && host.log.empty(); ++look) host.worker.wait_for(10ms);
    CHECK(host.log.empty() == logged.empty());
    CHECK(host.log == Mentions{logged});
  };
  const auto call = [&](int line) {
    link.enter(1);
    Host host(line, settings[1]);
    host.meet();
    client(host);
    host.meet();
  };
  CHECK(run_processes(serve, call) == "");
}

bool has_loaded(std::string_view library) {
  std::ostringstream maps;
  maps << std::ifstream("/proc/self/maps").rdbuf();
  return maps.str().find(library) != std::string::npos;
}

/// Gives a name its addresses, for this process alone.
void name_host(const std::string& name, const std::vector<std::string>& addresses) {
  REQUIRE(::unshare(CLONE_NEWNS) == 0);
  REQUIRE(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0);
  const std::filesystem::path file = std::filesystem::temp_directory_path() / ("hosts-" + std::to_string(::getpid()));
  std::ofstream hosts(file);
  for (const std::string& address : addresses) hosts << address << ' ' << name << '\n';
  hosts.close();
  REQUIRE(::mount(file.c_str(), "/etc/hosts", nullptr, MS_BIND, nullptr) == 0);
  std::filesystem::remove(file);
}

}  // namespace

TEST_CASE("four workers serve through the one port that a firewall opens") {
  const Link link;
  link.cut_except("4000");
  const auto serve = [&](int line) {
    link.enter(0);
    Host host(line, with_secret());
    std::list<Worker> workers;
    std::vector<Mailbox> mailboxes;
    for (int count = 0; count < 4; ++count) {
      echo_on(workers.emplace_back(host.context));
      mailboxes.push_back(workers.back().mailbox());
    }
    const auto in_turn = [&, next = 0U](auto, auto) mutable { return mailboxes[next++ % 4]; };
    const Listener listener = host.worker.listen(":4000", {.assign = in_turn});
    {
      std::list<std::jthread> threads;
      for (Worker& worker : workers) {
        threads.emplace_back([&](const std::stop_token& stop) {
          while (!stop.stop_requested()) worker.wait_for(10ms);
        });
      }
      for (int step = 0; step < 2; ++step) host.meet();
    }
    for (const Worker& worker : workers) CHECK(worker.counters().messages_received == 2 * 3);
    if (!std::filesystem::exists("/sys/class/infiniband")) CHECK_FALSE(has_loaded("libfabric"));
  };
  const auto call = [&](int line) {
    link.enter(1);
    Host host(line, with_secret());
    host.meet();
    for (int count = 0; count < 8; ++count) check_echoes(host.worker.connect("192.0.2.1:4000").get());
    host.meet();
  };
  CHECK(run_processes(serve, call) == "");
}

TEST_CASE("a provider that needs a port of its own names it, and the next provider is tried") {
  const Link link;
  link.cut_except("4000");
  const Settings both = with_secret().set("provider", "ofi:tcp,tcp").set("connect.timeout", "3s");
  visit(link, {both, both}, ":4000", [](Host& host) {
    check_echoes(host.worker.connect("192.0.2.1:4000").get());
    Worker worker(Context(with_secret().set("provider", "ofi:tcp")));
    const Status status = worker.connect("192.0.2.1:4000", {.timeout = 1s}).wait();
    CHECK(status == Code::timed_out);
    CHECK(status == Mentions{"cannot connect to 192.0.2.1:4000, while trying ofi:tcp"});
    CHECK(status == Mentions{"also needs to reach 192.0.2.1:"});
    CHECK(status != Mentions{"must make progress"});
  });
}

TEST_CASE("a server behind NAT is reached through its mapped port") {
  const Link link;
  // The client has no route to the server's own address, and the server does not see the client's.
  link.run_at(0,
              "ip address add 198.51.100.7/32 dev lo && ip route add 203.0.113.1 dev wire && nft 'table ip nat { "
              "chain pre { type nat hook prerouting priority -100; tcp dport 9000 dnat to 198.51.100.7:4000; }; "
              "chain in { type nat hook input priority 100; snat to 203.0.113.1; }; }'");
  visit(link, {with_secret(), with_secret()}, "198.51.100.7:4000",
        [](Host& host) { check_echoes(host.worker.connect("192.0.2.1:9000").get()); });
}

TEST_CASE("hosts that have only IPv6 connect") {
  const Link link(true);
  visit(link, {with_secret(), with_secret()}, ":4000",
        [](Host& host) { check_echoes(host.worker.connect("[2001:db8::1]:4000").get()); });
}

TEST_CASE("a name's address that drops packets does not keep the next one waiting, and a failure names each") {
  const Link link;
  link.run_at(0,
              "ip address add 192.0.2.3/24 dev wire && nft 'table ip wall { chain in { type filter hook input "
              "priority 0; ip daddr 192.0.2.3 drop; }; }'");
  visit(link, {with_secret(), with_secret()}, ":4000", [](Host& host) {
    // This order survives the resolver's sorting, which prefers the longest prefix in common with our own address.
    name_host("twofold", {"192.0.2.3", "192.0.2.1"});
    Endpoint peer = host.worker.connect("twofold:4000").get();
    CHECK(peer.info().peer_address == "192.0.2.1:4000");
    check_echoes(peer);

    const Status status = host.worker.connect("twofold:4001", {.timeout = 1s}).wait();
    CHECK(status == Code::timed_out);
    CHECK(status == Mentions{"twofold:4001 (192.0.2.3:4001 and 192.0.2.1:4001), while dialling"});
    CHECK(status == Mentions{"a firewall may drop"});
    CHECK(status == Mentions{"192.0.2.1:4001: the control socket: Connection refused"});
  });
}

TEST_CASE("with no secret, a listener refuses other hosts and both sides say what mends that") {
  const Link link;
  const auto is_refused = [](Host& host) {
    const Status status = host.worker.connect("192.0.2.1:4000").wait();
    CHECK(status == Code::access_denied);
    CHECK(status == Mentions{"HEDDLE_SECURITY_SECRET_FILE=FILE"});
    CHECK(status == Mentions{"HEDDLE_SECURITY_OPEN=true"});
  };
  visit(link, {}, ":4000", is_refused, "HEDDLE_SECURITY_SECRET_FILE=FILE");
  visit(link, {Settings().set("security.open", "true"), {}}, ":4000",
        [](Host& host) { check_echoes(host.worker.connect("192.0.2.1:4000").get()); });
}

TEST_CASE("an open listener tells only a dialler with the secret what devices it has") {
  const Link link;
  const auto refusal_of = [](Host& host) { return host.worker.connect("192.0.2.1:4000").wait(); };
  Settings server =
      Settings().set("provider", "ofi:tcp,tcp").set("ofi.device", "private0").set("security.open", "true");
  visit(
      link, {server, Settings().set("provider", "ofi:tcp")}, ":4000",
      [&](Host& host) {
        const Status status = refusal_of(host);
        CHECK(status == Mentions{"no usable device"});
        CHECK(status != Mentions{"private0"});
      },
      "without a provider in common");
  server.set("security.secret", with_secret().get("security.secret"));
  visit(
      link, {server, with_secret().set("provider", "ofi:tcp")}, ":4000",
      [&](Host& host) { CHECK(refusal_of(host) == Mentions{"private0"}); }, "without a provider in common");
}

TEST_CASE("with no secret, a listener admits a dialler from any address of its own host") {
  const Link link;
  link.run_at(1, "ip address add 198.51.100.7/32 dev wire");
  Worker worker{Context(Settings().set("provider", "tcp"))};
  echo_on(worker);
  const Listener listener = worker.listen(":4000");
  check_echoes(worker.connect("192.0.2.2:4000", {.from = "198.51.100.7"}).get());
  check_echoes(worker.connect("127.0.0.1:4000", {.from = "127.0.0.9"}).get());
}

}  // namespace heddle::test
