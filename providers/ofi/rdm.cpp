// Connectionless (RDM) endpoints: one serves every connection, and cannot abort any single one.
#include <algorithm>
#include <chrono>

#include "address_vector.hpp"
#include "guest.hpp"
#include "transport.hpp"
#include "variants.hpp"

namespace heddle::ofi {
namespace {

using State = Connection::State;

// Half for work, half for receives.
constexpr size_t queue_size = 8192;
// How long work of disconnected peers may stay out, once nobody else needs the endpoint.
constexpr auto patience = std::chrono::seconds{1};

class RdmTransport final : public Transport {
 public:
  RdmTransport(Offer offer, const Settings& settings, const heddle_host& host);
  ~RdmTransport() override { close_endpoint(); }

  int wait_descriptor() const noexcept override { return queues_.first().descriptor; }

 private:
  std::string name_for(bool dialler) override;
  void start(Connection& connection) override;
  void stop(Connection& connection) noexcept override;
  void tend() noexcept override;
  bool may_sleep() noexcept override;
  void greeted(Connection& connection) noexcept override;
  void drained(Connection& connection) noexcept override;

  void open_endpoint();
  void close_endpoint() noexcept;
  void discard_endpoint() noexcept;
  void limit_to_eager_size() noexcept;
  void read_events() noexcept;
  bool greet(Connection& connection) noexcept;
  void finish_handshake(Connection& connection) noexcept;
  void leave(Connection& connection) noexcept;
  bool only_closing_remain() const noexcept { return closing_ > 0 && closing_ == connections_.size(); }
  void abandon_work() noexcept;

  const heddle_host& host_;
  Handle<fid_eq> events_;  // efa only
  long last_tick_ = -1;
  std::unique_ptr<AddressVector> addresses_;
  Handle<fid_ep> endpoint_;
  std::string name_;
  std::vector<Connection*> to_greet_;
  size_t closing_ = 0;
  Clock::time_point last_stop_;
};

RdmTransport::RdmTransport(Offer offer, const Settings& settings, const heddle_host& host)
    : Transport{std::move(offer), settings, queue_size}, host_{host} {
  const fi_info& info = domain_.info();
  shared_limit_ = std::min(info.rx_attr->size, queue_size / 2);
  work_limit_ = std::min(info.tx_attr->size, queue_size / 2);
  connection_work_limit_ = std::clamp<size_t>(work_limit_ / 8, 1, connection_work_limit_);
  // Even where FI_ORDER_SAW is granted: a link that is reset can lose a write, and deliver the message after it.
  write_flags_ |= FI_DELIVERY_COMPLETE;
  // efa aborts the process if it has nowhere to report an error, such as a peer's use of a closed key.
  if (domain_.is("efa")) {
    fi_eq_attr attributes{.wait_obj = FI_WAIT_NONE};
    domain_.check(fi_eq_open(domain_.fabric(), &attributes, Out{events_}, nullptr), "fi_eq_open");
  }
  open_endpoint();
  limit_to_eager_size();
}

void RdmTransport::open_endpoint() {
  auto addresses = std::make_unique<AddressVector>(domain_);
  Handle<fid_ep> endpoint;
  domain_.check(fi_endpoint(domain_.get(), &domain_.info(), Out{endpoint}, nullptr), "fi_endpoint");
  if (domain_.is("efa") && efa::can_avoid_shared_memory()) {
    domain_.check(efa::avoid_shared_memory(*endpoint), "fi_setopt(FI_OPT_SHARED_MEMORY_PERMITTED)");
  }
  if (events_) domain_.check(fi_ep_bind(endpoint.get(), &events_->fid, 0), "fi_ep_bind");
  domain_.check(fi_ep_bind(endpoint.get(), addresses->object(), 0), "fi_ep_bind");
  domain_.check(fi_ep_bind(endpoint.get(), &queues_.first().handle->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
  domain_.check(fi_enable(endpoint.get()), "fi_enable");
  name_ = domain_.name_of(endpoint->fid);
  addresses_ = std::move(addresses);
  endpoint_ = std::move(endpoint);
  shared_receiver_ = endpoint_.get();
  domain_.bind_registrations_to(endpoint_.get());
  close_on_exec_under(queues_.first().descriptor);
}

void RdmTransport::close_endpoint() noexcept {
  // cxi keeps an endpoint open while a region is bound to it; others keep a region while a receive uses it.
  if (domain_.has_mode(FI_MR_ENDPOINT)) {
    for (Chunk& chunk : chunks_) chunk.registration.reset();
  }
  shared_receiver_ = nullptr;
  if (addresses_) addresses_->prepare_to_close();
  endpoint_.reset();
  addresses_.reset();
}

// The next connection opens another, with a new address.
void RdmTransport::discard_endpoint() noexcept {
  close_endpoint();
  drain();
  idle_buffers_.splice(idle_buffers_.begin(), shared_receives_);
}

// ofi_rxm sends a longer message in steps, and never completes it if the peer dies between them.
void RdmTransport::limit_to_eager_size() noexcept {
  if (domain_.info().ep_attr->protocol != FI_PROTO_RXM) return;
  size_t limit = 0;
  size_t length = sizeof limit;
  if (fi_getopt(&endpoint_->fid, FI_OPT_ENDPOINT, FI_OPT_BUFFERED_LIMIT, &limit, &length) != 0) limit = 16384;
  if (limit >= HEDDLE_MIN_MESSAGE + sizeof(Envelope)) max_message_ = std::min(max_message_, limit - sizeof(Envelope));
}

std::string RdmTransport::name_for(bool /*dialler*/) {
  if (connections_.empty() && addresses_ && addresses_->has_evicted()) discard_endpoint();
  if (!endpoint_) {
    const GuestScope scope;
    open_endpoint();
  }
  return name_;
}

// The dialler greets and the listener answers. So CONNECTED means that the fabric carries messages both ways, and
// libfabric has made its own connection while both sides were still polling.
void RdmTransport::start(Connection& connection) {
  to_greet_.reserve(connections_.size());
  connection.destination = addresses_->acquire(connection.peer_name);
  connection.endpoint = endpoint_.get();
  if (connection.dialler) to_greet_.push_back(&connection);
}

// Returns false if it must be tried again.
bool RdmTransport::greet(Connection& connection) noexcept try {
  if (connection.state != State::connecting) return true;
  reserve_buffers(1);
  Record& record = idle_buffers_.front();
  const ssize_t result =
      transmit(connection, {.data = record.buffer + sizeof(Envelope)}, 0, record.descriptor, &record);
  if (result != 0) return refuse(connection, Record::Role::send, result) != HEDDLE_FULL;
  record.role = Record::Role::greeting;
  add_work(record, idle_buffers_, connection);
  return true;
} catch (const std::exception& failure) {
  doom(connection, error_from(failure));
  return true;
}

void RdmTransport::greeted(Connection& connection) noexcept {
  if (!connection.dialler && connection.expected == 1) to_greet_.push_back(&connection);
  finish_handshake(connection);
}

void RdmTransport::finish_handshake(Connection& connection) noexcept {
  const bool has_greeted = connection.outgoing.sequence > 0 && connection.work.empty();
  if (connection.state != State::connecting || !has_greeted || connection.expected == 0) return;
  establish(connection);
  close_on_exec_under(queues_.first().descriptor);
}

void RdmTransport::stop(Connection& connection) noexcept {
  std::erase(to_greet_, &connection);
  connection.state = State::closing;
  ++closing_;
  last_stop_ = Clock::now();
  drained(connection);
}

void RdmTransport::drained(Connection& connection) noexcept {
  finish_handshake(connection);
  if (connection.state == State::closing && connection.work.empty()) leave(connection);
}

void RdmTransport::leave(Connection& connection) noexcept {
  if (connection.endpoint != nullptr && addresses_) addresses_->release(connection.peer_name);
  --closing_;
  release(connection);
}

void RdmTransport::tend() noexcept {
  if (!to_greet_.empty()) [[unlikely]]
    std::erase_if(to_greet_, [&](Connection* waiting) { return greet(*waiting); });
  if (only_closing_remain() && Clock::now() - last_stop_ > patience) [[unlikely]]
    abandon_work();
  if (events_) read_events();
}

// These errors name no peer. Most are some peer's fault, and harm only it, but a packet that found no memory was
// anyone's.
void RdmTransport::read_events() noexcept {
  const long tick = coarse_tick();
  if (std::exchange(last_tick_, tick) == tick) return;
  fi_eq_entry event{};
  uint32_t kind = 0;
  while (fi_eq_read(events_.get(), &kind, &event, sizeof event, 0) == -FI_EAVAIL) {
    fi_eq_err_entry entry{};
    if (fi_eq_readerr(events_.get(), &entry, 0) < 0) return;
    const int code = std::abs(entry.err);
    const heddle_error error = make_error(cause_of(code), "{} dropped a packet: {} (efa's error {})", domain_.label(),
                                          fi_strerror(code), entry.prov_errno);
    if (error.cause == HEDDLE_CAUSE_LIMIT) doom_all(error);
    host_.log(&host_, HEDDLE_LOG_INFO, error.message);
  }
}

// A stopped peer's work stays out, and on some fabrics a dead peer's too. Only closing the endpoint takes it back.
void RdmTransport::abandon_work() noexcept {
  // That would cost the core its registrations. Such fabrics (cxi) time out by themselves.
  if (domain_.has_mode(FI_MR_ENDPOINT)) return;
  discard_endpoint();
  for (const auto& [serial, connection] : connections_) {
    if (connection->state == State::closing) leave(*connection);
  }
}

bool RdmTransport::may_sleep() noexcept {
  if (!to_greet_.empty() || (only_closing_remain() && !domain_.has_mode(FI_MR_ENDPOINT))) return false;
  return queues_.may_sleep();
}

}  // namespace

std::unique_ptr<Transport> open_rdm(Offer offer, const Settings& settings, const heddle_host& host) {
  return std::make_unique<RdmTransport>(std::move(offer), settings, host);
}

}  // namespace heddle::ofi
