#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "heddle/rpc.hpp"

namespace heddle::app {

class Session;

/// One side of one connection's calls, for --op call. Up to `largest_copied` bytes go as the request, and more are lent
/// for the handler to read. A request arrives in host memory, so a run that uses a GPU lends all its bytes.
class Calls {
 public:
  /// With `echoes`, as many bytes come back in the same way, into the caller's sink. Otherwise replies are empty.
  Calls(Session& session, bool makes_calls, bool serves, bool echoes);
  Calls(const Calls&) = delete;
  Calls& operator=(const Calls&) = delete;

  /// Fills `data` and calls with it. The slot's last call must have ended.
  Operation<rpc::Reply> call(MutableBytes data, std::uint64_t slot);
  /// For the answer to the last call.
  void verify_echo(const rpc::Reply& reply, std::uint64_t size);

 private:
  /// Handlers may finish in any order, so a call tells which pattern its bytes have.
  using Number = std::uint64_t;

  void serve_copied(const rpc::Call& call);
  heddle::Task<> serve_lent(rpc::Call call);
  void verify(Bytes data, Number number);
  [[noreturn]] void fail(const Status& why);

  Session* session_;
  bool echoes_;
  std::uint64_t copy_limit_;
  Number next_ = 0;
  std::vector<std::vector<std::byte>> requests_;  ///< For each slot: its number, and then its bytes if they are copied.
  std::vector<std::uint64_t> free_slots_;         ///< Of the sink, if each call needs its own.
  std::optional<rpc::Service> service_;
  std::optional<rpc::Client> client_;
};

}  // namespace heddle::app
