#pragma once

#include <functional>
#include <thread>

#include "client.hpp"

namespace blockstore {

/// A client on a thread of its own, which runs the requests of any other threads side by side.
class ClientThread {
 public:
  using Request = std::function<heddle::Task<>(Client&)>;

  /// Waits for the server's first answer. Throws.
  ClientThread(const heddle::Context& context, const ClientOptions& options);
  ClientThread(const ClientThread&) = delete;
  ClientThread& operator=(const ClientThread&) = delete;
  /// No request may be under way.
  ~ClientThread();

  [[nodiscard]] std::uint64_t capacity() const { return client_.capacity(); }
  /// Returns once the request has ended, and throws if it has failed.
  void run(const Request& request);

 private:
  template <class Job>
  heddle::Status post(Job job);

  heddle::Worker worker_;
  heddle::Mailbox mailbox_ = worker_.mailbox();
  Client client_;
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace blockstore
