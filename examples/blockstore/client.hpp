#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "protocol.hpp"

namespace blockstore {

/// A connection to a block server, and a buffer that the server can reach. Used by one thread at a time.
///
/// Calls throw `heddle::Error` once a request has failed, the server is lost, or it has been silent for 30 s. Requests
/// that are under way together are not ordered.
class Client {
 public:
  /// Runs inside a later call, once the request has succeeded. It must not call the client.
  using Callback = std::function<void()>;

  Client(const heddle::Context& context, const std::string& address, std::size_t buffer_size);

  [[nodiscard]] heddle::MutableBytes buffer() const { return memory_.bytes(); }
  [[nodiscard]] std::uint64_t capacity() const { return welcome_->capacity; }
  [[nodiscard]] std::size_t slots() const { return callbacks_.size(); }
  [[nodiscard]] const heddle::EndpointInfo& info() const { return server_.info(); }

  /// `part` lies in `buffer()`. These wait while all slots are taken.
  void read(std::uint64_t offset, heddle::MutableBytes part, Callback done = {});
  void write(std::uint64_t offset, heddle::Bytes part, Callback done = {});
  /// Has the server make the writes that have succeeded survive a power cut.
  void sync();

  /// Waits until no more than `most` requests are under way.
  void drain(std::size_t most = 0);
  /// Drains, and says goodbye.
  void close();

 private:
  void post(Kind kind, std::uint64_t offset, heddle::Bytes part, Callback done);
  void hear(const heddle::Message& message);
  void wait();

  std::optional<Welcome> welcome_;
  heddle::Status failure_;
  std::vector<std::optional<Callback>> callbacks_;  // by ticket
  std::vector<std::uint16_t> free_tickets_;
  heddle::Memory memory_;  // outlives the worker, so that no late put can land in freed memory
  heddle::Worker worker_;
  heddle::Endpoint server_;
  heddle::Region region_;
  heddle::Key key_;
};

}  // namespace blockstore
