#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "heddle/endpoint.hpp"
#include "heddle/worker.hpp"
#include "measure/waiter.hpp"
#include "measure/watchdog.hpp"

namespace heddle::app {

/// What a message is for. It is the top byte of the tag, and the rest holds a number, so most messages are empty.
///
///     at first:  < gpu                       if the server has its buffers on one
///                key                         from each side that is a target of puts, gets or atomics
///     each pass: begin(size) >  < ready  ...the flow of each connection...  < done
///     at last:   finish >  < rails  report >
///
/// A flow is data or batches, and then `stop` or `cut`. After `go`, one comes from the server too.
enum class Kind : std::uint8_t {
  key = 1,
  begin,
  ready,
  go,          ///< With the iterations.
  batch_done,  ///< Answers `batch`.
  done,        ///< With a `ServerTotals`, and its `GpuPath` as the number.
  finish,
  rails,  ///< The server's `RailTotals`, as JSON.
  report,
  gpu,  ///< A `ServerGpu`, as JSON.

  in_flow = 0x40,
  data,
  batch,  ///< With how many slots the target is to check or fill.
  alive,  ///< One-sided transfers go on.
  stop,
  cut,  ///< A stop before the iterations were used up, which ends the opposite flow too.

  /// At any time: why the sender is giving up. An active message, since a receive that stood waiting would slow others.
  failure = 0x80,
};

/// The server's part in a pass.
struct ServerTotals {
  std::uint64_t iterations;
  std::uint64_t verified;
  double cpu_percent;
};
static_assert(sizeof(ServerTotals) == 24);

/// What the connections of one thread share.
struct ThreadState {
  Worker* worker;
  Waiter waiter;
  Watchdog* watchdog;
  std::string_view peer_name;  ///< "client" or "server".
  std::array<char, 1024> failure_text{};
  Status cause;  ///< Why the connections were aborted here.
  bool has_sent_failure = false;

  void abort(const Status& why);
  void receive_failure(Message message);
};

/// The other end of one connection. Every call throws `Error` on failure, with the peer's own reason if it gave one.
class Peer {
 public:
  static constexpr int kind_shift = 56;

  /// `thread_state` must outlive its worker.
  Peer(ThreadState& thread_state, Endpoint endpoint);

  static constexpr Tag tag_of(Kind kind, std::uint64_t number = 0) {
    return Tag{static_cast<std::uint8_t>(kind)} << kind_shift | number;
  }
  static constexpr Kind kind_of(const Received& message) { return static_cast<Kind>(message.tag >> kind_shift); }
  static constexpr std::uint64_t number_of(const Received& message) {
    return message.tag & ((Tag{1} << kind_shift) - 1);
  }

  /// Calls `attempt` with the endpoint, again if the backlog was full.
  template <class Attempt>
  [[gnu::always_inline]] auto post(const Attempt& attempt) {
    for (;;) {
      auto operation = attempt(endpoint_);
      if (!operation.ready() || operation.status().code() != Code::full) [[likely]] {
        return operation;
      }
      await(endpoint_.writable());
    }
  }
  Operation<> send(Tag tag, Bytes data) {
    return post([&](Endpoint& peer) { return peer.send(tag, data); });
  }
  /// These take the next message of any kind in their class, so that one out of turn is an error and not a hang.
  Operation<Received> receive(MutableBytes buffer = {}) { return endpoint_.recv({0, class_mask}, buffer); }
  Operation<Received> receive_from_flow(MutableBytes buffer) {
    return endpoint_.recv({tag_of(Kind::in_flow), class_mask}, buffer);
  }

  template <class T>
  [[gnu::always_inline]] T await(Operation<T>&& operation) {
    if (!operation.ready()) thread_state_->waiter.until_ended(operation);
    check(operation.status());
    if constexpr (!std::is_void_v<T>) return operation.result();
  }

  Operation<> begin_flush() {
    return post([](Endpoint& peer) { return peer.flush(); });
  }
  void signal(Kind kind, std::uint64_t number = 0) { await(send(tag_of(kind, number), {})); }
  /// Waits for a message of this kind that fills `body`, and returns its number.
  std::uint64_t expect(Kind kind, MutableBytes body = {});

  /// Waits for a message of this kind, of up to 64 KiB, that `decode` takes.
  template <class Decode>
  auto expect_text(Kind kind, Decode decode) {
    std::string text(std::size_t{64} * 1024, '\0');
    const Received message = await(receive(std::as_writable_bytes(std::span(text))));
    text.resize(message.length);
    auto decoded = decode(text);
    if (kind_of(message) != kind || !decoded) reject(message);
    return std::move(*decoded);
  }
  void send_text(Kind kind, std::string_view text) { await(send(tag_of(kind), std::as_bytes(std::span(text)))); }

  void require(const Received& message, Kind kind, std::size_t length) {
    if (kind_of(message) != kind || message.length != length) [[unlikely]] {
      reject(message);
    }
  }
  [[noreturn]] void reject(const Received& message);

  /// Tells the peer why the run ends, once for each thread. Call it before unwinding, which may abort the connection.
  void send_failure(const Status& reason);
  /// Likewise, and then throws.
  [[noreturn]] void fail(const Status& reason);

  [[nodiscard]] bool is_gone() const { return ending_.ready(); }
  [[noreturn]] void fail_as_gone();

  [[nodiscard]] Endpoint& endpoint() { return endpoint_; }
  [[nodiscard]] ThreadState& thread_state() { return *thread_state_; }

 private:
  static constexpr Tag class_mask = Tag{static_cast<std::uint8_t>(Kind::in_flow)} << kind_shift;

  void check(const Status& status) {
    if (!status.ok()) [[unlikely]] {
      explain(status);
    }
    thread_state_->watchdog->feed();
  }
  [[noreturn]] void explain(const Status& status);

  ThreadState* thread_state_;
  Endpoint endpoint_;
  Operation<> ending_;
};

}  // namespace heddle::app
