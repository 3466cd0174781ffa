// One queue pair's life, on either data path: connecting, failing, and being torn down.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "address.hpp"
#include "device.hpp"
#include "fault.hpp"
#include "heddle/provider.h"
#include "memory_windows.hpp"
#include "own_receives.hpp"
#include "send_window.hpp"

struct heddle_connection {};

namespace heddle::verbs {

class Queues;
class Transport;

/// A data path derives from this and adds the posting calls, which the plugin table reaches without a virtual call.
class Connection : public heddle_connection {
 public:
  /// Throws `Failure`.
  Connection(Transport& transport, void* owner);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  virtual ~Connection() = default;

  [[nodiscard]] std::uint32_t number() const noexcept { return local_.queue_pair; }
  [[nodiscard]] void* owner() const noexcept { return owner_; }
  [[nodiscard]] const Address& address() const noexcept { return local_; }
  [[nodiscard]] const Queues& queues() const noexcept { return queues_; }
  /// As its port was when it was created.
  [[nodiscard]] const Route& route() const noexcept { return *route_; }
  /// The ECE options in use, once the peer is known.
  [[nodiscard]] std::uint32_t ece() const noexcept;
  /// The smaller of both sides', once the peer is known.
  [[nodiscard]] std::uint16_t mtu() const noexcept;
  [[nodiscard]] SendWindow& window() noexcept { return window_; }
  /// Null where connections share a receive queue.
  [[nodiscard]] const std::shared_ptr<OwnReceives>& receives() const noexcept { return receives_; }

  /// CONNECTED will wait for a read from the peer, which must be connected first.
  void require_probe() noexcept { needs_probe_ = true; }
  /// May block. Throws `Failure`.
  void connect(const Address& peer);
  /// Likewise, but on RoCE it leaves the step that may block to the core's set-up thread.
  void begin_connect(const Address& peer);
  void disconnect() noexcept;

  // As in the plugin table.
  heddle_result open_window(const heddle_work& work, std::uint32_t access, heddle_window** opened) noexcept;
  heddle_result close_window(const heddle_window& window, void* context) noexcept {
    return post_invalidate(static_cast<std::uint32_t>(window.remote_key), context);
  }

  void on_fault(const Fault& fault) noexcept;
  [[gnu::cold]] void on_unexpected_completion(std::uint16_t index) noexcept;
  /// Fails the connection, now or soon, if an asynchronous event says that it is broken.
  void check_async_events() noexcept;
  void on_port_down() noexcept;
  /// See `Transport::await_completions`.
  void end_wait() noexcept;
  /// Reports the first failure only, and none after `disconnect`.
  void fail(const Failure& failure) noexcept;

  /// Gives its borrowed completion slots back, unless it has posted since the last call.
  void return_slots_if_idle() noexcept;

  /// After `disconnect`: when the device may be taken to have written its last completion for this queue pair.
  [[nodiscard]] Clock::time_point drained_at() const noexcept;
  /// Destroys the queue pair, and hands back the work that never completed.
  void release() noexcept;

 protected:
  [[nodiscard]] ibv_qp* queue_pair() const noexcept { return pair_.get(); }

  /// Whether a signalled WQE may be posted.
  heddle_result admit() noexcept {
    if (state_ == State::connected && window_.make_room()) [[likely]]
      return HEDDLE_OK;
    return refuse_post();
  }

  /// The read that makes a flush. A device may acknowledge writes that are still on their way to memory, and may answer
  /// an empty read by itself, but the bytes of a read come from memory, behind those writes.
  [[nodiscard]] heddle_work flush_work(void* context) const noexcept {
    heddle_work work = flush_;
    work.context = context;
    return work;
  }

  /// Posts a signalled write of no bytes, which needs no key and completes after all earlier work.
  virtual void post_marker() noexcept = 0;
  /// Signalled only if the send window needs that. `flags` holds HEDDLE_POST_* bits.
  virtual heddle_result post_bind(const Binding& binding, std::uint32_t flags) noexcept = 0;
  virtual heddle_result post_invalidate(std::uint32_t key, void* context) noexcept = 0;
  /// Posts a flush that nobody waits for.
  virtual void post_probe() noexcept = 0;
  /// Tells the device of work whose doorbell was deferred.
  virtual void ring() noexcept {}

 private:
  enum class State : std::uint8_t { created, connected, failed, closing };

  /// While this exists, the queue pair is the set-up thread's.
  struct Resolution {
    Address peer;
    std::atomic<bool> is_wanted = true;
    heddle_result result = HEDDLE_FAILED;
    heddle_error error{};
  };

  void prepare_for(const Address& peer);
  void resolve() noexcept;
  void on_resolved() noexcept;
  void finish_connect(const Address& peer);
  /// `may_blame_peer` says that none of our own requests can have caused the event.
  void fail_by_event(bool may_blame_peer = true) noexcept;
  [[nodiscard]] Failure failed_probe(const Failure& why) const;
  [[nodiscard]] const Address* known_peer() const noexcept;
  void tear_down() noexcept;
  heddle_result refuse_post() noexcept;
  void stop_posting() noexcept;
  [[nodiscard]] const char* overdue_step() const noexcept;
  void signal_tail() noexcept;
  const heddle_error& error_for(const Failure& failure) noexcept;
  void return_oldest() noexcept;

  SendWindow window_;
  void* owner_;
  Address local_;
  State state_ = State::created;
  bool needs_probe_ = false;  // until it has completed
  Transport& transport_;
  Queues& queues_;
  std::shared_ptr<const Route> route_;
  heddle_registration flush_registration_;
  heddle_work flush_{};
  AsyncEvents async_events_;
  std::shared_ptr<OwnReceives> receives_;  // shared, since the last batch's messages may outlive the connection
  Handle<ibv_qp> pair_;
  WindowList memory_windows_;    // some devices cannot destroy a queue pair until these have gone
  std::optional<Address> peer_;  // set once the queue pair can receive
  Clock::time_point halted_at_;
  std::unique_ptr<heddle_error> error_;
  std::unique_ptr<Resolution> resolution_;
};

}  // namespace heddle::verbs
