#pragma once

#include <poll.h>

#include <array>
#include <forward_list>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/yielder.hpp"
#include "plugin/environment.hpp"
#include "protocol/handlers.hpp"
#include "protocol/matcher.hpp"
#include "protocol/store.hpp"
#include "worker/inbox.hpp"
#include "worker/meter.hpp"
#include "worker/reactor.hpp"
#include "worker/request.hpp"

namespace heddle::detail {

class Address;
class Exposure;
class Lobby;
class Transport;

struct Scheduled;  ///< The list of channels with something to post.

/// What a `Worker` is. The worker's destructor shuts it down, but it lives on, inert, while anything holds it: that is
/// what lets handles outlive their worker.
class Engine {
 public:
  Engine(std::shared_ptr<Environment> environment, std::string device);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  void hold() noexcept { ++holds_; }
  void release() noexcept {
    if (--holds_ == 0) [[unlikely]]
      destroy();
  }
  void shut_down() noexcept;

  /// Null if memory has run out. Requests hold the engine only once the worker has ceased to.
  Request* take_request() noexcept {
    Request* request = requests_.take();
    if (!request) [[unlikely]]
      return nullptr;
    if (!home_) [[unlikely]]
      hold();
    request->channel = nullptr;
    return request;
  }
  /// A new request, held by a handle. Null if memory has run out.
  Request* begin(Step step, MutableBytes buffer = {}) noexcept {
    Request* request = take_request();
    if (!request) [[unlikely]]
      return nullptr;
    disturb();
    request->enter(step);
    request->result = nullptr;
    request->hold(buffer);
    return request;
  }
  /// Likewise, but it has already ended.
  Request* begin_ended(Status status) noexcept;
  /// Gives a new request its buffers. False if it has ended instead.
  bool load(Request& request, const Payload& payload) noexcept {
    if (payload.is_list()) [[unlikely]]
      return load_list(request, payload);
    request.hold(payload.whole);
    return true;
  }
  /// Makes `parent` wait for `child`, which loses its handle.
  static void adopt(Request& parent, Request& child) noexcept;
  /// The ticket for what `begin` returned, null included.
  Ticket ticket(Request* request) noexcept { return {request ? request : &no_memory(), &home_}; }
  /// What tickets know this engine by.
  [[nodiscard]] Engine* const* home() const noexcept { return &home_; }
  /// An operation that has already ended. A failure counts on `meter`, or else on the worker's own.
  Ticket ended(Status status, Meter* meter = nullptr) noexcept;
  /// An operation that waits in `queue` until someone ends it.
  Ticket wait_in(RequestQueue& queue) noexcept;

  /// The one place where a request ends, with the status that it holds.
  void end(Request& request) noexcept;
  void end(Request& request, Status status) noexcept;
  void end_all(RequestQueue& queue, const Status& status) noexcept;
  /// Hands an ended request to its owner.
  void notify(Request& request) noexcept;
  /// May destroy the engine.
  void recycle(Request& request) noexcept;

  // deadlines.cpp
  /// Ends a request, and returns true, unless it has started.
  bool withdraw(Request& request, const Status& why) noexcept;
  void set_timeout(Request& request, std::chrono::nanoseconds timeout) noexcept {
    if (timeout != no_timeout) [[unlikely]]
      start_timer(request, timeout);
  }
  Ticket with_timeout(Ticket ticket, std::chrono::nanoseconds timeout) noexcept;

  // shutdown.cpp
  Ticket drain(std::chrono::nanoseconds timeout) noexcept;
  /// Why no connection may be made, once draining has begun.
  [[nodiscard]] const Status& refusal() const noexcept { return refusal_; }
  /// An endpoint has gone, and no caller was told that it had lost an operation. So a shutdown fails.
  void note_loss(const Status& loss) noexcept {
    if (untold_loss_.ok()) untold_loss_ = loss;
  }
  [[nodiscard]] bool has_drained() const noexcept { return has_drained_; }

  std::size_t progress(std::size_t max_events) noexcept;
  /// Throws `Error`.
  int descriptor();
  bool arm() noexcept;
  /// Something has happened that needs a turn before the host may sleep, or that must end its sleep.
  void disturb() noexcept {
    if (std::exchange(mood_, Mood::disturbed) == Mood::armed) [[unlikely]]
      inbox_->wake();
  }
  /// Makes progress until `request` ends or `deadline` passes, sleeping when there is nothing to do.
  void drive(const Request& request, Clock::time_point deadline, bool run_callbacks) noexcept;
  /// Likewise, until anything happens.
  Status wait(std::chrono::nanoseconds limit) noexcept;
  [[nodiscard]] bool in_callback() const noexcept { return in_callback_; }
  /// Has `channel.pump()` called once, after the current or next poll.
  void schedule(Channel& channel) noexcept;

  /// Opens the provider if this worker has not yet. Throws `Error`.
  Transport& transport_for(const Candidate& candidate, const Address& local);

  /// Where listeners' connections come when they are assigned to this worker.
  [[nodiscard]] Lobby& lobby() const noexcept { return *lobby_; }
  /// Empty if no handle of it is left.
  [[nodiscard]] Endpoint endpoint(EndpointId id) const noexcept;

  [[nodiscard]] Environment& environment() const noexcept { return *environment_; }
  [[nodiscard]] const Tuning& tuning() const noexcept { return environment_->tuning(); }
  [[nodiscard]] Log& log() const noexcept { return environment_->logger(); }
  [[nodiscard]] Reactor& reactor() noexcept { return reactor_; }
  [[nodiscard]] const std::shared_ptr<Inbox>& inbox() const noexcept { return inbox_; }
  [[nodiscard]] Matcher& matcher() noexcept { return matcher_; }
  [[nodiscard]] Handlers& handlers() noexcept { return handlers_; }
  [[nodiscard]] MessageStore& store() noexcept { return store_; }
  [[nodiscard]] Meters& meters() noexcept { return meters_; }
  [[nodiscard]] RequestPool& requests() noexcept { return requests_; }
  [[nodiscard]] std::unordered_map<std::uint64_t, Exposure*>& regions() noexcept { return regions_; }
  [[nodiscard]] std::unordered_map<EndpointId, std::weak_ptr<Session>>& endpoints() noexcept { return endpoints_; }

  /// Stands in, already ended and with no engine, for a request that could not be allocated.
  static Request& no_memory() noexcept;

 private:
  enum class Mood : std::uint8_t {
    calm,        ///< a turn need do nothing but poll the only transport
    unfinished,  ///< callbacks are running, the last turn left work behind, or there is not just one transport
    disturbed,
    armed,
  };

  struct Turn {
    std::size_t max_events;
    bool runs_callbacks = true;
    bool is_spinning = false;  ///< It comes straight after an idle one.
  };

  ~Engine();
  [[gnu::noinline]] void destroy() noexcept;
  bool load_list(Request& request, const Payload& list) noexcept;
  void tell_parent(const Request& child) noexcept;

  void start_timer(Request& request, std::chrono::nanoseconds timeout) noexcept;
  [[nodiscard]] Clock::time_point next_timer() const noexcept {
    return timers_.empty() ? Clock::time_point::max() : timers_.begin()->deadline;
  }
  std::size_t expire_timers() noexcept;
  void expire(Request& request) noexcept;
  void finish_draining(const Status& outcome);

  // progress.cpp
  std::size_t progress_with_care(std::size_t max_events) noexcept;
  template <class Done>
  bool turn_until(Done is_done, Clock::time_point deadline, bool run_callbacks) noexcept;
  std::size_t calm_turn(Turn turn) noexcept;
  std::size_t take_batch(std::size_t count, Turn turn) noexcept;
  std::size_t full_turn(Turn turn) noexcept;
  std::size_t after_polling(std::size_t events, Turn turn) noexcept;
  std::size_t finish_turn(std::size_t events, Turn turn, bool looks) noexcept;
  [[nodiscard]] bool may_be_calm() const noexcept;
  [[nodiscard]] bool has_deadline() const noexcept { return !timers_.empty() || reactor_.has_deadline(); }
  bool is_time_to_look() noexcept;
  std::size_t look_at_control() noexcept;
  void hasten_look() noexcept;
  void tidy_memory() noexcept;
  std::size_t pump_channels() noexcept;
  std::size_t run_handlers(std::size_t most) noexcept;
  std::size_t call_back(std::size_t most) noexcept;
  void run_callback(Request& request, bool call) noexcept;
  std::size_t run_jobs(std::size_t most) noexcept;

  // sleep.cpp
  void wake_for(int fd);
  std::optional<Clock::time_point> prepare_to_sleep(bool run_callbacks) noexcept;
  void sleep(Clock::time_point deadline, bool run_callbacks) noexcept;

  std::size_t holds_ = 1;
  Engine*& home_;  ///< Null once shut down.
  bool in_callback_ = false;
  bool has_drained_ = false;
  Mood mood_ = Mood::unfinished;
  int blind_turns_ = 0;  ///< How many more may pass without a look at the clock.
  unsigned eager_looks_ = 0;
  long last_look_ = 0;
  std::array<heddle_event, 32> events_{};  ///< Those of a calm turn.

  std::shared_ptr<Environment> environment_;
  std::string device_;
  std::shared_ptr<Inbox> inbox_;
  RequestPool requests_{*this};
  RequestQueue callbacks_;
  RequestQueue due_callbacks_;  // This turn's. One of them may destroy the worker, which must then drop the others.
  Timers timers_;
  Meters meters_;
  MessageStore store_;
  Matcher matcher_;
  Handlers handlers_;
  List<Channel, Scheduled> scheduled_;
  std::forward_list<Transport> transports_;
  std::vector<pollfd> sleep_set_;
  Descriptor host_epoll_;
  Descriptor alarm_;
  Clock::time_point alarm_time_ = Clock::time_point::max();
  Yielder yielder_;
  Reactor reactor_;
  std::unordered_map<std::uint64_t, Exposure*> regions_;
  std::unordered_map<EndpointId, std::weak_ptr<Session>> endpoints_;
  std::shared_ptr<Lobby> lobby_;
  Status refusal_;
  Status untold_loss_;
  RequestQueue drainers_;
  std::optional<Status> drain_outcome_;
};

/// Holds an engine.
class EngineRef {
 public:
  explicit EngineRef(Engine& engine) noexcept : engine_(&engine) { engine_->hold(); }
  EngineRef(const EngineRef&) = delete;
  EngineRef& operator=(const EngineRef&) = delete;
  ~EngineRef() { engine_->release(); }

  Engine& operator*() const noexcept { return *engine_; }
  Engine* operator->() const noexcept { return engine_; }

 private:
  Engine* engine_;
};

}  // namespace heddle::detail
