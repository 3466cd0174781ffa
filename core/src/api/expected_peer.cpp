#include "heddle/expected_peer.hpp"

#include "worker/engine.hpp"

namespace heddle {

struct detail::ExpectedState {
  ExpectedState(Engine& engine, std::string_view name) : worker(&engine), expectation(name, engine.matcher.table()) {}

  template <class Buffers>
  Operation<Received> receive(Match match, Buffers buffers) noexcept {
    if (expectation.endpoint) return expectation.endpoint.recv(match, buffers);
    if (worker->completions.is_closed()) return {};
    return Operation<Received>(worker->matcher.receive_later(match, buffers, expectation));
  }

  Ref<Engine> worker;
  Expectation expectation;
};

ExpectedPeer::ExpectedPeer(Worker& worker, std::string_view name) try
    : state_(std::make_unique<detail::ExpectedState>(*worker.engine_, name)) {
  state_->worker->matcher.expect(state_->expectation);
} catch (...) {
  detail::raise_as_error();
}

ExpectedPeer::~ExpectedPeer() { give_up({Code::cancelled, "the peer is no longer expected"}); }

const Endpoint& ExpectedPeer::endpoint() const noexcept { return state_->expectation.endpoint; }

Operation<Received> ExpectedPeer::recv(Match match, MutableBytes buffer) noexcept {
  return state_->receive(match, buffer);
}

Operation<Received> ExpectedPeer::recv(Match match, Scatter buffers) noexcept {
  return state_->receive(match, buffers);
}

void ExpectedPeer::give_up(const Status& why) noexcept {
  state_->worker->matcher.give_up(state_->expectation, why.ok() ? Status(Code::cancelled) : why);
}

}  // namespace heddle
