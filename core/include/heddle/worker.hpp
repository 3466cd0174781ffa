#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "heddle/active_message.hpp"
#include "heddle/context.hpp"
#include "heddle/endpoint.hpp"
#include "heddle/export.hpp"
#include "heddle/listener.hpp"
#include "heddle/mailbox.hpp"
#include "heddle/message.hpp"
#include "heddle/operation.hpp"
#include "heddle/region.hpp"

namespace heddle {

namespace detail {
class Engine;
HEDDLE_API HEDDLE_HOT Ticket receive(Engine& engine, Match match, MutableBytes buffer) noexcept;
}  // namespace detail

template <class T>
class Promise;

struct WorkerOptions {
  std::size_t size = sizeof(WorkerOptions);  ///< Leave it: it lets later versions add fields.
  /// The device to use, in place of the provider's own `device` setting.
  std::string device;
};

struct ConnectOptions {
  std::size_t size = sizeof(ConnectOptions);  ///< Leave it: it lets later versions add fields.
  /// Up to 4096 bytes for the listener, which may refuse the connection by them.
  std::string greeting;
  /// The local address or interface to dial from.
  std::string from;
  /// In place of connect.timeout.
  std::chrono::nanoseconds timeout = no_timeout;
  /// What both sides must prove, in place of security.secret: 16 to 4096 bytes of any value.
  std::string secret;
  /// The `ExpectedPeer` that this connection is, if any.
  std::string peer_name;
};

/// Owns connections and their queues, and makes progress on them. It takes no locks: it and everything made from it
/// are used by one thread at a time. Providers are opened when a connection first needs them.
///
/// Destroying a worker aborts its connections and ends their operations. `shutdown` first to be sure of delivery.
class HEDDLE_API Worker {
 public:
  /// Throws `Error`.
  explicit Worker(const Context& context, const WorkerOptions& options = {});
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  [[nodiscard]] Context context() const noexcept;

  /// `address` is "HOST:PORT". HOST is a name, an IPv4 address, an IPv6 address in brackets, an interface, or empty for
  /// every interface. Port 0 picks a free one. Throws `Error`.
  [[nodiscard]] Listener listen(std::string_view address, const ListenOptions& options = {});

  /// Dials a listener and agrees on a provider, within `connect.timeout`. It does not block, even for a name.
  Operation<Endpoint> connect(std::string_view address, const ConnectOptions& options) noexcept;
  // Not a default argument, since GCC 12 miscompiles a temporary that holds strings inside a `co_await` expression.
  Operation<Endpoint> connect(std::string_view address) noexcept { return connect(address, {}); }

  /// Yields the next connection that a listener has assigned to this worker.
  Operation<Endpoint> accept(const Options& options = {}) noexcept;

  /// Receives from any peer. `buffer` belongs to the operation until it ends. It stays posted when peers die, but it
  /// fails, naming the sender, if it matches a large message whose connection is lost.
  Operation<Received> recv(Match match, MutableBytes buffer) noexcept {
    return Operation<Received>(detail::receive(*engine_, match, buffer));
  }
  Operation<Received> recv(Match match, MutableBytes buffer, const Options& options) noexcept;
  Operation<Received> recv(Match match, Scatter buffers, const Options& options = {}) noexcept;
  /// Like a receive, but it takes nothing: the message stays for the next one. It is ready at once if one is here.
  Operation<Received> probe(Match match, const Options& options = {}) noexcept;
  /// Like a receive with no buffer yet: it takes the message, which no other receive can then match. Read its size, and
  /// then call `receive_into`. Destroying the `Message` instead discards it.
  Operation<Message> claim(Match match, const Options& options = {}) noexcept;

  /// Sets, replaces or, with an empty one, removes the handler for an id. Messages that have no handler wait for one.
  void set_handler(HandlerId id, Handler handler);
  /// Likewise for all ids that have none of their own.
  void set_default_handler(Handler handler);

  /// Offers `memory` to the peers that are given a key. It must stay valid while the region lives. Throws `Error`.
  [[nodiscard]] Region expose(MutableBytes memory, Access access, const ExposeOptions& options = {});
  /// Likewise, for reading only.
  [[nodiscard]] Region expose(Bytes memory);

  /// Succeeds once `delay` has passed. A worker that is busy may see that up to one clock tick (1 to 10 ms) late.
  Operation<> timer(std::chrono::nanoseconds delay) noexcept;

  /// Another handle of an endpoint, such as a message's sender. Empty if no handle of it is left.
  [[nodiscard]] Endpoint endpoint(EndpointId id) const noexcept;

  /// Stops listening and dialling, closes every endpoint with these options, and then ends the receives that are left.
  /// It ends after all their callbacks have run, and succeeds only if each close did, and no endpoint that ended
  /// earlier had lost an operation unnoticed. (One whose connection had failed is no failure of the shutdown.) After
  /// one that failed where `info().abortable` is not set, operations without a timeout may end later, as with
  /// `Endpoint::close`.
  Operation<> shutdown(const Options& options = {}) noexcept;

  /// Does the work that is ready, runs handlers, callbacks and posted jobs, and returns how many things happened. Never
  /// blocks. Inside a callback it does nothing.
  HEDDLE_HOT std::size_t progress() noexcept;
  /// Likewise, but runs at most `max_events` of each of those three, and takes no more events than that, or 8, from
  /// each provider.
  std::size_t progress(std::size_t max_events) noexcept;

  /// Makes progress until something has happened, spinning briefly and then sleeping: `while (!done) worker.wait();` is
  /// a whole event loop. Inside a callback it gives `Code::would_deadlock` instead.
  ///
  /// A signal's handler may set that flag. A signal ends the sleep at once. For one that came before the sleep, or went
  /// to another thread, it also returns with nothing done: after 10 ms, and then every second.
  Status wait() noexcept { return wait_for(no_timeout); }
  /// Like `wait`, but it returns with nothing done only once `limit` has passed, and then gives `Code::pending`.
  Status wait_for(std::chrono::nanoseconds limit) noexcept;

  /// For the host's event loop, which must only wait for it to be readable. The worker owns it, and it is the same each
  /// time. Throws `Error`.
  [[nodiscard]] int descriptor();
  /// Whether it is safe to sleep on `descriptor()`, which must have been called. It then turns readable when there is
  /// something to do: traffic, a connection, a peer's death, a deadline, a job, or what this thread has done with the
  /// worker since. Either way, call `progress` next.
  [[nodiscard]] bool arm() noexcept;

  // Any thread may make the calls below.

  [[nodiscard]] Mailbox mailbox() const noexcept;

  /// The sum over all its endpoints, past ones too.
  [[nodiscard]] Counters counters() const noexcept {
    Counters result;
    read_counters(0, result);
    return result;
  }
  /// The endpoints that are open or still have a handle, oldest first.
  [[nodiscard]] std::vector<EndpointId> peers() const;
  /// Nothing unless it is one of those.
  [[nodiscard]] std::optional<Counters> counters(EndpointId peer) const noexcept {
    Counters result;
    return peer != 0 && read_counters(peer, result) ? std::optional(result) : std::nullopt;
  }

 private:
  template <class T>
  friend class Promise;
  friend class ExpectedPeer;

  /// 0 stands for the worker.
  bool read_counters(EndpointId peer, Counters& counters) const noexcept;

  detail::Engine* engine_;
};

}  // namespace heddle
