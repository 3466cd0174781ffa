/// Calls: a `Client` sends bytes to a method of a `Service`, and gets bytes or a status back. See docs/calls.md.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "heddle/export.hpp"
#include "heddle/peer.hpp"
#include "heddle/task.hpp"
#include "heddle/worker.hpp"

namespace heddle::rpc {

namespace detail {
class Caller;
class ClientCall;
class Figures;
class Server;

/// How a server's record of a call starts, so that a handle can be copied and read without a function call.
struct CallHead {
  std::size_t handles = 0;
  Bytes request;
};
HEDDLE_API HEDDLE_HOT void drop_last_handle(CallHead* call) noexcept;

template <PlainValue T>
std::optional<T> value_of(Bytes bytes) noexcept {
  if (bytes.size() != sizeof(T)) return std::nullopt;
  T value;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}
}  // namespace detail

/// A worker that has had a `Service` or a `Client` must leave the handlers with these ids alone. Its other handlers,
/// and all tags, stay the program's.
inline constexpr HandlerId first_reserved_handler = 1020;
inline constexpr HandlerId last_reserved_handler = 1023;

/// The most buffers that one call lends.
inline constexpr std::size_t max_lent = 64;

/// False if a call that ended with this status has certainly not reached a handler, and never will, so that it is safe
/// to repeat. `Code::refused` is for what dialling again cannot mend, such as a bad address or a screen's refusal.
inline bool may_have_run(const Status& status) noexcept {
  const Code code = status.code();
  return code != Code::unavailable && code != Code::overloaded && code != Code::unknown_method && code != Code::refused;
}

/// A method's name, which may be any text, in the form that calls carry: a 64-bit hash. A plain value. Make it once,
/// or `constexpr`, to keep the hashing out of each call.
class Method {
 public:
  constexpr Method(std::string_view name) noexcept {
    for (const char letter : name) id_ = (id_ ^ static_cast<unsigned char>(letter)) * 0x100000001b3;  // FNV-1a
    std::copy_n(name.begin(), std::min(name.size(), label_.size() - 1), label_.begin());
  }
  constexpr Method(const char* name) noexcept : Method(std::string_view(name)) {}
  Method(const std::string& name) noexcept : Method(std::string_view(name)) {}

  [[nodiscard]] constexpr std::uint64_t id() const noexcept { return id_; }
  /// The start of the name, for error messages.
  [[nodiscard]] constexpr std::string_view label() const noexcept { return label_.data(); }

 private:
  std::uint64_t id_ = 0xcbf29ce484222325;
  std::array<char, 40> label_{};
};

/// What a service or a client holds now, and has done so far.
struct CallCounters {
  std::size_t size = sizeof(CallCounters);  ///< Leave it: it lets later versions add fields.
  std::uint64_t succeeded = 0;
  std::uint64_t failed = 0;  ///< In any way that has no counter of its own.
  std::uint64_t timed_out = 0;
  std::uint64_t cancelled = 0;
  std::uint64_t unavailable = 0;
  std::uint64_t overloaded = 0;
  std::uint64_t unknown_method = 0;
  std::uint64_t calls = 0;             ///< What counts against `max_calls` now.
  std::uint64_t bytes = 0;             ///< What counts against a service's `max_bytes` now.
  std::uint64_t open_connections = 0;  ///< Now.
  std::uint64_t connections = 0;       ///< Ever.
};

/// A live view of one service's or client's figures. Any thread may use it, and it may outlive them.
class HEDDLE_API Metrics {
 public:
  Metrics() noexcept = default;
  explicit Metrics(std::shared_ptr<const detail::Figures> figures) noexcept : figures_(std::move(figures)) {}

  [[nodiscard]] CallCounters counters() const noexcept {
    CallCounters result;
    read_counters(result);
    return result;
  }

 private:
  friend class detail::Figures;
  void read_counters(CallCounters& counters) const noexcept;

  std::shared_ptr<const detail::Figures> figures_;
};

/// Counters, and a latency histogram for each method, in Prometheus's text format, for the host to serve. Services with
/// the same name are added together, and so are clients. Any thread may call it. Throws `Error`.
[[nodiscard]] HEDDLE_API std::string prometheus_text(std::span<const Metrics> sources);
[[nodiscard]] inline std::string prometheus_text(std::initializer_list<Metrics> sources) {
  return prometheus_text(std::span(sources));
}

// The server's side.

/// One call, as its handler sees it. Used on its worker's thread. Copies share it, and may be kept to answer later;
/// that delays no other call. Only the first answer counts. If the last copy is destroyed before there is one, the call
/// fails. It may outlive its service and its worker. On an empty handle nothing has any effect.
class HEDDLE_API Call {
 public:
  Call() noexcept = default;
  explicit Call(detail::CallHead* call) noexcept : call_(call) {
    if (call_) ++call_->handles;
  }
  Call(const Call& other) noexcept : Call(other.call_) {}
  Call(Call&& other) noexcept : call_(std::exchange(other.call_, nullptr)) {}
  Call& operator=(Call other) noexcept {
    std::swap(call_, other.call_);
    return *this;
  }
  ~Call() {
    if (call_ && --call_->handles == 0) detail::drop_last_handle(call_);
  }

  explicit operator bool() const noexcept { return call_ != nullptr; }

  /// Aligned to 16 bytes, and valid while a handle of the call lives.
  [[nodiscard]] Bytes request() const noexcept { return call_ ? call_->request : Bytes(); }
  /// A copy of the request, if it has the size of a `T`.
  template <PlainValue T>
  [[nodiscard]] std::optional<T> request_as() const noexcept {
    return detail::value_of<T>(request());
  }
  /// The connection that it came by. Empty once that has ended.
  [[nodiscard]] Endpoint client() const noexcept;

  /// Answers with a copy of `data`. The answer leaves once the call's reads and writes have ended.
  HEDDLE_HOT void reply(Bytes data = {}) const noexcept;
  /// Likewise without the copy: `owner` keeps `data` valid and unchanged, and is released once that has been sent.
  void reply(Bytes data, std::shared_ptr<const void> owner) const noexcept;
  /// Answers with `Code::handler_failed`, and the first 1,024 bytes of this text.
  void fail(std::string_view why) const noexcept;
  /// Likewise, whatever the code of `why`: this call has run, even if one that it made has not.
  void fail(const Status& why) const noexcept { fail(why.message()); }

  /// How many buffers the client has lent, and the size of one: 0 if there is no such buffer.
  [[nodiscard]] std::size_t lent_count() const noexcept;
  [[nodiscard]] std::size_t lent_size(std::size_t index) const noexcept;
  /// Fills `buffer` from `offset` within a lent buffer. Ends with `Code::access_denied` if there is no such buffer,
  /// range or right; with `status()` once the call is cancelled; and with `Code::invalid_argument` if it is posted
  /// after the answer.
  Operation<> read(std::size_t index, MutableBytes buffer, std::uint64_t offset = 0) const noexcept;
  /// Likewise, writes `data` there. Ends when `data` is reusable. The client sees it by the time it has the answer.
  Operation<> write(std::size_t index, Bytes data, std::uint64_t offset = 0) const noexcept;

  /// When the client stops waiting, by this host's clock. The end of time if it has set no timeout.
  [[nodiscard]] std::chrono::steady_clock::time_point deadline() const noexcept;
  /// Until then, but no less than zero; or `no_timeout`. It suits the `timeout` of what the handler does for this call.
  [[nodiscard]] std::chrono::nanoseconds time_left() const noexcept;
  /// Ok, unless the call was given up before its answer: then `Code::cancelled`, `Code::timed_out`, or how its
  /// connection ended. Its reads and writes are then cancelled, and an answer is ignored.
  [[nodiscard]] Status status() const noexcept;
  /// Succeeds when that happens. Ends with `Code::closed` if the call is answered first.
  Operation<> cancelled() const noexcept;

 private:
  detail::CallHead* call_ = nullptr;
};

struct ServiceOptions {
  std::size_t size = sizeof(ServiceOptions);  ///< Leave it: it lets later versions add fields.
  /// Its label in metrics.
  std::string name = "default";
  /// The most calls that it holds: from their arrival until their handles are gone and their answers taken. No client
  /// gets more than stays free for the others, so one alone gets half. Further calls end with `Code::overloaded`.
  std::size_t max_calls = 8192;
  /// Likewise for the bytes of their requests and replies, so a request or reply may have up to half as many. Lent
  /// buffers do not count.
  std::size_t max_bytes = std::size_t{1} << 30;
};

/// Runs handlers for the calls that arrive on its connections. Used on its worker's thread, which it may share with
/// other services and clients. To use several threads, give each worker a service with the same name and handlers.
///
/// Destroying it cancels the calls that it holds, destroys the coroutines of their handlers, and lets go of its
/// connections. A handler must not destroy its own service, or the worker. It may outlive its worker.
class HEDDLE_API Service {
 public:
  /// Throws `Error`, as do all its calls that are not `noexcept`.
  explicit Service(Worker& worker, const ServiceOptions& options = {});
  Service(Service&& other) noexcept;
  Service& operator=(Service&& other) noexcept;
  ~Service();

  /// Sets the handler of a method that has none: `void(Call)`, or the coroutine `Task<>(Call)`. It runs like a
  /// callback: it may post, but not wait. An exception that leaves it fails the call, unless that has been answered.
  template <class Function>
  void handle(std::string_view method, Function handler) {
    if constexpr (std::is_void_v<std::invoke_result_t<Function&, Call>>) {
      add_plain(method, std::move(handler));
    } else {
      add_coroutine(method, std::move(handler));
    }
  }

  /// Listens as `Worker::listen` does, and serves whoever connects. Returns the address to dial, with the real port.
  std::string listen(std::string_view address, const ListenOptions& options = {});
  /// Serves the connections that any listener assigns to this worker: see `ListenOptions::assign`.
  void serve_assigned();
  /// Serves a connection of this worker that the program has accepted or dialled itself, and may go on using.
  void serve(Endpoint client);

  /// Stops listening, and refuses new calls with `Code::unavailable`. Ends when the calls that it holds have been
  /// answered and their coroutines have ended. It waits up to a second more for each client to take its last messages,
  /// and lets go of the connection. After a timeout or cancel it goes on draining, and may be called again.
  Operation<> drain(const Options& options = {}) noexcept;

  [[nodiscard]] Metrics metrics() const noexcept;

 private:
  void add_plain(std::string_view method, std::function<void(const Call&)> handler);
  void add_coroutine(std::string_view method, std::function<Task<>(Call)> handler);

  std::shared_ptr<detail::Server> server_;
};

// The client's side.

/// A buffer that a call lends to its handler: any host memory or device `Memory`, of any size.
struct Lent {
  MutableBytes bytes;
  Access access = Access::read_write;
};
/// For the handler to read, and for it to write.
inline Lent readable(Bytes bytes) noexcept {
  return {{const_cast<std::byte*>(bytes.data()), bytes.size()}, Access::read};
}
inline Lent writable(MutableBytes bytes) noexcept { return {bytes, Access::write}; }

struct CallOptions {
  std::size_t size = sizeof(CallOptions);  ///< Leave it: it lets later versions add fields.
  /// Counted from the call, so it covers the wait for a connection. The handler sees it as its deadline.
  std::chrono::nanoseconds timeout = no_timeout;
  /// Where the reply goes. A longer one fills it, and ends the call with `Code::truncated`. Without it, the `Reply`
  /// owns its bytes.
  std::optional<MutableBytes> reply_into = std::nullopt;
};

/// What a call yields. It only moves, and may go to any thread.
class Reply {
 public:
  /// A reply of up to this size lies within the object, and allocates nothing.
  static constexpr std::size_t inline_size = 48;

  Reply() noexcept = default;
  Reply(Reply&& other) noexcept : fields_(other.fields_) {
    other.fields_.place = Place::inside, other.fields_.size = 0;
  }
  Reply& operator=(Reply&& other) noexcept {
    Reply taken(std::move(other));
    std::swap(fields_, taken.fields_);
    return *this;
  }
  ~Reply() {
    if (fields_.place == Place::heap) delete[] fields_.outside.data;
  }

  /// Aligned to 8 bytes, and valid until the reply is moved or destroyed; or the filled part of `reply_into`.
  [[nodiscard]] Bytes bytes() const noexcept {
    return fields_.place == Place::inside ? Bytes(fields_.inside, fields_.size)
                                          : Bytes(fields_.outside.data, fields_.outside.size);
  }
  /// As sent. With `Code::truncated` it exceeds that of `bytes()`.
  [[nodiscard]] std::size_t size() const noexcept { return fields_.size; }
  /// A copy of the bytes, if they have the size of a `T`.
  template <PlainValue T>
  [[nodiscard]] std::optional<T> as() const noexcept {
    return detail::value_of<T>(bytes());
  }

 private:
  friend class detail::ClientCall;
  enum class Place : std::uint8_t { inside, heap, callers };
  struct Outside {
    std::byte* data;
    std::size_t size;
  };
  struct Fields {
    union {
      std::byte inside[inline_size];
      Outside outside;
    };
    std::size_t size = 0;
    Place place = Place::inside;
  };

  Fields fields_;
};

struct ClientOptions {
  std::size_t size = sizeof(ClientOptions);  ///< Leave it: it lets later versions add fields.
  /// Its label in metrics.
  std::string name = "default";
  /// The most calls that have not ended, up to 65,536. Further ones end with `Code::overloaded`.
  std::size_t max_calls = 4096;
  /// The longest reply that it allocates memory for. A longer one ends its call with `Code::out_of_resources`.
  std::size_t max_reply = std::size_t{1} << 30;
};

/// Calls one service. Used on its worker's thread, which it may share with other clients and services.
///
/// Destroying it cancels its calls, and waits until their buffers are safe. It may outlive its worker.
class HEDDLE_API Client {
 public:
  /// Dials at the first call, and again after a loss, with backoff, for as long as calls are waiting. Throws `Error`.
  Client(Worker& worker, std::string_view address, const ClientOptions& options = {}, const PeerOptions& dialling = {});
  /// Uses a connection of this worker whose other end is given to `Service::serve`. It never reconnects.
  Client(Worker& worker, Endpoint server, const ClientOptions& options = {});
  Client(Client&& other) noexcept;
  Client& operator=(Client&& other) noexcept;
  ~Client();

  /// Runs the method's handler at most once, and yields its reply. The request, lent buffers and `reply_into` belong to
  /// the call until it ends, and are the caller's again however it ends. The list of lent buffers is copied.
  ///
  /// A timeout or cancel ends only this call, and tells its handler. One that times out before it could be sent ends
  /// with `Code::unavailable`. See `may_have_run`.
  HEDDLE_HOT Operation<Reply> call(const Method& method, Bytes request = {}, const CallOptions& options = {}) noexcept;
  Operation<Reply> call(const Method& method, Bytes request, std::span<const Lent> lent,
                        const CallOptions& options = {}) noexcept;
  Operation<Reply> call(const Method& method, Bytes request, const Lent& lent,
                        const CallOptions& options = {}) noexcept {
    return call(method, request, std::span(&lent, 1), options);
  }

  /// Dials now, and ends when the service has answered. Calls need not wait for it. Fails with `Code::unavailable` at
  /// its timeout, or with `Code::refused`.
  Operation<> connect(const Options& options = {}) noexcept;
  /// The connection that calls take now, or an empty handle.
  [[nodiscard]] Endpoint endpoint() const noexcept;

  [[nodiscard]] Metrics metrics() const noexcept;

 private:
  std::shared_ptr<detail::Caller> caller_;
};

}  // namespace heddle::rpc
