#pragma once

#include <optional>

#include "heddle/heddle.hpp"
#include "held_clock.hpp"
#include "row.hpp"

namespace heddle::bench {

/// A client and a server in one thread, with the row's connections between them.
struct Pair {
  /// The server chooses the provider. The client has the default settings, except in the polled rows.
  explicit Pair(const Row& row)
      : client_context(row.has("polled") ? with_provider(row) : Settings::load()), server_context(with_provider(row)) {
    const auto progress = [&] { (client.progress(), server.progress()); };
    Listener listener = server.listen("127.0.0.1:0");
    while (to_server.size() < row.peers()) {
      auto accepted = listener.accept();
      auto dialled = client.connect(listener.address());
      poll_until([&] { return accepted.ready() && dialled.ready(); }, progress);
      to_server.push_back(dialled.get());
      to_client.push_back(accepted.get());
    }
    require(!row.on_mlx5 || to_server.front().info().path == "mlx5", "the client did not take the mlx5 path");
    require(row.has("rendezvous") == (row.size >= to_server.front().info().rendezvous_threshold) || row.is_one_sided(),
            "the row's size is on the wrong side of the rendezvous threshold");
    clock.emplace();
    // For a while after a handshake, each turn looks at the control sockets.
    for (int turn = 0; turn < 1000; ++turn) progress();
  }

  static Settings with_provider(const Row& row) {
    // Left to itself, shm chooses its way to copy by the clock.
    return Settings::load().set("provider", row.on_mlx5 ? "verbs" : "shm").set("shm.cross_memory", "on");
  }

  Context client_context;
  Context server_context;
  Worker client{client_context};
  Worker server{server_context};
  std::vector<Endpoint> to_server;
  std::vector<Endpoint> to_client;
  std::optional<HeldClock> clock;
};

}  // namespace heddle::bench
