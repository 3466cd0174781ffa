#include "heddle/listener.hpp"

#include "connection/acceptor.hpp"

namespace heddle {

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

Operation<Endpoint> Listener::accept(const Options& options) noexcept {
  return Operation<Endpoint>(acceptor_ ? acceptor_->accept(options.timeout) : detail::Ticket{});
}

std::string Listener::address() const try {
  if (!acceptor_) return "";
  const detail::Address& bound = acceptor_->address();
  return bound.is_wildcard() ? fmt::format("{}:{}", detail::host_name(), bound.port()) : bound.text();
} catch (...) {
  detail::raise_as_error();
}

std::uint16_t Listener::port() const noexcept { return acceptor_ ? acceptor_->address().port() : 0; }

}  // namespace heddle
