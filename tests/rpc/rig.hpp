#pragma once

#include <atomic>
#include <map>
#include <thread>

#include "heddle/heddle.hpp"
#include "support/buffer.hpp"
#include "support/checks.hpp"

namespace heddle::test {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Pending = Operation<rpc::Reply>;
using Overrides = std::map<std::string, std::string>;

/// Over every provider's rendezvous threshold.
inline constexpr std::size_t large = (1 << 20) + 4099;

inline Bytes text(std::string_view words) { return std::as_bytes(std::span(words)); }
inline std::string text_of(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

/// A service and a client, on a worker each, in one thread. The service has "echo", and "hold", which keeps its calls.
struct Rig {
  explicit Rig(const rpc::ServiceOptions& serving = {}, const rpc::ClientOptions& calling = {},
               const Overrides& overrides = {})
      : context(settings_with(overrides)),
        service(*server_worker, serving),
        address(service.listen("127.0.0.1:0")),
        client(*client_worker, address, calling) {
    add_methods(service);
  }

  static Settings settings_with(const Overrides& overrides) {
    // On a loaded machine, any peer may be silent for a second.
    Settings settings = Settings::load().set("peer.grace", "60s");
    for (const auto& [key, value] : overrides) settings.set(key, value);
    return settings;
  }

  void add_methods(rpc::Service& to) {
    to.handle("echo", [](const rpc::Call& call) { call.reply(call.request()); });
    to.handle("hold", [this](rpc::Call call) { held.push_back(std::move(call)); });
  }

  /// Drives these workers, or else both.
  template <class Done>
  void until(Done done, std::initializer_list<Worker*> workers = {}) {
    const auto deadline = Clock::now() + 60s;
    while (!done()) {
      if (Clock::now() > deadline) FAIL("it did not happen within a minute");
      std::size_t events = 0;
      for (Worker* worker : workers) events += worker->progress();
      if (workers.size() == 0 && server_worker) events += server_worker->progress();
      if (workers.size() == 0 && client_worker) events += client_worker->progress();
      if (events == 0) std::this_thread::sleep_for(20us);
    }
  }
  template <class T>
  Status finish(Operation<T>& operation) {
    until([&] { return operation.ready(); });
    return operation.status();
  }
  template <class T>
  Status finish(Operation<T>&& operation) {
    return finish(operation);
  }
  void until_held(std::size_t count) {
    until([&] { return held.size() == count; });
  }

  /// For what blocks the client's thread until the server has answered.
  template <class Action>
  void while_serving(Action action) {
    const std::jthread server([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) server_worker->wait_for(1ms);
    });
    action();
  }

  /// The client's first connection still works, and neither side holds anything.
  void check_unharmed() {
    CHECK(finish(client.call("echo")) == Code::ok);
    until([&] { return served().calls == 0 && client.metrics().counters().calls == 0; });
    CHECK(served().bytes == 0);
    CHECK(client.metrics().counters().connections == 1);
  }
  [[nodiscard]] rpc::CallCounters served() const { return service.metrics().counters(); }

  Context context;
  std::optional<Worker> server_worker{std::in_place, context};
  std::optional<Worker> client_worker{std::in_place, context};
  std::vector<rpc::Call> held;
  rpc::Service service;
  std::string address;
  rpc::Client client;
};

}  // namespace heddle::test
