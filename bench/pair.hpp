// Two contexts in one process, connected over loopback, for benchmarks of the public API.
#pragma once

#include <stdexcept>
#include <thread>

#include "heddle/heddle.hpp"

namespace heddle::bench {

inline void require(bool holds, const char* problem) {
  if (!holds) throw std::runtime_error(problem);
}

struct Side {
  Context context;
  Worker worker{context};
  Endpoint peer;
};

/// Runs each script on a thread of its own, with a connected side. An error on one side ends the other.
template <class Server, class Client>
void run_pair(const Settings& settings, Server serve, Client use) {
  std::exception_ptr failures[2];
  const auto run = [](Side& side, auto connect, auto script, std::exception_ptr& failure) {
    try {
      side.peer = connect.get();
      script(side);
      side.peer.close().get();
    } catch (...) {
      failure = std::current_exception();
      side.peer.abort();
    }
  };
  Side server{Context(settings)};
  Side client{Context(settings)};
  Listener listener = server.worker.listen("127.0.0.1:0");
  auto dial = client.worker.connect(listener.address());
  const auto accept = [&] {
    auto accepted = listener.accept();
    if (!accepted.wait_for(std::chrono::seconds(60)).ok()) accepted.cancel();
    return accepted;
  };
  std::thread other([&] { run(server, accept(), serve, failures[1]); });
  run(client, std::move(dial), use, failures[0]);
  other.join();
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace heddle::bench
