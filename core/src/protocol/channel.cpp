#include "protocol/channel.hpp"

#include <algorithm>
#include <atomic>

#include "base/random.hpp"
#include "memory/context_memory.hpp"

namespace heddle::detail {
namespace {

// With these, the bytes that can be owed at once fit their 32 bits in the stamp.
constexpr std::uint32_t largest_message = 2 << 20;
constexpr std::uint32_t largest_budget = 1 << 30;
constexpr std::uint32_t smallest_budget = 4096;

EndpointId next_id() noexcept {
  static std::atomic<EndpointId> last{0};
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

/// A message may cost at most half of its receiver's budget, so that one always fits once the others have matched.
std::size_t largest_eager(std::size_t max_message, std::size_t budget) noexcept {
  return std::min(max_message - wire::header_size, budget / 2 - wire::message_overhead);
}

std::uint64_t features_of(const Transport& transport, const Tuning& tuning) noexcept {
  const std::uint64_t counts = transport.can(HEDDLE_CAP_ABORT) ? 0 : feature::idle_counts;
  if (!transport.can(HEDDLE_CAP_ONE_SIDED) || !tuning.one_sided) return counts;
  // A transfer that deregistering does not stop would outlive its region. A long send is lent until its receiver has
  // let go, so that needs no such power.
  if (!transport.can(HEDDLE_CAP_REVOKE)) return counts | feature::pull;
  return counts | feature::pull | feature::one_sided |
         (transport.can(HEDDLE_CAP_ATOMICS) ? feature::device_atomics : 0);
}

}  // namespace

std::shared_ptr<Channel> Channel::create(Engine& engine, Transport& transport, const Address& local, bool is_dialler,
                                         heddle_address& address) {
  auto channel = std::make_shared<Channel>(engine, transport);
  const heddle_connection_params params{sizeof params, channel.get(), is_dialler ? 1U : 0U, local.get()};
  const auto attempt = [&] {
    heddle_error error{};
    if (transport.calls().create_connection(transport.handle(), &params, &channel->connection_, &address, &error) !=
        HEDDLE_OK) {
      throw Error(provider_failure(error, "cannot create a connection"));
    }
  };
  transport.keep(channel);
  try {
    engine.environment().memory().with_room(&transport.memory().cache(), ContextMemory::queues, attempt);
  } catch (...) {
    transport.drop(*channel);
    throw;
  }
  return channel;
}

Channel::Channel(Engine& engine, Transport& transport)
    : home_(engine.home()),
      inject_(transport.calls().inject),
      inject_write_(transport.calls().inject_write),
      abortable_(transport.can(HEDDLE_CAP_ABORT)),
      writes_lead_(transport.can(HEDDLE_CAP_SEND_AFTER_WRITE)),
      engine_(engine),
      id_(next_id()),
      transport_(transport),
      terms_{.features = features_of(transport, engine.tuning()),
             .max_message = std::min(transport.capabilities().max_message, largest_message),
             .slots = std::min(transport.capabilities().receive_slots, Credits::max_slots),
             .budget = static_cast<std::uint32_t>(engine.tuning().unexpected_budget),
             .token = random_token<std::uint32_t>(),
             .max_transfer =
                 static_cast<std::uint32_t>(std::min<std::uint64_t>(transport.capabilities().max_transfer, UINT32_MAX)),
             .emulated = (transport.capabilities().device_flags & HEDDLE_DEVICE_EMULATED) != 0},
      info_{.provider = transport.name(),
            .path = transport.capabilities().path,
            .device = transport.capabilities().device} {}

void Channel::connect(const Terms& peer, const heddle_address& address) {
  settle_limits(peer);
  heddle_error error{};
  if (transport_.calls().connect(connection_, &address, &error) != HEDDLE_OK) {
    throw Error(provider_failure(error, "cannot connect"));
  }
  unread_details_ = transport_.describe(connection_);
  refresh_fast_paths();
}

const EndpointInfo& Channel::whole_info() noexcept try {
  if (unread_details_) info_.details = std::vector(*unread_details_);
  unread_details_.reset();
  return info_;
} catch (const std::bad_alloc&) {
  return info_;
}

void Channel::settle_limits(const Terms& peer) {
  features_ = terms_.features & peer.features;
  if (peer.max_message < HEDDLE_MIN_MESSAGE || peer.slots < HEDDLE_MIN_SLOTS || peer.slots > Credits::max_slots ||
      peer.budget < smallest_budget || peer.budget > largest_budget || peer.token == 0 ||
      (has(feature::pull) && peer.max_transfer == 0)) {
    raise(Code::protocol_error, "the peer's limits make no sense: messages of {} bytes, {} slots, a budget of {}",
          peer.max_message, peer.slots, peer.budget);
  }
  const heddle_capabilities& device = transport_.capabilities();
  const Tuning& tuning = engine_.tuning();
  peer_token_ = peer.token;
  max_message_ = std::min(terms_.max_message, peer.max_message);
  max_inject_ = std::min<std::size_t>(device.max_inject, std::min(max_message_, transport_.max_staged()));
  credits_ = Credits({peer.slots, peer.budget}, {terms_.slots, terms_.budget},
                     largest_eager(max_message_, terms_.budget) + wire::message_overhead);

  info_.abortable = abortable_;
  info_.can_sleep = transport_.wait_descriptor() >= 0;
  info_.emulated = terms_.emulated || peer.emulated;
  info_.one_sided = has(feature::pull) && has(feature::one_sided);
  info_.target_free = info_.one_sided && transport_.can(HEDDLE_CAP_TARGET_FREE) && transport_.calls().flush;
  info_.revocable = true;
  info_.inline_limit = std::max(max_inject_, wire::header_size) - wire::header_size;
  info_.rendezvous_threshold = std::min(tuning.rendezvous_threshold, largest_eager(max_message_, peer.budget) + 1);
  info_.fragment_size = std::min(max_message_, transport_.max_staged()) - wire::header_size;
  if (!has(feature::pull)) return;
  info_.device_atomics = info_.one_sided && has(feature::device_atomics);
  info_.transfer_limit = std::min<std::size_t>({tuning.transfer_limit, terms_.max_transfer, peer.max_transfer});
  if (info_.one_sided) info_.inline_put_limit = std::min<std::size_t>(device.max_inject_write, info_.transfer_limit);
  info_.copy_limit = transport_.can(HEDDLE_CAP_REGISTER_LOCAL) ? tuning.copy_limit : 0;
}

void Channel::refresh_fast_paths() noexcept {
  const bool open = refusal_.ok();
  const bool can_inject = open && queues_[sends].empty() && max_inject_ >= wire::header_size;
  send_bound_ = can_inject ? std::min(info_.inline_limit + 1, info_.rendezvous_threshold) : 0;
  put_bound_ = open ? info_.inline_put_limit : 0;
  const bool can_receive = open && !blocked_ && inbound_limit_ != 0 && !credits_.owes_all_slots();
  receive_bound_ = can_receive ? inbound_limit_ - wire::header_size + 1 : 0;
}

void Channel::open() noexcept {
  inbound_limit_ = max_message_;
  refresh_fast_paths();
}

void Channel::begin_close(const Status& refusal) noexcept {
  if (stopped_ || closing_) return;
  closing_ = true;
  refusal_ = refusal;
  refresh_fast_paths();
  engine_.end_all(writers_, refusal_);
  Request* last = begin_flush();
  if (!last) return fail(Status(Code::out_of_resources));
  last->owner = Owner::core;
  pump();
  engine_.schedule(*this);
}

void Channel::abort(std::string_view why) noexcept {
  if (!stopped_) fail(failure(Code::aborted, "the connection to {} was aborted: {}", info_.peer_address, why));
}

void Channel::reject(std::string_view why) noexcept {
  fail(failure(Code::protocol_error, "{} broke the protocol on {}: {}", info_.peer_address, info_.provider, why));
}

void Channel::fail(const Status& cause) noexcept {
  if (!stopped_) watcher_->on_failure(cause);
}

void Channel::on_connected() noexcept {
  if (!stopped_) watcher_->on_connected();
}

void Channel::on_failed(const heddle_error& error) noexcept {
  if (stopped_) return;
  const Status what = failure(Code::ok, "the {} connection to {} broke", info_.provider, info_.peer_address);
  Status cause = provider_failure(error, what.message());
  if (error.cause == HEDDLE_CAUSE_ACCESS) {
    // A dying process can lose its registrations before its connections, and then no device can tell the two apart.
    cause = failure(cause.code(), "{}. The peer has destroyed the region, or its process is ending", cause.message());
  }
  watcher_->on_broken(cause);
}

void Channel::stop(const Status& cause) noexcept {
  if (stopped_) return;
  stopped_ = true;
  refusal_ = cause;
  refresh_fast_paths();
  leave<Scheduled>(*this);
  transport_.calls().disconnect(connection_);
  engine_.disturb();
  engine_.store().inherit(*this);
  engine_.matcher().forget(*this);
  parcels_.clear_and_dispose([](Parcel* parcel) { parcel->channel = nullptr; });

  // No caller need wait for the provider to give back work that touches only our own buffers.
  for (Staged& buffer : staged_) {
    if (buffer.has_tail) continue;
    if (Request* request = std::exchange(buffer.request, nullptr)) --request->in_flight;
  }
  for (auto* requests : {&outgoing_, &incoming_}) {
    // One that ends may take its parent with it, so no iterator is kept.
    List<Request, OnChannel> failing;
    failing.swap(*requests);
    while (!failing.empty()) {
      requests->splice(requests->end(), failing, failing.begin());
      fail_request(requests->back());
    }
  }
  end_failed_flushes();
  engine_.end_all(writers_, cause);
}

void Channel::fail_request(Request& request) noexcept {
  if (request.step == Step::unmatched) return engine_.matcher().withdraw(request, refusal_);
  if (!request.settled) request.status = refusal_;
  request.started = true;
  const bool peer_may_read = request.step == Step::lent && request.lease;
  if (!peer_may_read && request.step != Step::await_earlier) drain(request);
}

/// A flush tells its caller that earlier buffers are free, so even a failed one waits its turn.
void Channel::end_failed_flushes() noexcept {
  while (!outgoing_.empty() && outgoing_.front().step == Step::await_earlier) finish(outgoing_.front());
}

bool Channel::has_shared_memory() const noexcept {
  return info_.one_sided ||
         std::any_of(outgoing_.begin(), outgoing_.end(), [](const Request& each) { return each.step == Step::lent; });
}

void Channel::reclaim_lent() noexcept {
  for (auto next = outgoing_.begin(); next != outgoing_.end();) {
    if (Request& request = *next++; request.step == Step::lent) drain(request);
  }
  end_failed_flushes();
}

void Channel::on_released() noexcept {
  connection_ = nullptr;
  // Such a loss would otherwise show only much later, when the staging buffers have run out.
  if (staged_count_ != 0) {
    engine_.log().write(LogLevel::error,
                        "the provider {} breaks the plugin ABI: it released a connection, but never gave back {} of "
                        "its posts with COMPLETED or RETURNED",
                        info_.provider, staged_count_);
  }
  if (abortable_) reclaim_lent();
  if (watcher_) watcher_->on_released();
}

void Channel::forsake() noexcept {
  connection_ = nullptr;
  staged_.clear();
  for (auto* requests : {&outgoing_, &incoming_}) {
    while (!requests->empty()) {
      requests->front().in_flight = 0;
      finish(requests->front());
    }
  }
}

void Channel::report_full_budget() noexcept {
  reported_full_budget_ = true;
  engine_.log().write(LogLevel::warning,
                      "messages from {} that no receive matches fill their budget of {}, so it can send no more. "
                      "Receive them, or raise protocol.unexpected_budget",
                      info_.peer_address, size_text(terms_.budget));
}

}  // namespace heddle::detail
