// Channels of a real worker on a provider that only records. The test plays the peers and the device.
#pragma once

#include <deque>
#include <set>
#include <string>
#include <vector>

#include "support/checks.hpp"
#include "worker/engine.hpp"

namespace heddle::detail {

inline Bytes bytes_in(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string text_in(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

/// A worker whose only provider is the fake one.
class FakeWorker {
 public:
  static constexpr std::uint32_t max_message = 1024;
  static constexpr std::uint32_t max_transfer = 4096;
  static constexpr std::uint32_t slots = 256;
  static constexpr std::uint64_t usual =
      HEDDLE_CAP_ABORT | HEDDLE_CAP_ONE_SIDED | HEDDLE_CAP_REVOKE | HEDDLE_CAP_ATOMICS | HEDDLE_CAP_CHEAP_REGISTRATION;

  explicit FakeWorker(std::uint64_t capabilities = usual);
  FakeWorker(const FakeWorker&) = delete;
  FakeWorker& operator=(const FakeWorker&) = delete;
  ~FakeWorker() { shut_down(); }

  /// As a `Worker`'s destructor does.
  void shut_down();
  /// Makes turns until one does nothing.
  void settle() const {
    for (int turns = 0; turns < 1000 && engine->progress() != 0;) ++turns;
  }

  // The device always gives the lowest key that is free.
  std::set<std::uint64_t> remote_keys;  ///< Of the registrations that have a remote right.
  std::set<std::uint64_t> windows;      ///< The keys of those that have not been freed.
  bool has_windows_left = true;
  const Ref<Engine> engine;

 private:
  friend class FakeLane;

  struct Event {
    heddle_event_kind kind;
    void* owner;
    const void* context;
    std::string message;
  };

  static heddle_provider table();
  static std::size_t poll(heddle_transport* transport, heddle_event* events, std::size_t capacity);

  std::uint64_t capabilities_;
  Rail* rail_ = nullptr;
  std::vector<Channel*> channels_;
  std::deque<Event> waiting_;
  std::deque<Event> last_batch_;
  std::deque<Event> stale_;  ///< Overwritten, as a provider's slots are.
};

/// One open channel, with what it has posted.
class FakeLane final : private LinkWatcher {
 public:
  struct Sent {
    template <class T>
    [[nodiscard]] T as() const {
      return wire::read<T>(bytes_in(body)).value();
    }

    wire::Kind kind;
    std::uint64_t word;
    std::string body;
  };

  struct Posted {
    enum Kind : std::uint8_t { write, read, atomic, close_window } kind;
    heddle_work work;
    std::uint64_t expected = 0;
  };

  explicit FakeLane(FakeWorker& worker);
  FakeLane(const FakeLane&) = delete;
  FakeLane& operator=(const FakeLane&) = delete;
  ~FakeLane();

  Channel* operator->() const noexcept { return channel_.get(); }
  /// A key of the peer's, for 1 MiB at address 0x10000.
  [[nodiscard]] static KeyFields key(bool device_atomics = false) noexcept {
    return {.address = 0x10000,
            .length = 1 << 20,
            .secret = 5,
            .region = 6,
            .connection = token,
            .access = 3,
            .device_atomics = device_atomics};
  }

  /// The peer's next message is ready for a poll.
  void queue(wire::Kind kind, std::uint64_t word, Bytes body = {});
  /// Likewise, and the worker deals with it.
  void receive(wire::Kind kind, std::uint64_t word, Bytes body = {}) {
    queue(kind, word, body);
    worker_.settle();
  }
  /// The device ends the oldest work, and the worker deals with that.
  void complete(heddle_event_kind how = HEDDLE_EVENT_COMPLETED);
  /// The oldest message that the test has not yet taken, which must be of this kind.
  Sent take(wire::Kind kind);

  std::deque<Sent> sent;  ///< But for those that only return credits.
  std::deque<Posted> posted;
  bool is_full = false;  ///< The provider refuses every post, but for the opening of a window.
  Status failure;

 private:
  friend class FakeWorker;

  static constexpr std::uint32_t token = 77;
  static FakeLane& of(heddle_connection* connection) noexcept { return *reinterpret_cast<FakeLane*>(connection); }

  heddle_result record(heddle_header header, Bytes body);
  heddle_result record(const Posted& work);
  void on_broken(const Status& cause) noexcept override { on_failure(cause); }
  void on_failure(const Status& cause) noexcept override { channel_->stop(failure = cause); }

  FakeWorker& worker_;
  std::shared_ptr<Channel> channel_;
  Credits peers_credits_;
};

}  // namespace heddle::detail
