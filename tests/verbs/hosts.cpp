// Field cases through the public API, between the devices of hosts.toml.
#include <string>

#include "conformance/side.hpp"

namespace heddle::test {
namespace {

/// A worker on one device, with all that it has logged.
struct Host {
  Host(const std::string& device, const std::string& path)
      : context(Settings::load()
                    .set("provider", "verbs")
                    .set("verbs.device", device)
                    .set("verbs.path", path)
                    .set("verbs.ack_timeout", "10")
                    .set("log.level", "debug"),
                [this](LogLevel, std::string_view message) { log.append(message).append("\n"); }),
        worker(context),
        listener(worker.listen("127.0.0.1:0")) {}

  std::string log;
  Context context;
  Worker worker;
  Listener listener;
};

template <class T>
Status finish(Operation<T>& operation, Host& first, Host& second) {
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  while (!operation.ready() && std::chrono::steady_clock::now() < deadline) {
    first.worker.progress();
    second.worker.progress();
  }
  REQUIRE(operation.ready());
  return operation.status();
}

struct Link {
  Link(Host& client_host, Host& server_host) : client(client_host), server(server_host) {
    auto dialled = client.worker.connect(server.listener.address());
    auto accepted = server.listener.accept();
    REQUIRE(finish(dialled, client, server) == Code::ok);
    REQUIRE(finish(accepted, client, server) == Code::ok);
    from = dialled.get();
    to = accepted.get();
  }

  void check_transfer() {
    Buffer out(large, 1);
    Buffer in(large);
    auto received = to.recv(any_tag, in.bytes());
    auto sent = from.send(0, out.bytes());
    CHECK(finish(received, client, server) == Code::ok);
    CHECK(finish(sent, client, server) == Code::ok);
    CHECK(in.fault(1) == "");
  }

  Host& client;
  Host& server;
  Endpoint from;
  Endpoint to;
};

}  // namespace

TEST_CASE("H6: a connection takes the smaller of two MTUs, and others keep theirs") {
  for (const std::string path : {"mlx5", "generic"}) {
    CAPTURE(path);
    Host server("wide", path);
    Host narrow("narrow", path);
    Host wide("wide", path);
    server.log.clear();
    Link unequal(narrow, server);
    CHECK(server.log == Mentions{"with MTU 1024"});
    server.log.clear();
    Link equal(wide, server);
    CHECK(server.log == Mentions{"with MTU 4096"});
    unequal.check_transfer();
    equal.check_transfer();
  }
}

TEST_CASE("H8: when every data packet is lost, the error names the peer, device, GIDs and MTU") {
  for (const std::string path : {"mlx5", "generic"}) {
    CAPTURE(path);
    Host server("wide", path);
    Host client("cut_off", path);
    Link link(client, server);
    Buffer out(64, 1);
    link.from.send(0, out.bytes()).detach();
    auto flushed = link.from.flush();
    const Status status = finish(flushed, client, server);
    CHECK(status == Code::peer_lost);
    for (const std::string part :
         {server.listener.address().c_str(), "cut_off", "fe80::200:0:0:3", "fe80::200:0:0:1", "MTU 4096"}) {
      CHECK(status == Mentions{part});
    }
  }
}

}  // namespace heddle::test
