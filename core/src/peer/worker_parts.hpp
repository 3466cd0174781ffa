#pragma once

#include "memory/context_memory.hpp"
#include "peer/poller.hpp"
#include "pipeline/pipelines.hpp"
#include "request/promises.hpp"
#include "request/reactor.hpp"

namespace heddle::detail {

class Lobby;
class SetupQueue;

/// What all the connections of one worker share. It lives on, inert, after its `Worker`, while anything holds a
/// reference: that is what lets handles outlive their worker.
struct WorkerParts : Counted {
  WorkerParts(std::shared_ptr<Environment> context, std::string device)
      : environment(std::move(context)), poller(*environment, std::move(device), matcher, handlers, activity) {}

  /// Throws `Error`.
  virtual Rail& add_rail(Transport transport) = 0;

  /// Empty if no handle of it is left.
  [[nodiscard]] Endpoint endpoint(EndpointId id) const noexcept {
    const auto found = endpoints.find(id);
    return Endpoint(found == endpoints.end() ? nullptr : found->second);
  }

  /// The chores of each tick: gives back memory that is no longer needed.
  [[gnu::noinline]] void tidy() noexcept {
    poller.poll_idle_rails();
    poller.for_each_rail([](Rail& rail) { rail.memory().tidy(); });
    // Not before the store is at rest, since indexes that are about to fill again would shrink in vain.
    if (store.tidy()) matcher.shrink();
  }

  /// An endpoint has gone, and no caller was told that it had lost an operation. So a shutdown fails.
  void note_loss(const Status& loss) noexcept {
    if (untold_loss.ok()) untold_loss = loss;
  }

  const std::shared_ptr<Environment> environment;
  const Tuning& tuning = environment->tuning();
  Log& log = environment->logger();
  const std::shared_ptr<Inbox> inbox = std::make_shared<Inbox>(*this, tuning.mailbox);
  Activity activity{*inbox};
  Meters meters;
  Completions completions{*this, activity, meters, log};
  Pipelines pipelines{completions, environment->memory().devices, [this] { poller.add_pipelines(pipelines); }};
  Promises promises{completions};
  Scheduler scheduler{activity};
  MessageStore store{{Unexpected::move, Handlers::move_message}, activity, meters.own, log};
  Handlers handlers{completions, activity, store, log};
  Matcher matcher{completions, store, handlers, log};
  Poller poller;
  Reactor reactor;
  Regions regions;
  std::unordered_map<EndpointId, Channel*> endpoints;  ///< Those that have a handle.
  Status refusal;                                      ///< Why no connection may be made, once a shutdown has begun.
  Status untold_loss;
  std::shared_ptr<Lobby> lobby;  ///< Where listeners' connections come when they are assigned to this worker.
  std::shared_ptr<SetupQueue> setup;
};

}  // namespace heddle::detail
