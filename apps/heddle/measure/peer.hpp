#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "heddle/endpoint.hpp"
#include "heddle/worker.hpp"
#include "measure/watchdog.hpp"

namespace heddle::app {

/// What a message is for. It is the top byte of the tag, and the rest holds a number, so most messages are empty.
///
///     at first:  key                           from each side that is a target of puts or gets
///     each pass: begin(size) >  < ready  ...the test's own messages...  stop >  < done(transfers checked)
///     at last:   finish >  report >
enum class Kind : std::uint8_t {
  key = 1,
  begin,
  ready,
  data,
  batch,
  stop,
  arrived,
  done,
  finish,
  report,
  complaint = 0x80,  ///< At any time: why the sender is giving up.
};

/// The other side of a run. Every call throws `Error` on failure, with the peer's own reason if it gave one.
class Peer {
 public:
  static constexpr int kind_shift = 56;

  /// `name` is "client" or "server".
  Peer(Worker& worker, Endpoint endpoint, std::string_view name, Watchdog& watchdog);

  static constexpr Tag tag_of(Kind kind, std::uint64_t number = 0) {
    return Tag{static_cast<std::uint8_t>(kind)} << kind_shift | number;
  }
  static constexpr Kind kind_of(const Received& message) { return static_cast<Kind>(message.tag >> kind_shift); }
  static constexpr std::uint64_t number_of(const Received& message) {
    return message.tag & ((Tag{1} << kind_shift) - 1);
  }

  Operation<> send(Tag tag, Bytes data) {
    return post([&] { return endpoint_.send(tag, data); });
  }
  Operation<> put(Bytes data, const Key& key, std::uint64_t offset) {
    return post([&] { return endpoint_.put(data, key, offset); });
  }
  Operation<> get(MutableBytes buffer, const Key& key, std::uint64_t offset) {
    return post([&] { return endpoint_.get(buffer, key, offset); });
  }
  /// Takes the next message of any kind but a complaint, so that one out of turn is an error and not a hang.
  Operation<Received> receive(MutableBytes buffer = {}) { return endpoint_.recv({0, tag_of(Kind::complaint)}, buffer); }

  void await(Operation<> operation) { check(operation.wait()); }
  Received await(Operation<Received> operation) {
    check(operation.wait());
    return operation.result();
  }

  /// Waits until all that was posted has arrived.
  void flush() {
    await(post([&] { return endpoint_.flush(); }));
  }
  void signal(Kind kind, std::uint64_t number = 0) { await(send(tag_of(kind, number), {})); }
  /// Waits for an empty message of this kind, and returns its number.
  std::uint64_t expect(Kind kind);

  void require(const Received& message, Kind kind, std::size_t length) {
    if (kind_of(message) != kind || message.length != length) [[unlikely]] {
      reject(message);
    }
  }
  [[noreturn]] void reject(const Received& message);

  /// Tells the peer why the run ends, then throws. Call it before unwinding, which may abort the connection.
  [[noreturn]] void fail(const Status& reason);

  [[nodiscard]] Endpoint& endpoint() { return endpoint_; }
  [[nodiscard]] Watchdog& watchdog() { return *watchdog_; }

 private:
  struct Complaint {
    std::array<char, 1024> text{};
    std::size_t length = 0;
  };

  template <class Post>
  Operation<> post(const Post& attempt) {
    for (;;) {
      Operation<> operation = attempt();
      if (!operation.ready() || operation.status().code() != Code::full) [[likely]] {
        return operation;
      }
      await(endpoint_.writable());
    }
  }

  void check(const Status& status) {
    if (!status.ok()) [[unlikely]] {
      explain(status);
    }
    watchdog_->feed();
  }
  [[noreturn]] void explain(const Status& status);

  Endpoint endpoint_;
  std::string name_;
  Watchdog* watchdog_;
  std::shared_ptr<Complaint> complaint_ = std::make_shared<Complaint>();  // shared with the receive that fills it
  bool failed_ = false;
};

}  // namespace heddle::app
