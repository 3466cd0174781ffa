// Connected endpoints: one for each connection, made by the dialler's request to the listener's passive endpoint.
#include <rdma/fi_cm.h>
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "guest.hpp"
#include "transport.hpp"

namespace heddle::ofi {
namespace {

using State = Connection::State;

// A card's completion queue breaks when it overflows, so it is shared out: a quarter for work, the rest for receives.
constexpr size_t card_queue_size = 16384;
constexpr size_t card_work_limit = card_queue_size / 4;
// tcp's grows as needed.
constexpr size_t socket_queue_size = 1024;
constexpr size_t socket_receive_limit = 65536;

bool is_offloaded(const fi_info& info) noexcept {
  return info.ep_attr->protocol == FI_PROTO_RDMA_CM_IB_RC || info.ep_attr->protocol == FI_PROTO_IWARP;
}

class MsgTransport final : public Transport {
 public:
  MsgTransport(Offer offer, const Settings& settings, size_t queue_size);
  ~MsgTransport() override {
    // libfabric never closes the socket of a request that has no answer. It takes one in over a few reads of the queue.
    for (size_t reads = 0, empty = 0; listener_ && reads < card_queue_size && empty < 3; ++reads) {
      empty = read_event() ? 0 : empty + 1;
    }
    for (const auto& [serial, connection] : connections_) close_endpoint(*connection);
  }

  int wait_descriptor() const noexcept override { return waiter_.get(); }

 private:
  std::string name_for(bool dialler) override;
  void start(Connection& connection) override;
  void stop(Connection& connection) noexcept override;
  void tend() noexcept override;
  bool may_sleep() noexcept override;
  void drained(Connection& connection) noexcept override;

  void add_capabilities();
  void watch(int descriptor);
  void prepare_to_attach();
  void attach(Connection& connection, Handle<fid_ep> endpoint);
  bool hang_up_first(const Connection& connection) const noexcept;
  void close_endpoint(Connection& connection) noexcept;
  bool read_event() noexcept;
  void read_event_error() noexcept;
  void answer(fi_info& request, std::span<const std::byte> data) noexcept;
  Connection* connection_of(const fid* endpoint) const noexcept;

  Handle<fid_eq> events_;
  Handle<fid_ep> shared_context_;
  Handle<fid_pep> listener_;  // opened on first need, so that a client listens on no port
  Descriptor waiter_;
  std::unordered_map<const fid*, Connection*> by_endpoint_;
  std::vector<Connection*> connecting_;
  int events_descriptor_ = -1;  // watches each socket during its handshake
  long last_tick_ = -1;
};

MsgTransport::MsgTransport(Offer offer, const Settings& settings, size_t queue_size)
    : Transport{std::move(offer), settings, queue_size},
      waiter_{queues_.first().descriptor >= 0 ? ::epoll_create1(EPOLL_CLOEXEC) : -1} {
  const bool waits = queues_.first().descriptor >= 0;
  if (waits && waiter_.get() < 0) domain_.check(-errno, "epoll_create1");
  if (!domain_.offer().address) {
    throw Failure{HEDDLE_CAUSE_SETTING, "{} has no IP address to listen on. Set ofi.endpoint = \"rdm\"",
                  domain_.label()};
  }
  fi_eq_attr attributes{.wait_obj = waits ? FI_WAIT_FD : FI_WAIT_NONE};
  domain_.check(fi_eq_open(domain_.fabric(), &attributes, Out{events_}, nullptr), "fi_eq_open");
  if (waits) {
    domain_.check(fi_control(&events_->fid, FI_GETWAIT, &events_descriptor_), "fi_control(FI_GETWAIT)");
    watch(events_descriptor_);
    queues_.report_to(waiter_.get());
    if (domain_.offer().variant == "tcp" && fi_version() < FI_VERSION(1, 18)) queues_.spread();
  }
  if (is_stream(domain_.offer())) {
    fi_rx_attr receiver = *domain_.info().rx_attr;
    receiver.size = shared_limit_ = socket_receive_limit;
    domain_.check(fi_srx_context(domain_.get(), &receiver, Out{shared_context_}, nullptr), "fi_srx_context");
    shared_receiver_ = shared_context_.get();
  } else {
    work_limit_ = card_work_limit;
  }
  add_capabilities();
  close_on_exec_under(waiter_.get());
}

void MsgTransport::add_capabilities() {
  const fi_info& info = domain_.info();
  if ((info.tx_attr->msg_order & info.rx_attr->msg_order & FI_ORDER_SAW) != 0) {
    flags_ |= HEDDLE_CAP_SEND_AFTER_WRITE;
  } else {
    write_flags_ |= FI_DELIVERY_COMPLETE;
  }
  if (is_stream(domain_.offer()) || domain_.offer().variant == "verbs") flags_ |= HEDDLE_CAP_ABORT;
  // Judged by the protocol, since tcp claims FI_PROGRESS_AUTO too, and yet serves nothing unless it is polled.
  if (!is_offloaded(info)) return;
  flags_ |= HEDDLE_CAP_SENDER_FREE | HEDDLE_CAP_TARGET_FREE;
  if ((flags_ & HEDDLE_CAP_ONE_SIDED) != 0) flags_ |= HEDDLE_CAP_REVOKE;
}

void MsgTransport::watch(int descriptor) {
  epoll_event event{.events = EPOLLIN};
  if (::epoll_ctl(waiter_.get(), EPOLL_CTL_ADD, descriptor, &event) != 0) domain_.check(-errno, "epoll_ctl");
}

std::string MsgTransport::name_for(bool dialler) {
  if (dialler) return domain_.offer().address->bytes();
  if (!listener_) {
    Handle<fid_pep> listener;
    domain_.check(fi_passive_ep(domain_.fabric(), &domain_.info(), Out{listener}, nullptr), "fi_passive_ep");
    domain_.check(fi_pep_bind(listener.get(), &events_->fid, 0), "fi_pep_bind");
    domain_.check(fi_listen(listener.get()), "fi_listen");
    listener_ = std::move(listener);
    close_on_exec_under(waiter_.get());
  }
  return domain_.name_of(listener_->fid);
}

void MsgTransport::start(Connection& connection) {
  if (shared_receiver_ == nullptr) {
    const size_t most = (card_queue_size - card_work_limit) / receive_slots_;
    if (connections_.size() > most) {
      throw Failure{HEDDLE_CAUSE_LIMIT,
                    "{} holds at most {} connections a worker with ofi.receive_slots = {}. Lower it", domain_.label(),
                    most, receive_slots_};
    }
    reserve_buffers(receive_slots_ + batch_size);
  }
  connecting_.reserve(connecting_.size() + 1);
  // This may fail, so it comes first: libfabric crashes on shutting down an accepted endpoint that has no queue.
  connection.queue = &queues_.join();
  if (connection.dialler) {
    const Info info = duplicate(&domain_.info());
    assign_address(info->dest_addr, info->dest_addrlen, connection.peer_name);
    if (shared_context_) info->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
    prepare_to_attach();
    Handle<fid_ep> endpoint;
    domain_.check(fi_endpoint(domain_.get(), info.get(), Out{endpoint}, nullptr), "fi_endpoint");
    attach(connection, std::move(endpoint));
    domain_.check(fi_connect(connection.endpoint, info->dest_addr, &connection.outgoing, sizeof(Envelope)),
                  "fi_connect");
    close_on_exec_under(events_descriptor_);
  }
  connecting_.push_back(&connection);
}

// Makes the entry for `attach`, since libfabric crashes or leaks if an endpoint is given up before it is accepted.
void MsgTransport::prepare_to_attach() { by_endpoint_.try_emplace(nullptr); }

void MsgTransport::attach(Connection& connection, Handle<fid_ep> endpoint) {
  connection.own_endpoint = std::move(endpoint);
  fid_ep* const raw = connection.endpoint = connection.own_endpoint.get();
  auto entry = by_endpoint_.extract(nullptr);
  entry.key() = &raw->fid;
  entry.mapped() = &connection;
  by_endpoint_.insert(std::move(entry));
  domain_.check(fi_ep_bind(raw, &events_->fid, 0), "fi_ep_bind");
  domain_.check(fi_ep_bind(raw, &connection.queue->handle->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
  if (shared_context_) domain_.check(fi_ep_bind(raw, &shared_context_->fid, 0), "fi_ep_bind");
  domain_.check(fi_enable(raw), "fi_enable");
  if (!shared_context_) post_receives(raw, connection.receives, receive_slots_, &connection);
}

void MsgTransport::stop(Connection& connection) noexcept {
  std::erase(connecting_, &connection);
  connection.state = State::closing;
  if (!hang_up_first(connection)) drained(connection);
}

// If the tcp provider of libfabric 1.17 is closed while the answer to a read is arriving, it frees that read twice,
// which wrecks the other connections. It cleans up properly after a socket that has ended. Returns whether to wait for
// that.
bool MsgTransport::hang_up_first(const Connection& connection) const noexcept {
  const auto is_read = [](const Record& record) { return record.role == Record::Role::read; };
  if (fi_version() >= FI_VERSION(1, 18) || domain_.info().ep_attr->protocol != FI_PROTO_SOCK_TCP ||
      std::ranges::none_of(connection.work, is_read)) {
    return false;
  }
  if (const int socket = find_socket(*connection.endpoint); socket >= 0) ::shutdown(socket, SHUT_RDWR);
  return true;
}

void MsgTransport::drained(Connection& connection) noexcept {
  close_endpoint(connection);
  release(connection);
}

void MsgTransport::close_endpoint(Connection& connection) noexcept {
  if (!connection.own_endpoint) return;
  // Closing alone would leave the connection up while a forked child has a copy of its descriptor.
  fi_shutdown(connection.endpoint, 0);
  by_endpoint_.erase(&connection.endpoint->fid);
  connection.own_endpoint.reset();
  connection.endpoint = nullptr;
}

// Reading the event queue costs a system call, so between handshakes it is done only now and then, and after `arm`.
void MsgTransport::tend() noexcept {
  const long tick = coarse_tick();
  if (tick == last_tick_ && connecting_.empty()) [[likely]]
    return;
  last_tick_ = tick;
  for (size_t count = 0; count < batch_size && read_event(); ++count) continue;
  std::erase_if(connecting_, [](const Connection* connection) { return connection->state != State::connecting; });
}

bool MsgTransport::may_sleep() noexcept {
  last_tick_ = -1;
  fid* events = &events_->fid;
  return waiter_.get() < 0 || (fi_trywait(domain_.fabric(), &events, 1) == 0 && queues_.may_sleep());
}

Connection* MsgTransport::connection_of(const fid* endpoint) const noexcept {
  const auto found = by_endpoint_.find(endpoint);
  return found != by_endpoint_.end() ? found->second : nullptr;
}

bool MsgTransport::read_event() noexcept {
  // Room for the most data that any provider lets a request carry.
  alignas(fi_eq_cm_entry) std::array<std::byte, sizeof(fi_eq_cm_entry) + 512> bytes{};
  uint32_t kind = 0;
  const ssize_t length = fi_eq_read(events_.get(), &kind, bytes.data(), bytes.size(), 0);
  if (length == -FI_EAVAIL) read_event_error();
  if (length < static_cast<ssize_t>(sizeof(fi_eq_cm_entry))) return length == -FI_EAVAIL;
  const auto& entry = *reinterpret_cast<const fi_eq_cm_entry*>(bytes.data());

  if (kind == FI_CONNREQ) {
    const Info request{entry.info};
    answer(*request, std::span{bytes}.first(static_cast<size_t>(length)).subspan(sizeof entry));
  } else if (Connection* connection = connection_of(entry.fid); connection != nullptr) {
    if (kind == FI_CONNECTED) establish(*connection);
    if (kind == FI_SHUTDOWN) {
      doom(*connection, make_error(HEDDLE_CAUSE_PEER_LOST, "the peer hung up its connection to {}", domain_.label()));
    }
  }
  return true;
}

void MsgTransport::read_event_error() noexcept {
  fi_eq_err_entry entry{};
  if (fi_eq_readerr(events_.get(), &entry, 0) < 0) return;
  Connection* connection = connection_of(entry.fid);
  if (connection == nullptr) return;
  const char* reason = fi_strerror(std::abs(entry.err));
  if (cause_of(std::abs(entry.err)) == HEDDLE_CAUSE_LIMIT) {
    doom(*connection, make_error(HEDDLE_CAUSE_LIMIT, "the connection of {} failed: {}", domain_.label(), reason));
    return;
  }
  if (connection->state != State::connecting) {
    doom(*connection, make_error(HEDDLE_CAUSE_PEER_LOST, "the connection of {} broke: {}", domain_.label(), reason));
    return;
  }
  const auto peer = IpAddress::parse(connection->peer_name.data(), connection->peer_name.size());
  doom(*connection,
       make_error(
           HEDDLE_CAUSE_PEER_LOST,
           "{} cannot connect to the peer's data port {}: {}. A firewall must pass it as well as the control port",
           domain_.label(), peer->port(), reason));
}

void MsgTransport::answer(fi_info& request, std::span<const std::byte> data) noexcept {
  Envelope envelope{};
  if (data.size() >= sizeof envelope) std::memcpy(&envelope, data.data(), sizeof envelope);
  Connection* connection = find(envelope);
  if (connection == nullptr || connection->dialler || connection->state != State::connecting ||
      connection->own_endpoint) {
    fi_reject(listener_.get(), request.handle, nullptr, 0);
    return;
  }
  try {
    if (shared_context_) request.ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
    prepare_to_attach();
    Handle<fid_ep> endpoint;
    domain_.check(fi_endpoint(domain_.get(), &request, Out{endpoint}, nullptr), "fi_endpoint");
    attach(*connection, std::move(endpoint));
    domain_.check(fi_accept(connection->endpoint, nullptr, 0), "fi_accept");
    close_on_exec_under(events_descriptor_);
  } catch (const std::exception& failure) {
    if (!connection->own_endpoint) fi_reject(listener_.get(), request.handle, nullptr, 0);
    doom(*connection, error_from(failure));
  }
}

}  // namespace

std::unique_ptr<Transport> open_msg(Offer offer, const Settings& settings) {
  const size_t queue_size = is_stream(offer) ? socket_queue_size : card_queue_size;
  return std::make_unique<MsgTransport>(std::move(offer), settings, queue_size);
}

}  // namespace heddle::ofi
