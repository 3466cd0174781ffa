#pragma once

#include <optional>

#include "api/node.hpp"
#include "security/relay.hpp"

namespace heddle::test {

inline constexpr const char* secret = "f00dfeedc0ffee5ca1ab1e0ddba11ad5";
inline constexpr const char* other_secret = "f00dfeedc0ffee5ca1ab1e0ddba11ad6";
inline constexpr const char* greeting = "a private greeting";
inline constexpr std::pair with_secret{"security.secret", secret};
inline constexpr std::pair verbose{"log.level", "debug"};

/// A server and a client in one thread, with a relay between them.
struct Scene {
  explicit Scene(Changes servers = {with_secret, verbose}, Changes clients = {with_secret, verbose})
      : server(servers, {.screen = [this](auto, auto) { return ++greetings_seen, std::nullopt; }}), client(clients) {}
  Scene(const Scene&) = delete;
  Scene& operator=(const Scene&) = delete;
  ~Scene() { CHECK_FALSE(server.log + client.log == Mentions{"f00dfeed"}); }

  void until(const std::function<bool()>& done) {
    client.progress_until([&] {
      relay.pass_on();
      server.worker.progress();
      return done();
    });
  }
  template <class Operation>
  Status finish(Operation&& operation) {
    until([&] { return operation.ready(); });
    CHECK_FALSE(operation.status() == Mentions{"f00dfeed"});
    return operation.status();
  }

  Operation<Endpoint> start_dial(const std::string& address) {
    return client.worker.connect(address, {.greeting = greeting});
  }
  Status dial() {
    auto connect = start_dial(relay.address());
    if (!finish(connect).ok()) return connect.status();
    near = connect.get();
    far = server.listener.accept().get();
    return {};
  }
  void until_dropped(std::uint64_t count) {
    until([&] { return server.worker.counters().dropped_diallers >= count; });
  }

  int greetings_seen = 0;
  Node server;
  Node client;
  Relay relay{server.listener.port()};
  Endpoint near;
  Endpoint far;
};

}  // namespace heddle::test
