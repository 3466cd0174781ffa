#include "measure/peer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <span>
#include <utility>

namespace heddle::app {

Peer::Peer(Worker& worker, Endpoint endpoint, std::string_view name, Watchdog& watchdog)
    : endpoint_(std::move(endpoint)), name_(name), watchdog_(&watchdog) {
  endpoint_.recv(tag_of(Kind::complaint), std::as_writable_bytes(std::span(complaint_->text)))
      .then([complaint = complaint_, &worker](const Status& status, const Received& message) {
        if (!status.ok()) return;
        complaint->length = std::min(message.length, complaint->text.size());
        // This ends whatever we are waiting for, and tells the peer that it was heard.
        worker.endpoint(message.sender).abort();
      });
}

std::uint64_t Peer::expect(Kind kind) {
  const Received message = await(receive());
  require(message, kind, 0);
  return number_of(message);
}

void Peer::reject(const Received& message) {
  fail({Code::protocol_error, fmt::format("the {} sent a message that does not belong here: tag {:#x}, {} bytes", name_,
                                          message.tag, message.length)});
}

void Peer::fail(const Status& reason) {
  if (!std::exchange(failed_, true)) {
    constexpr std::chrono::seconds patience{2};
    const std::string_view text = std::string_view(reason.message()).substr(0, complaint_->text.size());
    watchdog_->pause();
    const Operation<> sending = endpoint_.send(tag_of(Kind::complaint), std::as_bytes(std::span(text)));
    endpoint_.closed().wait_for(patience);
    watchdog_->feed();
  }
  throw Error(reason);
}

void Peer::explain(const Status& status) {
  if (complaint_->length != 0) {
    const std::string_view text(complaint_->text.data(), complaint_->length);
    fail({Code::peer_lost, fmt::format("the {} gave up: {}", name_, text)});
  }
  if (status.code() == Code::peer_lost || status.code() == Code::closed) {
    fail({Code::peer_lost, fmt::format("lost the {} in mid-run: {}", name_, status.message())});
  }
  if (status.code() == Code::truncated) {
    fail({Code::protocol_error,
          fmt::format("the {} sent a message that does not belong here: {}", name_, status.message())});
  }
  fail(status);
}

}  // namespace heddle::app
