#include "rpc/connector.hpp"

#include "rpc/caller.hpp"

namespace heddle::rpc::detail {
namespace {

using Kind = wire::Notice::Kind;

/// Dialling stops within this of the last call that waited for it.
constexpr std::chrono::seconds dial_round(1);
constexpr std::chrono::seconds welcome_wait(10);
/// The peer backs off only after dials that fail.
constexpr std::chrono::milliseconds pause_when_unwelcome(100);

}  // namespace

Connector::Connector(Caller& owner, Router& router, std::string_view address, const PeerOptions& options)
    : owner_(owner),
      router_(router),
      address_(address),
      peer_(std::in_place, router.require_worker(), address, options) {}

Connector::Connector(Caller& owner, Router& router, Endpoint server) : owner_(owner), router_(router) {
  router.require_own(server);
  if (router.callers.find(server.id())) throw Error(Code::invalid_argument, "a client already uses the endpoint");
  address_ = server.info().peer_address;
  greet(std::move(server));
}

Status Connector::why_not_open() const noexcept {
  if (current_ && !is_welcomed_) return {Code::unavailable, "it is connected, but no service has answered there"};
  const Status& cause = !current_ && peer_ && !peer_->last_failure().ok() ? peer_->last_failure() : last_failure_;
  return {Code::unavailable, cause.ok() ? "the first dial has not ended" : cause.message()};
}

void Connector::connect() noexcept try {
  if (current_ || step_.is_taken() || !owner_.wants_connection()) return;
  peer_ ? dial() : owner_.on_unreachable(why_not_open());
} catch (...) {
  owner_.on_unreachable(current_failure());
}

void Connector::dial() {
  step_.take(peer_->connect({.timeout = dial_round}), [this](const Status& status, Endpoint server) {
    try {
      if (status.ok()) return greet(std::move(server));
      status.code() == Code::timed_out ? connect() : owner_.on_unreachable({Code::refused, status.message()});
    } catch (...) {
      owner_.on_unreachable(current_failure());
    }
  });
}

void Connector::greet(Endpoint server) try {
  watch_.take(server.closed(), [this](const Status& status) {
    drop(status.ok() ? Status(Code::closed, "the connection was closed") : status);
  });
  if (peer_) {
    step_.take(router_.require_worker().timer(welcome_wait), [this](const Status&) {
      current_.abort();
      drop(failure(Code::unavailable, "no service answered there within {} s", welcome_wait.count()));
    });
  }
  router_.callers.add(server.id(), owner_);
  current_ = std::move(server);
  notify(current_, {Kind::hello});
} catch (...) {
  watch_.stop();
  step_.stop();
  throw;
}

void Connector::on_notice(const wire::Notice& notice) noexcept {
  if (notice.kind == Kind::welcome && !std::exchange(is_welcomed_, true)) {
    step_.stop();
    open_ = current_;
    owner_.on_open();
  } else if (notice.kind == Kind::goodbye) {
    if (peer_) when_ended(current_.close(), [](const Status&) {});
    drop({Code::unavailable, "the service has stopped"});
  }
}

void Connector::stop_posting(const Status& cause) noexcept {
  last_failure_ = cause;
  open_ = {};
}

void Connector::drop(const Status& cause) noexcept try {
  const bool was_welcomed = is_welcomed_;
  last_failure_ = cause;
  forget();
  owner_.on_lost(cause);
  if (was_welcomed || !peer_) return connect();
  step_.take(router_.require_worker().timer(pause_when_unwelcome), [this](const Status&) { connect(); });
} catch (...) {
  owner_.on_unreachable(current_failure());
}

void Connector::forget() noexcept {
  step_.stop();
  watch_.stop();
  if (current_) router_.callers.remove(current_.id());
  current_ = open_ = {};
  is_welcomed_ = false;
}

void Connector::stop() noexcept {
  forget();
  peer_.reset();
}

}  // namespace heddle::rpc::detail
