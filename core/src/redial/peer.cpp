#include "heddle/peer.hpp"

#include <algorithm>
#include <array>

#include "base/failure.hpp"
#include "redial/peer_state.hpp"

namespace heddle {
namespace {

using detail::Deferred;
using std::chrono::nanoseconds;

bool has_matched(const Status& receive) noexcept {
  return receive.ok() || receive.code() == Code::truncated || receive.code() == Code::withdrawn;
}

}  // namespace

Peer::Peer(Worker& worker, std::string_view address, const PeerOptions& options) try
    : state_(std::make_shared<detail::PeerState>(worker, head_, address, options)) {
} catch (...) {
  detail::raise_as_error();
}

Peer::~Peer() { state_->release(); }

const Status& Peer::last_failure() const noexcept { return state_->last_failure(); }

const std::string& Peer::address() const noexcept { return state_->address(); }

Operation<Endpoint> Peer::connect(const Options& options) noexcept {
  if (state_->is_connected()) return state_->ended<Endpoint>({}, head_.live);
  return state_->defer<Endpoint>(Deferred::Kind::connect, options.timeout,
                                 [this](Endpoint& live, nanoseconds) { return state_->ended<Endpoint>({}, live); });
}

Operation<> Peer::post_send(Tag tag, Bytes data, const SendOptions& options) noexcept {
  if (state_->is_connected()) {
    head_.has_unflushed = true;
    return Operation<>(detail::send(channel(), tag, data, options));
  }
  return state_->defer<void>(
      Deferred::Kind::send, options.timeout,
      [tag, data, after_prior = options.after_prior, immediate = options.immediate](Endpoint& live, nanoseconds left) {
        return live.send(tag, data, {.after_prior = after_prior, .timeout = left, .immediate = immediate});
      });
}

Operation<> Peer::post_send_active(HandlerId handler, Bytes header, Bytes payload,
                                   const SendOptions& options) noexcept {
  if (state_->is_connected()) {
    head_.has_unflushed = true;
    return Operation<>(detail::send_active(channel(), handler, header, payload, options));
  }
  if (header.size() > max_header) {
    return state_->ended<void>(detail::failure(Code::invalid_argument, "the header has {} bytes, and the limit is {}",
                                               header.size(), max_header));
  }
  if (state_->is_device_memory(header))
    return state_->ended<void>({Code::invalid_argument, "the header of an active message cannot be device memory"});
  std::array<std::byte, max_header> copy{};
  std::ranges::copy(header, copy.begin());
  const auto post = [handler, copy, size = header.size(), payload, after_prior = options.after_prior](
                        Endpoint& live, nanoseconds left) {
    return live.send_active(handler, Bytes(copy).first(size), payload, {.after_prior = after_prior, .timeout = left});
  };
  return state_->defer<void>(Deferred::Kind::send, options.timeout, post);
}

void Peer::retry_if_dead(Operation<Received>& failed, Match match, MutableBytes buffer,
                         const Options& options) noexcept {
  if (!has_matched(failed.status()) && !state_->is_connected()) failed = recv_unconnected(match, buffer, options);
}

Operation<Received> Peer::recv_unconnected(Match match, MutableBytes buffer, const Options& options) noexcept {
  if (Endpoint& previous = state_->previous()) {
    // It serves only the messages that are here.
    Operation<Received> receive = previous.recv(match, buffer, options);
    if (receive.ready() ? has_matched(receive.status()) : !receive.withdraw()) return receive;
  }
  return state_->defer<Received>(
      Deferred::Kind::receive, options.timeout,
      [match, buffer](Endpoint& live, nanoseconds left) { return live.recv(match, buffer, {.timeout = left}); });
}

Operation<> Peer::flush(const Options& options) noexcept {
  state_->is_connected();
  return state_->defer<void>(Deferred::Kind::flush, options.timeout,
                             [](Endpoint& live, nanoseconds left) { return live.flush({.timeout = left}); });
}

Operation<> Peer::close(const Options& options) noexcept {
  return state_->defer<void>(Deferred::Kind::close, options.timeout,
                             [](Endpoint& live, nanoseconds left) { return live.close({.timeout = left}); });
}

}  // namespace heddle
