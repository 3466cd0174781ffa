#include "measure/peer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <span>
#include <utility>

#include "common/text.hpp"

namespace heddle::app {

void ThreadState::abort(const Status& why) {
  if (cause.ok()) cause = why;
  for (const EndpointId id : worker->peers()) worker->endpoint(id).abort();
}

void ThreadState::receive_failure(Message message) {
  message.receive_into(std::as_writable_bytes(std::span(failure_text)))
      .then([this](const Status& status, const Received& it) {
        // This ends whatever we are waiting for, and tells the peer that it was heard.
        if (!status.ok()) return;
        const std::string_view text(failure_text.data(), it.length);
        abort({Code::peer_lost, fmt::format("the {} gave up: {}", peer_name, one_line(text))});
      });
}

Peer::Peer(ThreadState& thread_state, Endpoint endpoint)
    : thread_state_(&thread_state), endpoint_(std::move(endpoint)), ending_(endpoint_.closed()) {}

std::uint64_t Peer::expect(Kind kind, MutableBytes body) {
  const Received message = await(receive(body));
  require(message, kind, body.size());
  return number_of(message);
}

void Peer::reject(const Received& message) {
  fail({Code::protocol_error, fmt::format("the {} sent a message that does not belong here: tag {:#x}, {} bytes",
                                          thread_state_->peer_name, message.tag, message.length)});
}

void Peer::send_failure(const Status& reason) {
  if (std::exchange(thread_state_->has_sent_failure, true)) return;
  constexpr std::chrono::seconds patience{2};
  const std::string_view text = std::string_view(reason.message()).substr(0, thread_state_->failure_text.size());
  thread_state_->watchdog->pause();
  const Operation<> sending =
      endpoint_.send_active(static_cast<HandlerId>(Kind::failure), {}, std::as_bytes(std::span(text)));
  ending_.wait_for(patience);
  thread_state_->watchdog->feed();
}

void Peer::fail(const Status& reason) {
  send_failure(reason);
  throw Error(reason);
}

void Peer::fail_as_gone() {
  const Status status = ending_.status();
  explain(status.ok() ? Status(Code::closed, "it closed the connection") : status);
}

void Peer::explain(const Status& status) {
  // The peer's reason may have come with the failure. Its handler takes one turn, and its receive another.
  for (int turn = 0; turn < 2; ++turn) thread_state_->worker->progress();
  if (!thread_state_->cause.ok()) fail(thread_state_->cause);
  if (status.code() == Code::peer_lost || status.code() == Code::closed) {
    fail({Code::peer_lost, fmt::format("lost the {} in mid-run: {}", thread_state_->peer_name, status.message())});
  }
  if (status.code() == Code::truncated) {
    fail({Code::protocol_error, fmt::format("the {} sent a message that does not belong here: {}",
                                            thread_state_->peer_name, status.message())});
  }
  fail(status);
}

}  // namespace heddle::app
