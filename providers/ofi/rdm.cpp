// Connectionless (RDM) endpoints: one serves every connection, and cannot abort any single one.
#include "address_vector.hpp"
#include "start_up.hpp"
#include "transport.hpp"

namespace heddle::ofi {
namespace {

// How long work of disconnected peers may stay out, once nobody else needs the endpoint.
constexpr auto close_timeout = std::chrono::seconds{1};

class RdmTransport final : public Transport {
 public:
  RdmTransport(Offer offer, const Settings& settings, const heddle_host& host)
      : Transport{std::move(offer), settings}, host_{host} {
    // efa aborts the process if it has nowhere to report an error, such as a peer's use of a closed key.
    if (domain_.is("efa")) {
      fi_eq_attr attributes{.wait_obj = FI_WAIT_NONE};
      domain_.check(fi_eq_open(domain_.fabric(), &attributes, Out{event_queue_}, nullptr), "fi_eq_open");
    }
    open_endpoint();
    limit_to_eager_size();
  }
  ~RdmTransport() override { close_endpoint(); }

  int wait_descriptor() const noexcept override { return queues_.first().descriptor; }

 private:
  void open_endpoint() {
    auto addresses = std::make_unique<AddressVector>(domain_);
    Handle<fid_ep> endpoint;
    domain_.check(fi_endpoint(domain_.get(), &domain_.info(), Out{endpoint}, nullptr), "fi_endpoint");
    if (domain_.is("efa") && efa::can_avoid_shared_memory()) {
      domain_.check(efa::avoid_shared_memory(*endpoint), "fi_setopt(FI_OPT_SHARED_MEMORY_PERMITTED)");
    }
    if (event_queue_) domain_.check(fi_ep_bind(endpoint.get(), &event_queue_->fid, 0), "fi_ep_bind");
    domain_.check(fi_ep_bind(endpoint.get(), addresses->object(), 0), "fi_ep_bind");
    domain_.check(fi_ep_bind(endpoint.get(), &queues_.first().handle->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
    domain_.check(fi_enable(endpoint.get()), "fi_enable");
    name_ = domain_.name_of(endpoint->fid);
    addresses_ = std::move(addresses);
    endpoint_ = std::move(endpoint);
    receiver_.share(endpoint_.get());
    domain_.bind_registrations_to(endpoint_.get());
    close_on_exec_under(queues_.first().descriptor);
  }

  void close_endpoint() noexcept {
    // cxi keeps an endpoint open while a region is bound to it; others keep a region while a receive uses it.
    if (domain_.has_mode(FI_MR_ENDPOINT)) buffers_.deregister();
    receiver_.share(nullptr);
    if (addresses_) addresses_->prepare_to_close();
    endpoint_.reset();
    addresses_.reset();
  }

  // The next connection opens another, with a new address.
  void discard_endpoint() noexcept {
    close_endpoint();
    drain();
    receiver_.reclaim_shared();
  }

  // ofi_rxm sends a longer message in steps, and never completes it if the peer dies between them.
  void limit_to_eager_size() noexcept {
    if (domain_.info().ep_attr->protocol != FI_PROTO_RXM) return;
    size_t limit = 0;
    size_t length = sizeof limit;
    if (fi_getopt(&endpoint_->fid, FI_OPT_ENDPOINT, FI_OPT_BUFFERED_LIMIT, &limit, &length) != 0) limit = 16384;
    if (limit < HEDDLE_MIN_MESSAGE + sizeof(Envelope)) return;
    limits_.max_message = std::min(limits_.max_message, limit - sizeof(Envelope));
  }

  std::string name_for(bool /*dialler*/) override {
    if (connections_.size() == 0 && addresses_ && addresses_->has_evicted()) discard_endpoint();
    if (!endpoint_) {
      // A guard would wait for the set-up thread's, so those that are known to leave the process alone go without.
      std::optional<ProcessGuard> guard;
      if (!domain_.is("tcp") && !domain_.is("net") && !domain_.is("verbs")) guard.emplace();
      open_endpoint();
    }
    return name_;
  }

  // The dialler sends a hello, and the listener answers with one. So CONNECTED means that the fabric carries messages
  // both ways, and libfabric has made its own connection while both sides were still polling.
  void start_connecting(Connection& connection) override {
    hellos_due_.reserve(connections_.size());
    connection.destination = addresses_->acquire(connection.peer_name);
    connection.endpoint = endpoint_.get();
    if (connection.dialler) hellos_due_.push_back(&connection);
  }

  // Returns false if it must be tried again.
  bool send_hello(Connection& connection) noexcept try {
    return connection.state != State::connecting || sender_.send_hello(connection) != HEDDLE_FULL;
  } catch (const std::exception& failure) {
    events_.fail_after_drain(connection, error_from(failure));
    return true;
  }

  void on_hello(Connection& connection) noexcept override {
    if (!connection.dialler && connection.state == State::connecting) hellos_due_.push_back(&connection);
    finish_handshake(connection);
  }

  void finish_handshake(Connection& connection) noexcept {
    const bool has_sent_hello = connection.outgoing.sequence > 0 && connection.work.empty();
    if (connection.state != State::connecting || !has_sent_hello || connection.expected == 0) return;
    events_.establish(connection);
    close_on_exec_under(queues_.first().descriptor);
  }

  void start_closing(Connection& connection) noexcept override {
    std::erase(hellos_due_, &connection);
    ++closing_;
    last_disconnect_ = Clock::now();
    on_work_done(connection);
  }

  void on_work_done(Connection& connection) noexcept override {
    finish_handshake(connection);
    if (connection.state == State::closing && connection.work.empty()) finish_closing(connection);
  }

  void finish_closing(Connection& connection) noexcept {
    if (connection.endpoint != nullptr && addresses_) addresses_->release(connection.peer_name);
    --closing_;
    events_.release(connection);
  }

  void progress_connections() noexcept override {
    if (!hellos_due_.empty()) [[unlikely]]
      std::erase_if(hellos_due_, [&](Connection* waiting) { return send_hello(*waiting); });
    if (only_closing_remain() && Clock::now() - last_disconnect_ > close_timeout) [[unlikely]]
      abandon_work();
    if (event_queue_) read_events();
  }

  // These errors name no peer. Most affect only the peer that caused them, but a packet that was dropped for lack of
  // memory may belong to any connection.
  void read_events() noexcept {
    const long tick = coarse_tick();
    if (std::exchange(last_tick_, tick) == tick) return;
    fi_eq_entry event{};
    uint32_t kind = 0;
    while (fi_eq_read(event_queue_.get(), &kind, &event, sizeof event, 0) == -FI_EAVAIL) {
      fi_eq_err_entry entry{};
      if (fi_eq_readerr(event_queue_.get(), &entry, 0) < 0) return;
      const int code = std::abs(entry.err);
      const heddle_error error = make_error(cause_of(code), "{} dropped a packet: {} (efa's error {})", domain_.label(),
                                            fi_strerror(code), entry.prov_errno);
      if (error.cause == HEDDLE_CAUSE_LIMIT) {
        connections_.for_each([&](Connection& connection) { events_.fail_after_drain(connection, error); });
      }
      host_.log(&host_, HEDDLE_LOG_INFO, error.message);
    }
  }

  bool only_closing_remain() const noexcept { return closing_ > 0 && closing_ == connections_.size(); }

  // A stopped peer's work stays out, and on some fabrics a dead peer's too. Only closing the endpoint takes it back.
  void abandon_work() noexcept {
    // That would cost the core its registrations. Such fabrics (cxi) time out by themselves.
    if (domain_.has_mode(FI_MR_ENDPOINT)) return;
    discard_endpoint();
    connections_.for_each([this](Connection& connection) {
      if (connection.state == State::closing) finish_closing(connection);
    });
  }

  bool may_sleep() noexcept override {
    if (!hellos_due_.empty() || (only_closing_remain() && !domain_.has_mode(FI_MR_ENDPOINT))) return false;
    return queues_.may_sleep();
  }

  const heddle_host& host_;
  Handle<fid_eq> event_queue_;  // efa only
  long last_tick_ = -1;
  std::unique_ptr<AddressVector> addresses_;
  Handle<fid_ep> endpoint_;
  std::string name_;
  std::vector<Connection*> hellos_due_;
  size_t closing_ = 0;
  Clock::time_point last_disconnect_;
};

}  // namespace

std::unique_ptr<Transport> open_rdm(Offer offer, const Settings& settings, const heddle_host& host) {
  return std::make_unique<RdmTransport>(std::move(offer), settings, host);
}

}  // namespace heddle::ofi
