// The state behind an operation handle, and the pool that it comes from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>

#include "base/list.hpp"
#include "heddle/endpoint.hpp"
#include "memory/registration.hpp"

namespace heddle::detail {

class Task;

/// The context that a provider gives back when work completes.
struct Posted {
  Request* request = nullptr;  ///< Null if nothing waits for it.
  bool is_staged = false;
};

/// What a request does next, or waits for.
enum class Step : std::uint8_t {
  ended,
  waiting,    ///< for a connection, a close or room in the backlog
  unmatched,  ///< a receive in the matcher

  // In one of a channel's queues.
  send,
  stream,  ///< the data of a rendezvous that the receiver does not pull
  put,
  get,
  pull,
  ask_for_data,
  release_sender,
  serve_get,
  flush,
  answer_flush,
  ask_about_key,
  answer_about_key,

  // Waiting for the peer, or for other work.
  lent,
  await_data,
  await_pull,
  await_earlier,
  await_flush,
  draining,  ///< it ends when the provider has given all its work back
};

/// Who learns that a request has ended.
enum class Owner : std::uint8_t { handle, awaiter, callback, detached, core };

struct InQueue;    ///< The one queue that a request waits in: a channel's, the matcher's, the callbacks', the pool's.
struct OnChannel;  ///< The channel's record of all that involves it.

struct Request : Hook<InQueue>, Hook<OnChannel> {
  Engine* engine = nullptr;
  Channel* channel = nullptr;
  Step step = Step::ended;
  Owner owner = Owner::handle;
  bool started = false;   ///< The provider or the peer has seen it, so it cannot be withdrawn.
  bool outgoing = false;  ///< It counts against the backlog, and a later flush waits for it.
  bool settled = false;   ///< Its status stands even if the connection fails now.
  bool tried_to_register = false;
  std::uint32_t in_flight = 0;

  std::byte* data = nullptr;  ///< The caller's buffer, for as long as it is needed.
  std::size_t length = 0;
  std::size_t offset = 0;  ///< How much has been posted, or has arrived.
  Match match{0};          ///< A send uses the tag alone.
  std::uint64_t order = 0;
  std::uint64_t remote_address = 0;
  std::uint64_t remote_key = 0;
  std::uint64_t peer_request = 0;
  Lease lease;
  Posted direct{this};  ///< The context of work on the caller's own buffer.

  /// How peers name it: its place in the pool, and how often that place has been used.
  std::uint64_t id = 0;
  Task* task = nullptr;  ///< What to stop if it is cancelled.

  Status status;
  void* result = nullptr;
  Received received;
  Endpoint endpoint;

  Thunk thunk = nullptr;
  alignas(std::max_align_t) std::byte callable[callback_capacity]{};
};

/// What a request's `callable` holds while a coroutine waits for it.
struct Resumption {
  void (*resume)(void* frame);
  void* frame;
};

using RequestQueue = List<Request, InQueue>;

/// A worker's requests. It grows to the most that were ever needed at once, so the steady state allocates nothing.
class RequestPool {
 public:
  /// Null if memory has run out.
  Request* take() noexcept {
    if (free_.empty() && !grow()) [[unlikely]]
      return nullptr;
    Request& request = free_.front();
    free_.pop_front();
    return &request;
  }

  void give_back(Request& request) noexcept {
    request.id += std::uint64_t{1} << 32;
    request.started = request.outgoing = request.settled = request.tried_to_register = false;
    request.offset = 0;
    request.task = nullptr;
    request.result = nullptr;
    if (!request.status.ok()) request.status = {};
    free_.push_front(request);
  }

  /// Null unless `id`, which may come from a peer, names a current request.
  Request* find(std::uint64_t id) noexcept {
    const auto index = static_cast<std::uint32_t>(id);
    return index < all_.size() && all_[index].id == id ? &all_[index] : nullptr;
  }

 private:
  [[gnu::noinline]] bool grow() noexcept {
    try {
      Request& request = all_.emplace_back();
      request.id = all_.size() - 1;
      free_.push_front(request);
      return true;
    } catch (const std::bad_alloc&) {
      return false;
    }
  }

  std::deque<Request> all_;
  RequestQueue free_;
};

}  // namespace heddle::detail
