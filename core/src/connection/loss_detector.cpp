#include "connection/loss_detector.hpp"

#include <algorithm>

namespace heddle::detail {

Clock::duration LossDetector::period() const noexcept {
  return std::min<Clock::duration>(channel_->worker.tuning.peer_timeout / 8, std::chrono::seconds(1));
}

void LossDetector::start_timer() noexcept {
  if (channel_->link.is_stopped || deadline() != Clock::time_point::max()) return;
  guarded([&] {
    channel_->worker.reactor.set_deadline(*this, period());
    channel_->worker.activity.request_turn();
  });
}

void LossDetector::on_all_sent() noexcept {
  if (may_tell_ && channel_->link.credits().sent() != told_) start_timer();
}

void LossDetector::expect(std::uint64_t count) noexcept {
  expected_ = count;
  if (channel_->link.credits().received() < expected_) start_timer();
}

void LossDetector::on_deadline() {
  const bool has_more_to_tell = tell_if_idle();
  if (check_arrivals() || has_more_to_tell) start_timer();
}

/// Returns whether to look again. A message that the provider still has may need our progress, and the peer must not
/// take a sender that is computing for one whose message was lost.
bool LossDetector::tell_if_idle() {
  const std::uint64_t sent = channel_->link.credits().sent();
  if (!may_tell_ || sent == told_ || channel_->link.lane.staged_count() != 0) return false;
  if (std::exchange(sent_at_last_look_, sent) != sent) return true;
  socket_.send(FrameKind::sent, sent);
  told_ = sent;
  return false;
}

/// Likewise. It counts looks and not time, since our own caller may have been busy.
bool LossDetector::check_arrivals() {
  if (channel_->link.credits().received() < expected_) channel_->worker.poller.poll_until_empty();
  const std::uint64_t received = channel_->link.credits().received();
  const bool is_stuck = std::exchange(received_at_last_look_, received) == received && received < expected_;
  waited_ = is_stuck ? waited_ + period() : Clock::duration{};
  const std::chrono::nanoseconds limit = channel_->worker.tuning.peer_timeout;
  if (waited_ >= limit) {
    raise(Code::peer_lost,
          "{} lost the last {} of the {} messages from {}: they did not arrive within peer.timeout, {}",
          channel_->link.info.provider, expected_ - received, expected_, channel_->link.info.peer_address,
          time_text(limit));
  }
  return received < expected_;
}

void LossDetector::stop(const Status& cause) noexcept {
  channel_->worker.reactor.remove(*this);
  channel_->link.fail(cause);
}

}  // namespace heddle::detail
