#include "rpc/caller.hpp"

namespace heddle::rpc {

Client::Client(Worker& worker, std::string_view address, const ClientOptions& options, const PeerOptions& dialling) try
    : caller_(std::make_shared<detail::Caller>(worker, options, address, dialling)) {
} catch (...) {
  throw Error(detail::current_failure());
}

Client::Client(Worker& worker, Endpoint server, const ClientOptions& options) try
    : caller_(std::make_shared<detail::Caller>(worker, options, std::move(server))) {
} catch (...) {
  throw Error(detail::current_failure());
}

Client::Client(Client&& other) noexcept = default;

Client& Client::operator=(Client&& other) noexcept {
  Client taken(std::move(other));
  caller_.swap(taken.caller_);
  return *this;
}

Client::~Client() {
  if (caller_) caller_->stop();
}

Operation<Reply> Client::call(const Method& method, Bytes request, const CallOptions& options) noexcept {
  return caller_ ? caller_->call(method, request, options) : Operation<Reply>();
}

Operation<Reply> Client::call(const Method& method, Bytes request, std::span<const Lent> lent,
                              const CallOptions& options) noexcept {
  return caller_ ? caller_->call(method, request, lent, options) : Operation<Reply>();
}

Operation<> Client::connect(const Options& options) noexcept {
  return caller_ ? caller_->connect(options) : Operation<>();
}

Endpoint Client::endpoint() const noexcept { return caller_ ? caller_->connector.open() : Endpoint(); }

Metrics Client::metrics() const noexcept { return caller_ ? Metrics(caller_->figures) : Metrics(); }

}  // namespace heddle::rpc
