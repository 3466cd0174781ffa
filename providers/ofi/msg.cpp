// Connected endpoints: one for each connection, made by the dialler's request to the listener's passive endpoint.
#include <rdma/fi_cm.h>
#include <sys/epoll.h>

#include <array>

#include "common/descriptor.hpp"
#include "transport.hpp"

namespace heddle::ofi {
namespace {

constexpr size_t max_reads_at_close = 16384;

class MsgTransport final : public Transport {
 public:
  MsgTransport(Offer offer, const Settings& settings)
      : Transport{std::move(offer), settings},
        waiter_{queues_.first().descriptor >= 0 ? ::epoll_create1(EPOLL_CLOEXEC) : -1} {
    const bool waits = queues_.first().descriptor >= 0;
    if (waits && !waiter_) domain_.check(-errno, "epoll_create1");
    if (!domain_.offer().address) {
      throw Failure{HEDDLE_CAUSE_SETTING, "{} has no IP address to listen on. Set ofi.endpoint = \"rdm\"",
                    domain_.label()};
    }
    fi_eq_attr attributes{.wait_obj = waits ? FI_WAIT_FD : FI_WAIT_NONE};
    domain_.check(fi_eq_open(domain_.fabric(), &attributes, Out{event_queue_}, nullptr), "fi_eq_open");
    if (waits) {
      domain_.check(fi_control(&event_queue_->fid, FI_GETWAIT, &events_descriptor_), "fi_control(FI_GETWAIT)");
      epoll_event event{.events = EPOLLIN};
      if (::epoll_ctl(waiter_.get(), EPOLL_CTL_ADD, events_descriptor_, &event) != 0) domain_.fail(errno, "epoll_ctl");
      queues_.report_to(waiter_.get());
      if (domain_.is("tcp") && fi_version() < FI_VERSION(1, 18)) queues_.use_several();
    }
    if (limits_.shared_receives > 0) {
      fi_rx_attr receiver = *domain_.info().rx_attr;
      receiver.size = limits_.shared_receives;
      domain_.check(fi_srx_context(domain_.get(), &receiver, Out{shared_context_}, nullptr), "fi_srx_context");
      receiver_.share(shared_context_.get());
    }
    close_on_exec_under(waiter_.get());
  }
  ~MsgTransport() override {
    // libfabric never closes the socket of a request that has no answer. It takes one in over a few reads of the queue.
    for (size_t reads = 0, empty = 0; listener_ && reads < max_reads_at_close && empty < 3; ++reads) {
      empty = read_event() ? 0 : empty + 1;
    }
    connections_.for_each([this](Connection& connection) { close_endpoint(connection); });
  }

  int wait_descriptor() const noexcept override { return waiter_.get(); }

 private:
  std::string name_for(bool dialler) override {
    if (dialler) return domain_.offer().address->bytes();
    if (!listener_) {
      Handle<fid_pep> listener;
      domain_.check(fi_passive_ep(domain_.fabric(), &domain_.info(), Out{listener}, nullptr), "fi_passive_ep");
      domain_.check(fi_pep_bind(listener.get(), &event_queue_->fid, 0), "fi_pep_bind");
      domain_.check(fi_listen(listener.get()), "fi_listen");
      listener_ = std::move(listener);
      close_on_exec_under(waiter_.get());
    }
    return domain_.name_of(listener_->fid);
  }

  void start_connecting(Connection& connection) override {
    if (!shared_context_) {
      const size_t most = (limits_.completion_queue_size - limits_.send_slots) / limits_.receive_slots;
      if (connections_.size() > most) {
        throw Failure{HEDDLE_CAUSE_LIMIT,
                      "{} holds at most {} connections a worker with ofi.receive_slots = {}. Lower it", domain_.label(),
                      most, limits_.receive_slots};
      }
      buffers_.reserve(limits_.receive_slots + batch_size);
    }
    connecting_.reserve(connecting_.size() + 1);
    // This may fail, so it comes first: libfabric crashes on shutting down an accepted endpoint that has no queue.
    connection.queue = &queues_.attach();
    if (connection.dialler) {
      const Info info = duplicate(&domain_.info());
      assign_address(info->dest_addr, info->dest_addrlen, connection.peer_name);
      open_endpoint(connection, *info);
      domain_.check(fi_connect(connection.endpoint, info->dest_addr, &connection.outgoing, sizeof(Envelope)),
                    "fi_connect");
      close_on_exec_under(events_descriptor_);
    }
    connecting_.push_back(&connection);
  }

  void open_endpoint(Connection& connection, fi_info& info) {
    // The entry is made first, since libfabric crashes or leaks if an endpoint is given up before it is accepted.
    auto entry = by_endpoint_.extract(by_endpoint_.try_emplace(nullptr, &connection).first);
    if (shared_context_) info.ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
    domain_.check(fi_endpoint(domain_.get(), &info, Out{connection.own_endpoint}, nullptr), "fi_endpoint");
    fid_ep* const raw = connection.endpoint = connection.own_endpoint.get();
    entry.key() = &raw->fid;
    by_endpoint_.insert(std::move(entry));
    domain_.check(fi_ep_bind(raw, &event_queue_->fid, 0), "fi_ep_bind");
    domain_.check(fi_ep_bind(raw, &connection.queue->handle->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
    if (shared_context_) domain_.check(fi_ep_bind(raw, &shared_context_->fid, 0), "fi_ep_bind");
    domain_.check(fi_enable(raw), "fi_enable");
    if (!shared_context_) receiver_.fill(connection);
  }

  void start_closing(Connection& connection) noexcept override {
    std::erase(connecting_, &connection);
    if (!hang_up_first(connection)) on_work_done(connection);
  }

  // If the tcp provider of libfabric 1.17 is closed while the answer to a read is arriving, it frees that read twice,
  // which wrecks the other connections. It cleans up properly after a socket that has ended. Returns whether to wait
  // for that.
  bool hang_up_first(const Connection& connection) const noexcept {
    const auto is_read = [](const Record& record) { return record.role == Role::read; };
    if (fi_version() >= FI_VERSION(1, 18) || domain_.info().ep_attr->protocol != FI_PROTO_SOCK_TCP ||
        std::ranges::none_of(connection.work, is_read)) {
      return false;
    }
    if (const int socket = find_socket(*connection.endpoint); socket >= 0) ::shutdown(socket, SHUT_RDWR);
    return true;
  }

  void on_work_done(Connection& connection) noexcept override {
    close_endpoint(connection);
    events_.release(connection);
  }

  void close_endpoint(Connection& connection) noexcept {
    if (!connection.own_endpoint) return;
    // Closing alone would leave the connection up while a forked child has a copy of its descriptor.
    fi_shutdown(connection.endpoint, 0);
    by_endpoint_.erase(&connection.endpoint->fid);
    connection.own_endpoint.reset();
    connection.endpoint = nullptr;
  }

  // Reading the event queue costs a system call, so between handshakes it is done only now and then, and after `arm`.
  void progress_connections() noexcept override {
    const long tick = coarse_tick();
    if (tick == last_tick_ && connecting_.empty()) [[likely]]
      return;
    last_tick_ = tick;
    for (size_t count = 0; count < batch_size && read_event(); ++count) continue;
    std::erase_if(connecting_, [](const Connection* connection) { return connection->state != State::connecting; });
  }

  bool may_sleep() noexcept override {
    last_tick_ = -1;
    fid* events = &event_queue_->fid;
    return !waiter_ || (fi_trywait(domain_.fabric(), &events, 1) == 0 && queues_.may_sleep());
  }

  Connection* connection_of(const fid* endpoint) const noexcept {
    const auto found = by_endpoint_.find(endpoint);
    return found != by_endpoint_.end() ? found->second : nullptr;
  }

  bool read_event() noexcept {
    // Room for the most data that any provider lets a request carry.
    alignas(fi_eq_cm_entry) std::array<std::byte, sizeof(fi_eq_cm_entry) + 512> bytes{};
    uint32_t kind = 0;
    const ssize_t length = fi_eq_read(event_queue_.get(), &kind, bytes.data(), bytes.size(), 0);
    if (length == -FI_EAVAIL) read_event_error();
    if (length < static_cast<ssize_t>(sizeof(fi_eq_cm_entry))) return length == -FI_EAVAIL;
    const auto& entry = *reinterpret_cast<const fi_eq_cm_entry*>(bytes.data());

    if (kind == FI_CONNREQ) {
      const Info request{entry.info};
      accept(*request, std::span{bytes}.first(static_cast<size_t>(length)).subspan(sizeof entry));
    } else if (Connection* connection = connection_of(entry.fid); connection != nullptr) {
      if (kind == FI_CONNECTED) events_.establish(*connection);
      if (kind == FI_SHUTDOWN) {
        events_.fail_after_drain(
            *connection, make_error(HEDDLE_CAUSE_PEER_LOST, "the peer hung up its connection to {}", domain_.label()));
      }
    }
    return true;
  }

  void read_event_error() noexcept {
    fi_eq_err_entry entry{};
    if (fi_eq_readerr(event_queue_.get(), &entry, 0) < 0) return;
    Connection* connection = connection_of(entry.fid);
    if (connection == nullptr) return;
    const char* reason = fi_strerror(std::abs(entry.err));
    heddle_error error = make_error(HEDDLE_CAUSE_PEER_LOST, "the connection of {} broke: {}", domain_.label(), reason);
    if (cause_of(std::abs(entry.err)) == HEDDLE_CAUSE_LIMIT) {
      error = make_error(HEDDLE_CAUSE_LIMIT, "the connection of {} failed: {}", domain_.label(), reason);
    } else if (connection->state == State::connecting) {
      const auto peer = IpAddress::parse(connection->peer_name.data(), connection->peer_name.size());
      error = make_error(HEDDLE_CAUSE_PEER_LOST,
                         "{} cannot connect to the peer's data port {}: {}. A firewall or NAT must pass it as well as "
                         "the listener's. The provider tcp needs no such port",
                         domain_.label(), peer->text_with_port(), reason);
    }
    events_.fail_after_drain(*connection, error);
  }

  void accept(fi_info& request, std::span<const std::byte> data) noexcept {
    Connection* connection = data.size() >= sizeof(Envelope) ? connections_.find(load<Envelope>(data.data())) : nullptr;
    if (connection == nullptr || connection->dialler || connection->state != State::connecting ||
        connection->own_endpoint) {
      fi_reject(listener_.get(), request.handle, nullptr, 0);
      return;
    }
    try {
      open_endpoint(*connection, request);
      domain_.check(fi_accept(connection->endpoint, nullptr, 0), "fi_accept");
      close_on_exec_under(events_descriptor_);
    } catch (const std::exception& failure) {
      if (!connection->own_endpoint) fi_reject(listener_.get(), request.handle, nullptr, 0);
      events_.fail_after_drain(*connection, error_from(failure));
    }
  }

  Handle<fid_eq> event_queue_;
  Handle<fid_ep> shared_context_;
  Handle<fid_pep> listener_;  // opened on first need, so that a client listens on no port
  Descriptor waiter_;
  std::unordered_map<const fid*, Connection*> by_endpoint_;
  std::vector<Connection*> connecting_;
  int events_descriptor_ = -1;  // watches each socket during its handshake
  long last_tick_ = -1;
};

}  // namespace

std::unique_ptr<Transport> open_msg(Offer offer, const Settings& settings) {
  return std::make_unique<MsgTransport>(std::move(offer), settings);
}

}  // namespace heddle::ofi
