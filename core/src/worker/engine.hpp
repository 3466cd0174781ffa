#pragma once

#include <poll.h>

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "plugin/environment.hpp"
#include "protocol/matcher.hpp"
#include "worker/inbox.hpp"
#include "worker/reactor.hpp"
#include "worker/request.hpp"

namespace heddle::detail {

class Address;
class Exposure;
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

  /// A new request, held by a handle. Null if memory has run out.
  Request* begin(Step step, MutableBytes buffer = {}) noexcept {
    Request* request = requests_.take();
    if (!request) [[unlikely]]
      return nullptr;
    hold();
    disturb();
    request->engine = this;
    request->step = step;
    request->owner = Owner::handle;
    request->data = buffer.empty() ? nullptr : buffer.data();
    request->length = buffer.size();
    return request;
  }
  /// The ticket for what `begin` returned, null included.
  Ticket ticket(Request* request) noexcept { return {request ? request : &no_memory(), &home_}; }
  /// What tickets know this engine by.
  [[nodiscard]] Engine* const* home() const noexcept { return &home_; }
  /// An operation that has already ended.
  Ticket ended(Status status) noexcept;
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
  [[nodiscard]] bool in_callback() const noexcept { return in_callback_; }
  /// Has `channel.pump()` called once, after the current or next poll.
  void schedule(Channel& channel) noexcept;

  /// Opens the provider if this worker has not yet. Throws `Error`.
  Transport& transport_for(const Candidate& candidate, const Address& local);

  [[nodiscard]] Environment& environment() const noexcept { return *environment_; }
  [[nodiscard]] const Tuning& tuning() const noexcept { return environment_->tuning(); }
  [[nodiscard]] Log& log() const noexcept { return environment_->logger(); }
  [[nodiscard]] Reactor& reactor() noexcept { return reactor_; }
  [[nodiscard]] const std::shared_ptr<Inbox>& inbox() const noexcept { return inbox_; }
  [[nodiscard]] Matcher& matcher() noexcept { return matcher_; }
  [[nodiscard]] RequestPool& requests() noexcept { return requests_; }
  [[nodiscard]] std::unordered_map<std::uint64_t, Exposure*>& regions() noexcept { return regions_; }
  [[nodiscard]] std::unordered_map<EndpointId, std::weak_ptr<Session>>& endpoints() noexcept { return endpoints_; }

  /// Stands in, already ended and with no engine, for a request that could not be allocated.
  static Request& no_memory() noexcept;

 private:
  enum class Mood : std::uint8_t { calm, disturbed, armed };

  ~Engine();
  void destroy() noexcept;

  std::size_t turn(bool run_callbacks, std::size_t max_events) noexcept;
  std::size_t look_at_control() noexcept;
  void tidy_memory() noexcept;
  std::size_t pump_channels() noexcept;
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
  Mood mood_ = Mood::calm;
  unsigned eager_looks_ = 0;
  long last_look_ = 0;

  std::shared_ptr<Environment> environment_;
  std::string device_;
  std::shared_ptr<Inbox> inbox_;
  RequestPool requests_;
  RequestQueue callbacks_;
  Matcher matcher_;
  List<Channel, Scheduled> scheduled_;
  std::vector<std::unique_ptr<Transport>> transports_;
  std::vector<pollfd> sleep_set_;
  Descriptor host_epoll_;
  Descriptor alarm_;
  Clock::time_point alarm_time_ = Clock::time_point::max();
  Reactor reactor_;
  std::unordered_map<std::uint64_t, Exposure*> regions_;
  std::unordered_map<EndpointId, std::weak_ptr<Session>> endpoints_;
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
