#pragma once

#include <boost/intrusive/list.hpp>
#include <list>
#include <map>

#include "rpc/figures.hpp"
#include "rpc/method_table.hpp"
#include "rpc/router.hpp"
#include "rpc/served_call.hpp"
#include "rpc/step.hpp"

namespace heddle::rpc::detail {

/// What a `Service` is: its methods, listeners and sessions. Sessions keep it alive until their calls are gone.
class Server : public std::enable_shared_from_this<Server> {
 public:
  Server(Worker& worker, const ServiceOptions& options);
  ~Server();

  void add_plain(std::string_view method, std::function<void(const Call&)> handler);
  void add_coroutine(std::string_view method, std::function<Task<>(Call)> handler);
  std::string listen(std::string_view address, const ListenOptions& options);
  void serve_assigned();
  void serve(Endpoint client);
  Operation<> drain(const Options& options) noexcept;
  /// The `Service` is being destroyed.
  void stop() noexcept;

  // For its sessions and calls.

  [[nodiscard]] bool is_draining() const noexcept { return is_draining_; }
  void forget(Session& session) noexcept;

  /// A spare record, if there is room for any client's short request. Otherwise null.
  [[nodiscard]] ServedCall* record_at_hand() const noexcept { return at_hand_; }
  /// Null if memory has run out.
  ServedCall* find_spare() noexcept;
  void take(ServedCall& spare) noexcept { spares_.erase(spares_.iterator_to(spare)); }
  void give_back(ServedCall& record) noexcept;
  /// After one of those, or a change in what is held.
  void note_load() noexcept;

  const std::size_t max_calls;
  const std::size_t max_bytes;
  const std::shared_ptr<Router> router;
  const std::shared_ptr<Figures> figures;
  MethodTable<MethodEntry> methods;

  /// Made in advance, so that a refusal costs little.
  struct {
    Status draining, unknown_method, too_many_calls, too_many_bytes, too_long, no_memory;
  } refusals;

 private:
  /// A listener or, with none, the worker's assigned connections.
  struct Entrance {
    std::optional<Listener> listener;
    Step step;
  };

  void open(std::optional<Listener> listener);
  void accept(Entrance& entrance);
  void start_task(Task<> task, const Call& call);
  void stop_taking_calls() noexcept;
  void begin_drain() noexcept;
  /// Calls `visit` on each session, which may end meanwhile.
  void for_each_session(void (*visit)(Session&) noexcept) noexcept;
  void check_drained() noexcept;

  bool is_draining_ = false;
  ServedCall* at_hand_ = nullptr;
  boost::intrusive::list<ServedCall> spares_;
  std::list<MethodEntry> entries_;
  std::list<Entrance> entrances_;
  std::map<EndpointId, Session*> sessions_;
  std::list<Canceller> tasks_;  ///< The coroutines of handlers.
  Waiters drains_;
};

}  // namespace heddle::rpc::detail
