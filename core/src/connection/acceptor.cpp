#include "connection/acceptor.hpp"

#include <netinet/in.h>
#include <poll.h>
#include <sys/epoll.h>

#include <cerrno>

namespace heddle::detail {
namespace {

constexpr std::chrono::milliseconds rest_after_failure(100);
constexpr std::chrono::milliseconds rest_while_full(10);
constexpr int accepts_a_turn = 32;

Socket listen_at(const Address& address) {
  Socket socket = Socket::open(address.family());
  const int yes = 1;
  const int no = 0;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  if (address.family() == AF_INET6) ::setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof no);
  if (::bind(socket.get(), address.get(), address.size()) != 0 || ::listen(socket.get(), SOMAXCONN) != 0) {
    const int error = errno;
    throw Error(system_failure(error, "cannot listen on " + address.text()));
  }
  return socket;
}

Socket listen_at_first(const std::vector<Address>& addresses) {
  for (const Address& address : std::span(addresses).first(addresses.size() - 1)) {
    try {
      return listen_at(address);
    } catch (const Error& error) {
      // Moving on from a taken port would leave two servers sharing its clients.
      if (error.code() == Code::address_in_use) throw;
    }
  }
  return listen_at(addresses.back());
}

bool has_dialler(const Socket& listening) noexcept {
  pollfd look{.fd = listening.get(), .events = POLLIN};
  return ::poll(&look, 1, 0) == 1;
}

}  // namespace

std::shared_ptr<Acceptor> Acceptor::start(WorkerParts& worker, std::string_view address, ListenOptions options) {
  auto acceptor = std::make_shared<Acceptor>(worker, address, std::move(options));
  worker.reactor.add(acceptor);
  acceptor->guarded([&] { acceptor->on_deadline(); });
  if (!acceptor->stopped().ok()) throw Error(acceptor->stopped());
  return acceptor;
}

Acceptor::Acceptor(WorkerParts& worker, std::string_view address, ListenOptions options)
    : Lobby(worker),
      options_(std::move(options)),
      secret_(worker.environment->secret(options_.secret)),
      socket_(listen_at_first(Address::resolve(address))),
      address_(Address::local_of(socket_.get())) {}

Mailbox Acceptor::direct(std::string_view address, std::string_view greeting) const {
  if (const auto reason = options_.screen ? options_.screen(address, greeting) : std::nullopt) {
    throw Error(Code::refused, *reason);
  }
  return options_.assign ? options_.assign(address, greeting) : Mailbox{};
}

void Acceptor::on_ready() {
  for (int i = 0; i < accepts_a_turn && has_dialler(socket_); ++i) {
    if (has_room(places_, worker_->tuning) || free_places_for_handlers()) {
      if (!take_one()) return rest(rest_after_failure);
    } else if (has_handshakes() ? !evict_one() : !put_off_one()) {
      return rest(rest_while_full);
    }
  }
}

/// The dialler stays queued, and the socket readable: trying again at once would only spin.
void Acceptor::rest(Clock::duration time) {
  worker_->reactor.watch(socket_.get(), 0, *this);
  worker_->reactor.set_deadline(*this, time);
}

void Acceptor::on_deadline() {
  if (!spare_) spare_ = Descriptor::any();
  worker_->reactor.watch(socket_.get(), EPOLLIN, *this);
}

/// False if a dialler waits and nothing can be done for it now.
bool Acceptor::take_one() try {
  sockaddr_storage peer{};
  int error = 0;
  if (Socket socket = socket_.accept(peer, error)) {
    Arrival arrival;
    arrival.socket = std::make_unique<ControlSocket>(std::move(socket), Address(reinterpret_cast<sockaddr*>(&peer)));
    arrival.place = places_;
    admit(std::move(arrival));
    return true;
  }
  if (error == EAGAIN || error == EINTR || error == ECONNABORTED) return true;
  const bool lacks_descriptor = error == EMFILE || error == ENFILE;
  if (lacks_descriptor && evict_one()) return true;
  const Status why = system_failure(error, "cannot accept connections for now");
  worker_->log.warn_once("accept", why.message());
  return lacks_descriptor && refuse_one(why);
} catch (const std::bad_alloc&) {
  worker_->meters.dropped_diallers.add();
  return false;
}

/// False if that cannot be done now.
bool Acceptor::put_off_one() try {
  const std::string why = fmt::format(
      "{} connections wait to be accepted, which is all that listen.pending allows. The server must call accept",
      worker_->tuning.listen_pending);
  worker_->log.warn_once("pending", fmt::format("diallers at {} are kept waiting: {}", address_.text(), why));
  sockaddr_storage peer{};
  int error = 0;
  Socket socket = socket_.accept(peer, error);
  if (!socket) return false;
  ControlSocket dialler(std::move(socket), {});
  dialler.send(FrameKind::full, why);
  dialler.send(FrameKind::again, why);
  dialler.skip_to_end();
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

bool Acceptor::refuse_one(const Status& why) {
  spare_ = {};
  sockaddr_storage peer{};
  int error = 0;
  if (Socket socket = socket_.accept(peer, error)) {
    ControlSocket(std::move(socket), {}).hang_up(why);
    worker_->meters.dropped_diallers.add();
  }
  spare_ = Descriptor::any();
  return error == 0;
}

void Acceptor::stop(const Status& cause) noexcept {
  if (socket_) worker_->reactor.unwatch(socket_.get());
  socket_ = {};
  spare_ = {};
  Lobby::stop(cause);
}

}  // namespace heddle::detail
