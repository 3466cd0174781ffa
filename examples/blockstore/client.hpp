#pragma once

#include <chrono>
#include <string>

#include "protocol.hpp"

namespace blockstore {

struct ClientOptions {
  std::string address;
  double timeout = 30;  ///< Seconds for a request, with all its attempts.
  bool retry = false;   ///< Whether a request is repeated when its connection is lost.
};

/// The requests of one store, at any offset and of any length. Used on its worker's thread.
///
/// They throw `heddle::Error`. Those that are under way together are not ordered, but a write that has ended, in any
/// way, never lands on top of one that starts later.
class Client {
 public:
  /// Waits for the server's first answer.
  Client(heddle::Worker& worker, const ClientOptions& options);

  [[nodiscard]] std::uint64_t capacity() const { return info_.capacity; }
  [[nodiscard]] heddle::Endpoint endpoint() const { return calls_.endpoint(); }

  heddle::Task<> read(std::uint64_t offset, heddle::MutableBytes buffer);
  heddle::Task<> write(std::uint64_t offset, heddle::Bytes data);
  /// Makes the writes that have succeeded, any client's, survive a power cut.
  heddle::Task<> sync();
  heddle::Task<std::string> metrics();

 private:
  using Clock = std::chrono::steady_clock;

  /// The time that one request has, and the last connection that it lost.
  struct Attempts {
    Clock::time_point deadline;
    heddle::Status loss;
    [[nodiscard]] heddle::rpc::CallOptions options() const { return {.timeout = deadline - Clock::now()}; }
  };

  [[nodiscard]] Attempts begin() const;
  heddle::Task<heddle::rpc::Reply> repeat(const heddle::rpc::Method& method, Attempts attempts,
                                          std::uint64_t offset = 0, heddle::MutableBytes buffer = {});
  heddle::Operation<> pause_or_throw(const heddle::Status& failure, Attempts& attempts);

  heddle::Worker* worker_;
  ClientOptions options_;
  heddle::rpc::Client calls_;
  Info info_{};
  std::uint64_t epoch_ = 0;
  std::uint64_t doubts_ = 1;  // writes that the server may yet make; the first stands for those of earlier clients
  std::uint64_t fenced_ = 0;  // how many of those a fence has followed
};

}  // namespace blockstore
