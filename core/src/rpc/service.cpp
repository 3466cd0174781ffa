#include "rpc/session.hpp"

namespace heddle::rpc {
namespace {

/// Runs a set-up call, which throws nothing but `Error`.
template <class Action>
auto set_up(const std::shared_ptr<detail::Server>& server, Action action) try {
  if (!server) throw Error(Code::invalid_argument, "the service handle is empty");
  return action();
} catch (...) {
  throw Error(detail::current_failure());
}

}  // namespace

Service::Service(Worker& worker, const ServiceOptions& options) try
    : server_(std::make_shared<detail::Server>(worker, options)) {
} catch (...) {
  throw Error(detail::current_failure());
}

Service::Service(Service&& other) noexcept = default;

Service& Service::operator=(Service&& other) noexcept {
  Service taken(std::move(other));
  server_.swap(taken.server_);
  return *this;
}

Service::~Service() {
  if (server_) server_->stop();
}

void Service::add_plain(std::string_view method, std::function<void(const Call&)> handler) {
  set_up(server_, [&] { server_->add_plain(method, std::move(handler)); });
}

void Service::add_coroutine(std::string_view method, std::function<Task<>(Call)> handler) {
  set_up(server_, [&] { server_->add_coroutine(method, std::move(handler)); });
}

std::string Service::listen(std::string_view address, const ListenOptions& options) {
  return set_up(server_, [&] { return server_->listen(address, options); });
}

void Service::serve_assigned() {
  set_up(server_, [&] { server_->serve_assigned(); });
}

void Service::serve(Endpoint client) {
  set_up(server_, [&] { server_->serve(std::move(client)); });
}

Operation<> Service::drain(const Options& options) noexcept {
  return server_ ? server_->drain(options) : Operation<>();
}

Metrics Service::metrics() const noexcept { return server_ ? Metrics(server_->figures) : Metrics(); }

}  // namespace heddle::rpc
