#pragma once

#include <chrono>
#include <initializer_list>
#include <string>

#include "heddle/heddle.hpp"
#include "support/checks.hpp"

namespace heddle::test {

using namespace std::chrono_literals;
using Changes = std::initializer_list<std::pair<const char*, const char*>>;

/// A worker that listens on loopback, with a context and a log of its own.
struct Node {
  explicit Node(Changes overrides = {}, const ListenOptions& options = {})
      : context(settings_with(overrides), [this](LogLevel, std::string_view text) { log.append(text).append("\n"); }),
        worker(context),
        listener(worker.listen("127.0.0.1:0", options)) {}

  static Settings settings_with(Changes overrides) {
    Settings settings;
    settings.set("provider", "tcp");
    for (const auto& [key, value] : overrides) settings.set(key, value);
    return settings;
  }

  /// Dials another node of this process, driving both.
  Operation<Endpoint> dial(Node& server, const ConnectOptions& options = {}) {
    auto connect = worker.connect(server.listener.address(), options);
    while (connect.wait_for(1ms) == Code::pending) server.worker.progress();  // bounded by connect.timeout
    return connect;
  }

  template <class Done>
  void progress_until(Done done) {
    const auto deadline = std::chrono::steady_clock::now() + 60s;
    while (!done()) {
      REQUIRE(std::chrono::steady_clock::now() < deadline);
      worker.progress();
    }
  }

  std::string log;
  Context context;
  Worker worker;
  Listener listener;
};

/// A node that has dialled itself.
struct Loop : Node {
  Endpoint near = worker.connect(listener.address()).get();
  Endpoint far = listener.accept().get();
};

}  // namespace heddle::test
