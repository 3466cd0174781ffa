#include "connection/acceptor.hpp"

#include <netinet/in.h>
#include <sys/epoll.h>

#include <cerrno>

#include "connection/responder.hpp"

namespace heddle {
namespace detail {
namespace {

constexpr std::chrono::milliseconds rest_after_failure(100);
constexpr int accepts_a_turn = 32;

Descriptor listen_at(const Address& address) {
  Descriptor socket = open_socket(address.family());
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

Descriptor listen_at_first(const std::vector<Address>& addresses) {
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

}  // namespace

std::shared_ptr<Acceptor> Acceptor::start(Engine& engine, std::string_view address, ListenOptions options) {
  auto acceptor = std::make_shared<Acceptor>(engine, address, std::move(options));
  engine.reactor().add(acceptor);
  acceptor->update_watch();
  if (!acceptor->stopped_.ok()) throw Error(acceptor->stopped_);
  return acceptor;
}

Acceptor::Acceptor(Engine& engine, std::string_view address, ListenOptions options)
    : engine_(engine),
      options_(std::move(options)),
      socket_(listen_at_first(Address::resolve(address))),
      address_(Address::local_of(socket_.get())) {}

Ticket Acceptor::accept() noexcept {
  if (!stopped_.ok()) return engine_->ended(stopped_);
  const Ticket ticket = engine_->wait_in(waiters_);
  Request& request = *ticket.request;
  if (request.step == Step::ended) return ticket;
  request.result = &request.endpoint;
  if (!established_.empty()) {
    request.endpoint = std::move(established_.front());
    established_.pop_front();
    engine_->end(request);
    update_watch();
  }
  return ticket;
}

bool Acceptor::has_room() const noexcept {
  return !resting_ && stopped_.ok() && responders_.size() + established_.size() < engine_->tuning().listen_pending;
}

void Acceptor::update_watch() noexcept {
  if (!stopped_.ok()) return;
  guarded([&] { engine_->reactor().watch(socket_.get(), has_room() ? std::uint32_t{EPOLLIN} : 0, *this); });
}

void Acceptor::on_ready() {
  for (int i = 0; i < accepts_a_turn && has_room() && take_one(); ++i) {
  }
  update_watch();
}

bool Acceptor::take_one() {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* const peer = reinterpret_cast<sockaddr*>(&storage);
  Descriptor socket(::accept4(socket_.get(), peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket) {
    if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED) return false;
    // The dialler stays queued, and the socket readable: trying again at once would only spin.
    engine_->log().warn_once("accept", system_failure(errno, "cannot accept connections for now").message());
    resting_ = true;
    engine_->reactor().set_deadline(*this, rest_after_failure);
    return false;
  }
  const auto responder = std::make_shared<Responder>(*engine_, *this);
  responder->guarded([&] {
    responders_.insert(responder.get());
    responder->start(std::move(socket), Address(peer));
  });
  return true;
}

void Acceptor::on_deadline() {
  resting_ = false;
  update_watch();
}

std::optional<std::string> Acceptor::screen(std::string_view address, std::string_view greeting) const {
  return options_.screen ? options_.screen(address, greeting) : std::nullopt;
}

void Acceptor::on_established(Responder& responder, Endpoint endpoint) {
  if (waiters_.empty()) {
    established_.push_back(std::move(endpoint));
  } else {
    waiters_.front().endpoint = std::move(endpoint);
    engine_->end(waiters_.front());
  }
  on_dropped(responder);
}

void Acceptor::on_dropped(Responder& responder) noexcept {
  responders_.erase(&responder);
  update_watch();
}

void Acceptor::stop(const Status& cause) noexcept {
  if (!stopped_.ok()) return;
  stopped_ = cause;
  engine_->reactor().unwatch(socket_.get());
  socket_ = {};
  while (!responders_.empty()) {
    Responder& responder = **responders_.begin();
    responder.guarded([&] { responder.stop(cause); });
  }
  for (Endpoint& endpoint : established_) endpoint.abort();
  established_.clear();
  engine_->end_all(waiters_, cause);
  engine_->reactor().remove(*this);
}

}  // namespace detail

Listener::Listener() noexcept = default;
Listener::Listener(Listener&& other) noexcept = default;

Listener& Listener::operator=(Listener&& other) noexcept {
  Listener old(std::move(other));
  acceptor_.swap(old.acceptor_);
  return *this;
}

Listener::~Listener() {
  if (acceptor_) acceptor_->stop(Status(Code::cancelled, "the listener was closed"));
}

Operation<Endpoint> Listener::accept() noexcept {
  return Operation<Endpoint>(acceptor_ ? acceptor_->accept() : detail::Ticket{});
}

std::string Listener::address() const {
  if (!acceptor_) return "";
  const detail::Address& bound = acceptor_->address();
  return bound.is_wildcard() ? fmt::format("{}:{}", detail::host_name(), bound.port()) : bound.text();
}

std::uint16_t Listener::port() const noexcept { return acceptor_ ? acceptor_->address().port() : 0; }

}  // namespace heddle
