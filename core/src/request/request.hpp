// The state behind an operation handle.
#pragma once

#include <boost/intrusive/set_hook.hpp>
#include <cstddef>
#include <cstdint>
#include <new>
#include <vector>

#include "base/clock.hpp"
#include "base/list.hpp"
#include "heddle/endpoint.hpp"
#include "memory/buffer.hpp"
#include "request/fence.hpp"
#include "request/grace.hpp"

namespace heddle::detail {

struct Meter;

/// What a pending request is in the hands of: the matcher, a protocol or a dialler.
class Driver {
 public:
  /// Ends a request that has not started.
  virtual void withdraw(Request& request, const Status& why) noexcept = 0;
  /// Ends a request that has started, as soon as its buffer is safe.
  virtual void cancel(Request& /*request*/, const Status& /*why*/) noexcept {}
  /// The deadline of a request has passed.
  virtual void time_out(Request& request, const Status& why) noexcept { withdraw(request, why); }
  /// The caller wants the buffer of a request that has started back, and will wait for as long as it `holds_buffer`.
  virtual void abandon(Request& /*request*/, const Status& /*why*/) noexcept {}
  virtual void on_child_ended(Request& /*parent*/) noexcept {}
  /// The last thing that it had in flight was a copy of device memory.
  virtual void on_copies_ended(Request& /*request*/) noexcept {}
  /// Where a failure counts. Null stands for the worker's own meter.
  virtual Meter* meter(Request& /*request*/) noexcept { return nullptr; }

 protected:
  ~Driver() = default;
};

/// The context that a provider gives back when work completes.
struct Work {
  Request* request = nullptr;  ///< Null if nothing waits for it.
  bool is_staged = false;
};

struct InQueue;    ///< The one queue that a request waits in: an outbox's, the matcher's, the callbacks'.
struct InBacklog;  ///< A connection's lists of its unfinished requests.
struct Unlanded;   ///< A connection's transfers that a message could still overtake.
struct Dependent;  ///< A connection's messages that wait for those.
struct NewTimer;   ///< The timers that are not yet sorted.

using TimerHook = boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

/// All zero in a new request. They lie beside the head's state, so that one store sets both.
struct RequestFlags {
  std::uint8_t step;     ///< Its driver's.
  bool started : 1;      ///< The provider or the peer has seen it, so it cannot be withdrawn.
  bool is_draining : 1;  ///< It ends when the provider has given all its work back, and its children have ended.
  bool is_outgoing : 1;  ///< A later flush waits for it, and it counts against the backlog unless it is a piece.
  bool is_piece : 1;     ///< Of a batch or a flush.
  bool is_transfer : 1;  ///< A put, get or atomic, or a notification of one.
  bool is_flush : 1;
  bool after_prior : 1;
  bool is_timed : 1;         ///< It has a deadline, or its parent has.
  bool is_checked : 1;       ///< Its buffer has been registered or checked, or that has been tried.
  bool status_is_final : 1;  ///< Its status stands even if the connection fails now.
  bool is_excused : 1;       ///< Its parent does not fail with it.
  bool looks_first : 1;  ///< A probe, a claim, or a receive that `needs_card`: it may leave the message that it meets.
  bool is_unusual : 1;   ///< A receive that is a probe, a list or detached, or whose timer has been sorted.
  bool awaits_earlier : 1;    ///< A flush that is not yet the oldest outgoing request.
  bool is_lent : 1;           ///< A send that has been offered to the peer, which has not yet answered.
  bool is_giving_up : 1;      ///< It has been cancelled or has timed out, and waits for its buffer.
  bool is_alarm : 1;          ///< It succeeds at its deadline.
  bool is_cancelled : 1;      ///< By its caller, who therefore knows that it may not have been carried out.
  bool is_claim : 1;          ///< A probe that takes its message.
  bool is_indexed : 1;        ///< See `OfferIndex`.
  bool has_window : 1;        ///< Its lease is that of an open `Window`.
  bool has_ended_copies : 1;  ///< It is in `EndedCopies`.
  bool has_lost_copy : 1;     ///< A copy to or from its device memory has failed.
  bool has_device_key : 1;    ///< A batch that reaches a peer's device memory.
  std::uint8_t padding[2];
};

/// What all operations have in common, and room for the state of whichever driver has this one.
struct Request : RequestHead,
                 RequestFlags,
                 Hook<InQueue>,
                 Hook<InBacklog>,
                 Hook<Unlanded>,
                 Hook<Dependent>,
                 Hook<NewTimer>,
                 TimerHook {
  /// Begins a new use of it: held by a handle, with no result yet.
  void start(Driver* first_driver) noexcept {
    state = State::pending;
    owner = Owner::handle;
    static_cast<RequestFlags&>(*this) = {};
    result = nullptr;
    driver = first_driver;
  }

  /// Likewise, for one that has nothing to wait for. The caller sets its result.
  void start_succeeded(Owner first_owner) noexcept {
    state = State::succeeded;
    owner = first_owner;
    static_cast<RequestFlags&>(*this) = {};
  }

  /// Readies it to post work or to have children, which a receive that matches a whole message never does.
  void start_work() noexcept {
    buffer.offset = 0;
    in_flight = 0;
    companion = nullptr;
  }

  /// Replaces the driver's state with a `T`, which the caller fills in.
  template <class T>
  T& emplace() noexcept {
    static_assert(sizeof(T) <= sizeof driver_state && std::is_trivially_destructible_v<T>);
    return *::new (driver_state) T;
  }
  template <class T>
  T& get() noexcept {
    return *std::launder(reinterpret_cast<T*>(driver_state));
  }

  void set_result(const Received& message) noexcept { result = &(received = message); }

  void expect_endpoint() noexcept {
    result = &endpoint;
    needs_reset = true;
  }

  [[nodiscard]] bool has_ended() const noexcept { return state != State::pending; }

  /// A flush holds no buffer, and so can always be withdrawn.
  [[nodiscard]] bool has_started() const noexcept {
    return !is_flush && (started || (is_outgoing && companion && companion->has_started()));
  }

  /// The caller's memory, or its notification's, may be in use.
  [[nodiscard]] bool holds_buffer() const noexcept {
    return (buffer.data && buffer.length != 0) || (companion && companion->holds_buffer());
  }

  bool needs_reset = false;       ///< It has failed, or holds a list or an endpoint, or its worker is gone.
  Request* next_spare = nullptr;  ///< Or the next in `EndedCopies`.
  Completions* completions = nullptr;
  Driver* driver = nullptr;  ///< Null if it only waits in a queue, or for its children.
  std::uint64_t order = 0;   ///< Among the matcher's receives, or what goes out on its connection.
  Received received;
  alignas(std::uint64_t) std::byte driver_state[result_capacity]{};  ///< Once it has ended, its result may be here.
  Buffer buffer;

  Work direct{this};             ///< The context of work on the caller's own buffer.
  std::uint32_t in_flight = 0;   ///< Work that the provider has, children, and copies of device memory.
  std::uint32_t copies = 0;      ///< Those among them that a GPU has.
  std::uint64_t parent = 0;      ///< The id of the request that fails if it does. One with no buffer may end first.
  Request* companion = nullptr;  ///< A notification's put, a batch's first piece or a send's closing, until that ends.

  std::uint64_t region = 0;    ///< The one that a transfer reaches.
  std::size_t bulk_bytes = 0;  ///< Its part of what its lane has with the provider.

  Status status;
  void (*destroy_result)(void* result) noexcept = nullptr;
  mutable Fence::Entry fence_entry;  ///< Reading the status changes it.
  Clock::time_point deadline;
  std::chrono::nanoseconds timeout{};
  Grace grace;
  Endpoint endpoint;              ///< The result of a connect or an accept.
  std::vector<std::byte> header;  ///< Of an active message that has to wait. Or a copy of device memory.
};

using RequestQueue = List<Request, InQueue>;

}  // namespace heddle::detail
