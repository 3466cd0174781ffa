// The data plane of one connection. Its methods are spread by protocol step:
//
//   fast_path.hpp   the common case of a short message or put
//   channel.cpp     its life: opening, stopping, failing what it holds
//   outbound.cpp    the queues, and posting to the provider
//   inbound.cpp     messages and completions
//   tagged.cpp      eager and rendezvous sends, tagged and active
//   one_sided.cpp   put and get
//   batch.cpp       batches and lists of those
//   atomics.cpp     atomics
//   ordering.cpp    flush, notifications and `after_prior`
#pragma once

#include <array>
#include <memory>
#include <string>

#include "memory/range.hpp"
#include "protocol/credits.hpp"
#include "protocol/fence.hpp"
#include "protocol/wire.hpp"
#include "worker/engine.hpp"
#include "worker/transport.hpp"

namespace heddle::detail {

/// The bits of `Terms::features`. A connection uses those that both sides have, so a side ignores any that it does not
/// know.
namespace feature {
inline constexpr std::uint64_t pull = 1 << 0;            ///< A receiver reads a long message from its sender's buffer.
inline constexpr std::uint64_t one_sided = 1 << 1;       ///< Puts and gets are the provider's own.
inline constexpr std::uint64_t device_atomics = 1 << 2;  ///< So may atomics be.
inline constexpr std::uint64_t idle_counts = 1 << 3;     ///< See `LossDetector`.
}  // namespace feature

/// What each side tells the other in the handshake about its end of a channel.
struct Terms {
  std::uint64_t features;
  std::uint32_t max_message;
  std::uint32_t slots;
  std::uint32_t budget;
  std::uint32_t token;         ///< Marks the keys that this side makes for this connection.
  std::uint32_t max_transfer;  ///< A device may refuse a longer one as its target, too.
  std::uint32_t emulated;
};
static_assert(sizeof(Terms) == 32);

/// The control plane's view of a channel: first its handshake, then its session.
class ChannelWatcher {
 public:
  virtual void on_connected() noexcept {}
  /// A message has come before `open`. It is refused unless the watcher opens the channel now.
  virtual void on_early_message() noexcept {}
  /// The provider reports the connection broken. The watcher must `stop` the channel.
  virtual void on_broken(const Status& cause) noexcept = 0;
  /// This side gives the connection up. The watcher must `stop` the channel.
  virtual void on_failure(const Status& cause) noexcept = 0;
  /// While closing: something has arrived or ended.
  virtual void on_activity() noexcept {}
  /// With `feature::idle_counts`: the provider has finished every message that was posted.
  virtual void on_all_sent() noexcept {}
  virtual void on_released() noexcept {}

 protected:
  ~ChannelWatcher() = default;
};

class Channel : public Hook<Scheduled>, public Hook<FullBudget> {
 public:
  /// Creates the provider's connection and gives its address. Throws `Error`.
  static std::shared_ptr<Channel> create(Engine& engine, Transport& transport, const Address& local, bool is_dialler,
                                         heddle_address& address);
  Channel(Engine& engine, Transport& transport);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  // For the control plane.

  void watch(ChannelWatcher* watcher) noexcept { watcher_ = watcher; }
  [[nodiscard]] const Terms& own_terms() const noexcept { return terms_; }
  /// Both come from the peer. Throws `Error`.
  void connect(const Terms& peer, const heddle_address& address);
  /// The handshake is over: messages may be delivered.
  void open() noexcept;
  /// Refuses new posts, and flushes the earlier ones.
  void begin_close(const Status& refusal) noexcept;
  /// This side's caller has asked for the close, which therefore does not answer for posts that are refused from now.
  void note_own_close() noexcept { has_own_close_ = true; }
  /// Disconnects, and fails every operation as soon as its buffer is safe.
  void stop(const Status& cause) noexcept;
  /// Posts all that can be posted now. Returns whether there was any.
  [[gnu::noinline]] bool pump() noexcept;
  /// The peer has let go of our memory, or died.
  void reclaim_lent() noexcept;

  [[nodiscard]] bool is_stopped() const noexcept { return stopped_; }
  [[nodiscard]] bool is_released() const noexcept { return connection_ == nullptr; }
  [[nodiscard]] bool is_abortable() const noexcept { return abortable_; }
  [[nodiscard]] bool has(std::uint64_t feature) const noexcept { return (features_ & feature) != 0; }
  /// Whether the peer has been offered a send that it has not released, or its device may have a region's key.
  [[nodiscard]] bool has_shared_memory() const noexcept;
  [[nodiscard]] bool has_staged_work() const noexcept { return staged_count_ != 0; }
  [[nodiscard]] Fence& fence() noexcept { return fence_; }
  /// Grows while a close is getting somewhere: our operations move, or they have all ended and messages arrive.
  [[nodiscard]] std::uint64_t movement() const noexcept { return steps_ + (outstanding() ? 0 : credits_.received()); }
  [[nodiscard]] std::size_t outstanding() const noexcept { return meter_.backlog.get(); }
  /// Why posts are refused.
  [[nodiscard]] const Status& cause() const noexcept { return refusal_; }

  // For the endpoint.

  inline bool try_send(Tag tag, Bytes data) noexcept;
  /// After that has failed.
  Ticket send(Tag tag, Bytes data) noexcept;
  inline bool try_put(Bytes data, const KeyFields& key, std::uint64_t offset) noexcept;
  Ticket send(Tag tag, const Payload& data, const SendOptions& options) noexcept;
  Ticket send_active(HandlerId handler, Bytes header, const Payload& data, const SendOptions& options) noexcept;
  Ticket put(Bytes data, const KeyFields& key, std::uint64_t offset, const PutOptions& options) noexcept;
  Ticket get(MutableBytes buffer, const KeyFields& key, std::uint64_t offset,
             std::chrono::nanoseconds timeout) noexcept;
  /// `step` is that of a batch.
  Ticket transfer_list(Step step, const Payload& list, const KeyFields& key, std::uint64_t offset,
                       const PutOptions& options) noexcept;
  Ticket batch(std::span<const Put> puts, const PutOptions& options) noexcept;
  Ticket batch(std::span<const Get> gets, const Options& options) noexcept;
  Ticket atomic(wire::Atomic what, const KeyFields& key, std::uint64_t offset,
                std::chrono::nanoseconds timeout) noexcept;
  Ticket flush(std::chrono::nanoseconds timeout) noexcept;
  Ticket writable() noexcept;
  /// A send or transfer that ends at once, with nothing done.
  Ticket refuse_post(Fence::Kind kind, const Status& why) noexcept;
  /// Ends a request that has not started.
  void withdraw(Request& request, const Status& why) noexcept;
  /// Ends a receive that has all its data, and leaves the sender's release to follow.
  void end_before_release(Request& receive) noexcept;
  void abort(std::string_view why) noexcept;

  // For the transport and the engine.

  inline bool receive(const heddle_event& event) noexcept;
  [[gnu::noinline]] void on_message(Bytes message) noexcept;
  void on_work_back(Posted& work, bool succeeded) noexcept;
  void on_child_ended(Request& parent) noexcept;
  void on_connected() noexcept;
  void on_failed(const heddle_error& error) noexcept;
  void on_released() noexcept;
  /// The transport is closing, and will give nothing back.
  void forsake() noexcept;
  /// The turn that `Engine::schedule` promised. Returns whether anything moved.
  bool take_turn() noexcept;

  // For the matcher and the handlers.

  void adopt_receive(Request& receive) noexcept;
  /// Before a match. False if the receive's buffer is unusable: then it has ended, and the offer stands.
  [[nodiscard]] bool prepare_for_offer(Request& receive, const wire::Offer& offer) noexcept;
  void accept_offer(Request& receive, Tag tag, const wire::Offer& offer) noexcept;
  /// The refusal takes over wire::message_overhead of the offer's byte credit until it is posted, which bounds them.
  void refuse_offer(const wire::Offer& offer) noexcept;
  /// A message that was kept has just gone.
  void on_consumed(bool has_work) noexcept {
    if (has_work || credits_.much_is_owed()) {
      engine_.disturb();
      pump();
    } else if (credits_.peer_may_starve()) {
      engine_.schedule(*this);
    }
  }
  void report_full_budget() noexcept;
  [[nodiscard]] bool has_reported_full_budget() const noexcept { return reported_full_budget_; }
  [[gnu::cold, gnu::noinline]] void fail(const Status& cause) noexcept;
  /// Fails the connection because the peer broke the protocol.
  [[gnu::cold, gnu::noinline]] void reject(std::string_view why) noexcept;

  [[nodiscard]] EndpointId id() const noexcept { return id_; }
  /// What marks a key as one for this connection.
  [[nodiscard]] std::uint32_t token_for_key() const noexcept { return terms_.token; }
  [[nodiscard]] Engine* const* home() const noexcept { return home_; }
  [[nodiscard]] Engine& engine() const noexcept { return engine_; }
  /// Gone once the worker is.
  [[nodiscard]] Transport& transport() const noexcept { return transport_; }
  [[nodiscard]] heddle_connection* connection() const noexcept { return connection_; }
  [[nodiscard]] Credits& credits() noexcept { return credits_; }
  [[nodiscard]] Meter& meter() noexcept { return meter_; }
  [[nodiscard]] Matcher::Source& matching() noexcept { return matching_; }
  /// Its active messages that are kept, until it stops.
  [[nodiscard]] List<Parcel, OnChannel>& parcels() noexcept { return parcels_; }
  [[nodiscard]] EndpointInfo& info() noexcept { return info_; }
  /// With the details, which take no memory of this channel's until they are asked for.
  [[nodiscard]] const EndpointInfo& whole_info() noexcept;

 private:
  enum class Outcome : std::uint8_t {
    posted,
    wait,   ///< for a message from the peer, or a completion of our own
    retry,  ///< after the next poll: the provider or the staging pool is full
  };

  /// In order of priority. A queue that must wait holds up none of the others.
  enum Queue : std::uint8_t {
    control,    ///< short answers, which free the peer's resources
    sends,      ///< in the order that they must match
    service,    ///< data that a matched receive or the peer's get waits for
    transfers,  ///< our puts, gets, atomics and flushes
    queue_count
  };

  static Access right_for(Step step) noexcept { return step == Step::put ? Access::write : Access::read; }

  [[nodiscard]] bool permits(const KeyFields& key, Access access, std::uint64_t offset,
                             std::size_t length) const noexcept {
    return key.connection == peer_token_ && (~key.access & static_cast<std::uint32_t>(access)) == 0 &&
           lies_within(offset, length, key.length);
  }

  /// A deadline can be kept only if the buffer can be had back.
  [[nodiscard]] bool must_copy(const Request& request) const noexcept { return request.is_timed && !abortable_; }
  /// Whether a rendezvous may use the caller's buffer as it is.
  [[nodiscard]] bool may_lend(const Request& request) const noexcept {
    return has(feature::pull) && request.pieces.empty() && !must_copy(request);
  }

  void note_step(const Request& request) noexcept { steps_ += request.outgoing ? 1 : 0; }

  // channel.cpp
  void settle_limits(const Terms& peer);
  void fail_request(Request& request) noexcept;
  void end_failed_flushes() noexcept;
  void refresh_fast_paths() noexcept;

  // outbound.cpp
  [[nodiscard]] Status room_within(std::size_t limit) const noexcept;
  [[nodiscard]] Status admission(bool after_prior = false) const noexcept;
  Ticket refuse(Status why) noexcept { return engine_.ended(std::move(why), &meter_); }
  Request* begin_outgoing(Step step, MutableBytes buffer = {}) noexcept;
  Request* begin_child(Request& parent, Step step, MutableBytes buffer = {}) noexcept;
  void launch(Request& request, std::chrono::nanoseconds timeout) noexcept;
  Request* begin_chore(Step step, std::uint64_t peer_request) noexcept;
  Request* begin_answer(Step step, std::uint64_t peer_request) noexcept;
  void enqueue(Request& request, Step step) noexcept;
  void park(Request& request, Step step) noexcept;
  void drain(Request& request) noexcept;
  void finish(Request& request) noexcept;
  Outcome advance(Request& request) noexcept;
  Outcome return_credits() noexcept;
  Outcome ask_question(Request& request, wire::Kind kind, std::uint64_t word, Bytes body, Step next) noexcept;
  Outcome answer_question(Request& answer, wire::Kind kind, Bytes body = {}) noexcept;
  Outcome transmit(wire::Kind kind, std::uint64_t word, const Body& body, Request* waiter = nullptr,
                   std::size_t cost = 0) noexcept;
  Outcome transmit_with_tail(wire::Kind kind, std::uint64_t word, Bytes prefix, Request& request, std::size_t size,
                             std::size_t cost) noexcept;
  Outcome post_message(heddle_header header, const Body& body, Request* waiter) noexcept;
  template <class Call>
  Outcome post_staged(Call call, Staged& buffer, heddle_work work, Request* waiter) noexcept {
    work.data = buffer.data;
    work.registration = buffer.registration;
    work.context = static_cast<Posted*>(&buffer);
    return note_staged(call(connection_, &work), buffer, waiter);
  }
  Outcome note_staged(heddle_result result, Staged& buffer, Request* waiter) noexcept;
  Outcome note_post(heddle_result result) noexcept;
  Staged* take_staging(Outcome& refusal) noexcept;
  Outcome stream(Request& request, wire::Kind kind, std::uint64_t word) noexcept;
  void note_copied(Request& request, std::size_t size) noexcept;

  // inbound.cpp
  [[gnu::noinline]] void on_eager(Tag tag, const heddle_event& event) noexcept;
  [[gnu::noinline]] void finish_match(Request& receive, const heddle_event& event) noexcept;
  void schedule_if_due() noexcept;
  void dispatch(wire::Kind kind, std::uint64_t word, Bytes body) noexcept;
  Request* named_request(std::uint64_t id, Step step) noexcept;
  void on_data(std::uint64_t id, Bytes data) noexcept;
  void on_all_work_back(Request& request) noexcept;

  // tagged.cpp
  bool try_send_active(wire::Active active, const Body& body) noexcept;
  Ticket start_send(Step step, std::uint64_t word, Bytes header, const Payload& data,
                    const SendOptions& options) noexcept;
  bool copy_header(Request& request, Bytes header) noexcept;
  Outcome post_send(Request& request) noexcept;
  Outcome send_as_tail(Request& request, wire::Kind kind, Bytes header) noexcept;
  Outcome send_offer(Request& request, wire::Kind kind, Bytes header) noexcept;
  Outcome ask_for_data(Request& receive) noexcept;
  void finish_pull(Request& receive) noexcept;
  Outcome post_refusal(Request& chore) noexcept;
  Outcome answer_offer(Request& answer, wire::Kind kind) noexcept;
  void on_ask(std::uint64_t id, const wire::Ask& ask) noexcept;
  void on_release(std::uint64_t id, bool is_refused) noexcept;

  // one_sided.cpp
  Ticket queue_transfer(Step step, MutableBytes buffer, const KeyFields& key, std::uint64_t offset,
                        const PutOptions& options) noexcept;
  [[nodiscard]] Status denial(Step step, const KeyFields& key, std::uint64_t offset, std::size_t length) const noexcept;
  Ticket refuse_transfer(const Status& why) noexcept { return refuse_post(Fence::Kind::transfer, why); }
  Request* begin_transfer(Step step, MutableBytes buffer = {}) noexcept;
  void launch_transfer(Request& request, const PutOptions& options) noexcept;
  [[nodiscard]] bool register_once(Request& request, std::size_t length, std::uint32_t access,
                                   const char* verb) noexcept;
  [[nodiscard]] bool check_once(Request& request, std::size_t length, bool is_written, const char* verb) noexcept;
  bool end_for_bad_buffer(Request& request, const Status& fault, const char* verb) noexcept;
  Outcome transfer(Request& request) noexcept;
  Outcome transfer_by_messages(Request& request) noexcept;
  Outcome transfer_direct(Request& request) noexcept;
  Outcome transfer_staged(Request& request) noexcept;
  void note_transferred(Request& request, std::size_t size) noexcept;
  Outcome serve_get(Request& answer) noexcept;
  void on_put(std::uint64_t secret, std::uint64_t offset, Bytes data) noexcept;
  void on_get(std::uint64_t secret, const wire::Get& get) noexcept;
  void deny_access(std::string_view operation, std::uint64_t offset, std::uint64_t length) noexcept;

  // batch.cpp
  template <class Fill>
  Ticket start_batch(Step step, const PutOptions& options, std::size_t posted, Fill fill) noexcept;
  template <class Item>
  Ticket start_batch(Step step, std::span<const Item> items, const PutOptions& options, std::size_t posted) noexcept;
  [[nodiscard]] std::size_t list_writes(std::span<const Put> puts, heddle_short_write* writes) const noexcept;
  std::size_t inject_writes(std::span<const heddle_short_write> writes) noexcept;
  void ring_if_owed() noexcept;
  Outcome post_piece(Request& batch) noexcept;
  bool begin_piece(Request& batch, const Piece& piece) noexcept;
  std::uint32_t defer_doorbell() noexcept;

  // atomics.cpp
  Outcome post_device_atomic(Request& request) noexcept;
  void finish_device_atomic(Request& request) noexcept;
  void on_atomic(std::uint64_t secret, const wire::Atomic& atomic) noexcept;
  void on_fetched(std::uint64_t id, std::uint64_t value) noexcept;

  // ordering.cpp
  bool must_wait_for_prior(const Request& message) noexcept;
  void note_landed(Request& transfer) noexcept;
  void fail_dependents(std::uint64_t order, const Status& why) noexcept;
  [[gnu::noinline]] void tell_fence(Request& request) noexcept;
  Ticket notify_after(Ticket put, const PutOptions& options) noexcept;
  Request* begin_flush() noexcept;
  Outcome start_flush(Request& flush) noexcept;
  Outcome confirm_arrival(Request& request) noexcept;
  void on_flushed(std::uint64_t id) noexcept;

  // What the fast paths touch comes first.
  heddle_connection* connection_ = nullptr;
  Engine* const* home_;
  decltype(heddle_provider::inject) inject_;
  decltype(heddle_provider::inject_write) inject_write_;
  std::size_t send_bound_ = 0;  ///< A shorter send may skip the queues. 0 while they hold sends, or posts are refused.
  std::size_t put_bound_ = 0;   ///< Likewise for a put of up to this size.
  std::size_t receive_bound_ =
      0;  ///< A shorter message may take the fast path. 0 while any would call for a turn, or is unpaid for.
  std::uint32_t peer_token_ = 0;
  bool stopped_ = false;
  bool closing_ = false;
  bool blocked_ = false;  ///< Something waits for a message or a completion.
  bool abortable_;
  bool writes_lead_;  ///< A message cannot overtake a write that was posted before it.
  Credits credits_;
  Engine& engine_;
  EndpointId id_;
  Meter meter_;

  Transport& transport_;
  ChannelWatcher* watcher_ = nullptr;
  Terms terms_;
  std::uint64_t features_ = 0;  ///< Those of both sides.
  EndpointInfo info_;
  std::shared_ptr<const std::vector<Detail>> unread_details_;
  std::size_t max_message_ = 0;
  std::size_t inbound_limit_ = 0;  ///< 0 until open.
  std::size_t max_inject_ = 0;
  Status refusal_;

  std::array<RequestQueue, queue_count> queues_;
  List<Request, OnChannel> outgoing_;  ///< Our sends, transfers and flushes, oldest first.
  List<Request, OnChannel> incoming_;  ///< Receives that name or have matched this peer, and answers to it.
  List<Staged, Staged> staged_;
  RequestQueue writers_;
  List<Request, Unlanded> unlanded_;
  Matcher::Source matching_;
  List<Parcel, OnChannel> parcels_;
  Fence fence_;
  std::uint64_t posts_ = 0;
  std::uint64_t steps_ = 0;
  unsigned staged_count_ = 0;
  unsigned questions_ = 0;
  unsigned answers_ = 0;
  bool awaits_landing_ = false;  ///< A message does.
  bool has_freed_message_ = false;
  bool owes_doorbell_ = false;
  bool has_own_close_ = false;
  bool reported_full_budget_ = false;
};

}  // namespace heddle::detail
