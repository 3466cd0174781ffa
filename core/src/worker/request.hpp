// The state behind an operation handle, and the pool that it comes from.
#pragma once

#include <boost/intrusive/set.hpp>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "base/clock.hpp"
#include "base/list.hpp"
#include "heddle/endpoint.hpp"
#include "memory/registration.hpp"
#include "protocol/fence.hpp"
#include "protocol/payload.hpp"
#include "protocol/tag_table.hpp"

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
  waiting,    ///< for a connection, a close, room in the backlog, or its children
  unmatched,  ///< a receive in the matcher

  // In one of a channel's queues.
  send,
  send_active,
  notify,
  stream,  ///< the data of a rendezvous that the receiver does not pull
  put,
  get,
  put_batch,
  get_batch,
  atomic,
  device_atomic,
  pull,
  ask_for_data,
  release_sender,
  refuse_sender,
  answer_atomic,
  serve_get,
  flush,
  confirm_arrival,  ///< a flush's child
  answer_flush,

  // Waiting for the peer, or for other work.
  lent,
  await_data,
  await_pull,
  await_earlier,
  await_flush,
  await_value,
  await_device_atomic,
  draining,  ///< it ends when the provider has given all its work back, and its children have ended
};

/// Who learns that a request has ended.
enum class Owner : std::uint8_t { handle, awaiter, callback, detached, core, parent };

struct InQueue;    ///< The one queue that a request waits in: a channel's, the matcher's, the callbacks'.
struct OnChannel;  ///< The channel's record of all that involves it.
struct Unlanded;   ///< The channel's transfers that a message could still overtake.

/// The matcher's tables of receives for exact tags.
struct Expected {
  static TagKey key(const Request& receive) noexcept;
};

using TimerHook = boost::intrusive::set_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

/// What changes with each use of a request. It lies together, so that one store can set it.
struct RequestState : Verdict {
  void enter(Step first) noexcept {
    fate = Fate::pending;
    step = first;
    owner = Owner::handle;
    is_spotless = false;
  }
  void mark_spotless() noexcept {
    fate = Fate::succeeded;
    step = Step::ended;
    owner = Owner::handle;
    is_spotless = true;
  }

  Step step = Step::ended;
  Owner owner = Owner::handle;
  bool is_spotless = false;  ///< It has succeeded on the fast path, which leaves nothing to be reset.
};

/// All false in a new request.
struct RequestFlags {
  bool started = false;   ///< The provider or the peer has seen it, so it cannot be withdrawn.
  bool outgoing = false;  ///< A later flush waits for it, and it counts against the backlog unless it is a piece.
  bool settled = false;   ///< Its status stands even if the connection fails now.
  bool tried_to_register = false;
  bool after_prior = false;
  bool is_timed = false;  ///< It has a deadline, or its parent has.
  bool is_probe = false;
  bool is_piece = false;     ///< Of a batch or a flush.
  bool is_transfer = false;  ///< A put, get or atomic, or a notification of one.
  bool is_flush = false;
  bool is_excused = false;  ///< Its parent does not fail with it.
};

struct Request : RequestState,
                 RequestFlags,
                 Hook<InQueue>,
                 Hook<OnChannel>,
                 Hook<Unlanded>,
                 TagLink<Expected>,
                 TimerHook {
  /// The next `size` bytes to send.
  [[nodiscard]] Body next(std::size_t size, Bytes prefix) const noexcept {
    return pieces.empty() ? Body({data + offset, size}, prefix) : Body(pieces, offset, size, prefix);
  }
  /// Stores the next bytes that have arrived.
  void fill(Bytes bytes) const noexcept {
    pieces.empty() ? wire::copy(data + offset, bytes) : write_pieces(pieces, offset, bytes);
  }
  /// A flush holds no buffer, and so can always be withdrawn.
  [[nodiscard]] bool has_started() const noexcept {
    return !is_flush && (started || (companion && companion->has_started()));
  }
  void hold(MutableBytes buffer) noexcept {
    data = buffer.empty() ? nullptr : buffer.data();
    length = buffer.size();
  }
  void mark_ended() noexcept {
    fate = status.ok() ? Fate::succeeded : Fate::failed;
    step = Step::ended;
  }
  void expect_message() noexcept {
    received = {};
    result = &received;
  }

  // All that the fast path touches.
  Request* next_in_line = nullptr;  ///< Among the matcher's fresh receives, or in the pool.
  Engine* engine = nullptr;
  Channel* channel = nullptr;
  std::byte* data = nullptr;  ///< The caller's buffer, for as long as it is needed.
  std::size_t length = 0;
  Match match{0};  ///< A send uses the tag alone.
  Received received;
  /// How peers name it: its place in the pool, and how often that place has been used.
  std::uint64_t id = 0;

  std::uint32_t in_flight = 0;  ///< Work that the provider has, and children.
  std::size_t offset = 0;       ///< How much has been posted, or has arrived.
  EndpointId source = 0;
  std::uint64_t order = 0;  ///< Among the matcher's receives, or what goes out on its channel.
  std::uint64_t remote_address = 0;
  std::uint64_t remote_key = 0;
  std::uint64_t peer_request = 0;
  Lease lease;
  Posted direct{this};  ///< The context of work on the caller's own buffer.

  Task* task = nullptr;  ///< What to stop if it is cancelled.

  Status status;
  mutable Fence::Entry fence_entry;  ///< Reading the status changes it.
  Endpoint endpoint;

  Pieces pieces;  ///< A list or a batch. `data` is then its first piece's, and `length` the sum.
  std::vector<std::byte> header;
  wire::Atomic atomic{};
  std::uint64_t value = 0;

  /// The id of the request that owns it, which fails if it does. One that holds no buffer may end first.
  std::uint64_t parent = 0;
  Request* companion = nullptr;  ///< A notification's put or a batch's first piece, until that ends.
  Clock::time_point deadline;
  std::chrono::nanoseconds timeout{};

  Resumption* coroutine = nullptr;
  Thunk thunk = nullptr;
  alignas(std::max_align_t) std::byte callable[callback_capacity]{};
};

inline TagKey Expected::key(const Request& receive) noexcept { return {receive.match.tag, receive.source}; }

struct ByDeadline {
  bool operator()(const Request& a, const Request& b) const noexcept { return a.deadline < b.deadline; }
};
using Timers =
    boost::intrusive::multiset<Request, boost::intrusive::base_hook<TimerHook>, boost::intrusive::compare<ByDeadline>,
                               boost::intrusive::constant_time_size<false>>;

using RequestQueue = List<Request, InQueue>;

/// A worker's requests. It grows to the most that were ever needed at once, so the steady state allocates nothing.
/// A spare request is ready to be a receive.
class RequestPool {
 public:
  explicit RequestPool(Engine& engine) : engine_(engine) {}

  [[nodiscard]] bool has_spare() const noexcept { return free_ != nullptr; }
  Request& take_spare() noexcept { return *std::exchange(free_, free_->next_in_line); }
  /// Null if memory has run out.
  Request* take() noexcept { return has_spare() || grow() ? &take_spare() : nullptr; }

  void give_back(Request& request) noexcept {
    static_cast<RequestFlags&>(request) = {};
    request.in_flight = 0;
    request.companion = nullptr;
    if (!request.pieces.empty()) [[unlikely]]
      drop_pieces(request);
    request.offset = 0;
    request.task = nullptr;
    if (!request.status.ok()) [[unlikely]] {
      Fence::abandon(request.fence_entry);
      request.status = {};
    }
    request.result = &request.received;
    give_back_spotless(request);
  }
  void give_back_spotless(Request& request) noexcept {
    request.id += most_requests;
    request.next_in_line = std::exchange(free_, &request);
  }

  /// None of those that are in use now will be given back as spotless. Returns how many they are.
  std::size_t leave_fast_path() noexcept {
    std::size_t in_use = all_.size();
    for (const Request* spare = free_; spare; spare = spare->next_in_line) --in_use;
    for (Request& request : all_) request.is_spotless = false;
    return in_use;
  }

  /// Null unless `id`, which may come from a peer, names a current request.
  Request* find(std::uint64_t id) noexcept {
    const auto index = id % most_requests;
    return index < all_.size() && all_[index].id == id ? &all_[index] : nullptr;
  }

 private:
  static constexpr std::uint64_t most_requests = std::uint64_t{1} << 31;

  [[gnu::noinline]] static void drop_pieces(Request& request) noexcept {
    constexpr std::size_t most_kept = 64;
    request.pieces.clear();
    if (request.pieces.capacity() > most_kept) request.pieces = Pieces();
  }

  [[gnu::noinline]] bool grow() noexcept {
    try {
      Request& request = all_.emplace_back();
      request.engine = &engine_;
      request.result = &request.received;
      request.id = all_.size() - 1;
      free_ = &request;
      return true;
    } catch (const std::bad_alloc&) {
      return false;
    }
  }

  Request* free_ = nullptr;
  Engine& engine_;
  std::deque<Request> all_;
};

}  // namespace heddle::detail
