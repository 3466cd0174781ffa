// Drives the verbs provider through the public API, with both ends of each connection in this process.
#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "heddle/heddle.hpp"
#include "rig.hpp"
#include "spy.hpp"
#include "support/buffer.hpp"

namespace heddle::test {

/// Over the copy limit, so that it is registered.
inline constexpr std::size_t registered_size = 100'003;

/// A worker on one device, with all that it has logged.
struct Host {
  Host(const std::string& device, const std::string& path, const Overrides& overrides = {});

  std::string log;
  Context context;
  Worker worker;
  std::optional<Listener> listener;  ///< From the first time that it is dialled.
};

/// Makes progress on the hosts until `done`, for a minute at most.
void drive(const std::vector<Host*>& hosts, const std::function<bool()>& done);

/// A connection between two hosts.
struct Pair {
  /// Nothing is connected yet.
  Pair(Host& client_host, Host& server_host) : client(client_host), server(server_host) {}
  static Pair connected(Host& client, Host& server);

  Status dial();

  template <class T>
  Status finish(Operation<T>& operation) {
    drive({&client, &server}, [&] { return operation.ready(); });
    return operation.status();
  }

  /// Sends a message that is copied, and one that is read from registered memory.
  void check_messages(std::size_t longest = registered_size);

  Host& client;
  Host& server;
  Endpoint from;
  Endpoint to;
};

/// Posts operations of every kind from a pair's client, and records each time that one ends.
class Traffic {
 public:
  explicit Traffic(Pair& pair);

  void post(std::size_t rounds);
  [[nodiscard]] bool has_ended() const { return endings_ >= outcomes_.size(); }
  /// Checks that each operation has ended once, and gives the statuses of those that failed.
  [[nodiscard]] std::vector<Status> failures() const;

 private:
  template <class T>
  void track(Operation<T> operation);

  Pair& pair_;
  Buffer source_;
  Buffer fetched_;
  Buffer target_;
  Region region_;
  Key key_;
  std::deque<std::vector<Status>> outcomes_;
  std::size_t endings_ = 0;
};

/// When it ends, checks that every descriptor and every object of a device that came meanwhile has gone.
class NoLeaks {
 public:
  NoLeaks();
  NoLeaks(const NoLeaks&) = delete;
  NoLeaks& operator=(const NoLeaks&) = delete;
  ~NoLeaks();

 private:
  Spy spy_;
  std::size_t descriptors_;
};

}  // namespace heddle::test
