#include "connection/loss_detector.hpp"

namespace heddle::detail {
namespace {

// A probe and its count take the other looks.
constexpr int looks_in_a_timeout = 16;
constexpr int most_looks_in_vain = 11;

}  // namespace

void LossDetector::look_later() noexcept {
  if (channel_->link.is_stopped || deadline() != Clock::time_point::max()) return;
  channel_->worker.reactor.set_deadline(*this, channel_->worker.tuning.peer_timeout / looks_in_a_timeout);
  channel_->worker.activity.request_turn();
}

void LossDetector::on_sent(Frame& frame) {
  expected_ = frame.field<std::uint64_t>();
  peer_is_at_work_ = frame.field<std::uint8_t>() != 0;
  awaits_answer_ = false;
  look_later();
  if (!peer_is_at_work_) return;
  looks_that_count_ = 2;  // its next word may just miss the next look
  owes_answer_ = true;
  probe();
}

void LossDetector::on_deadline() {
  check_arrivals();
  if (channel_->link.is_stopped) return;
  tell();
  if ((may_tell_ && was_at_work_) || channel_->link.credits().received() < expected_) look_later();
}

bool LossDetector::is_at_work() const noexcept {
  return channel_->link.lane.staged_count() != 0 || channel_->backlog.has_lent();
}

void LossDetector::probe() noexcept {
  Link& link = channel_->link;
  if (!may_tell_ || link.is_stopped || link.lane.staged_count() != 0) return;
  link.stream.return_credits();
  link.outbox.schedule();
}

void LossDetector::tell() {
  Link& link = channel_->link;
  const bool works = is_at_work();
  const bool has_news = link.credits().sent() != told_ || works || was_at_work_;
  if (!may_tell_ || !(owes_answer_ || (has_news && (!awaits_answer_ || !works)))) return;
  told_ = link.credits().sent();
  socket_.send(FrameKind::sent, told_, static_cast<std::uint8_t>(works));
  awaits_answer_ = was_at_work_ = works;
  owes_answer_ = false;
  if (works) probe();
}

void LossDetector::check_arrivals() {
  Link& link = channel_->link;
  const bool counts = !peer_is_at_work_ || looks_that_count_ != 0;
  looks_that_count_ -= looks_that_count_ != 0 ? 1 : 0;
  if (link.credits().received() < expected_) channel_->worker.poller.poll_until_empty();
  const std::uint64_t received = link.credits().received();
  const bool is_stuck = std::exchange(received_at_last_look_, received) == received && received < expected_;
  looks_in_vain_ = is_stuck ? looks_in_vain_ + (counts ? 1 : 0) : 0;
  if (looks_in_vain_ < most_looks_in_vain) return;
  raise(
      Code::peer_lost,
      "{} lost the last {} of the {} messages from {}: they did not arrive within peer.timeout, {}. Its control socket "
      "works, so a firewall or a fault blocks the provider's own path",
      link.info.provider, expected_ - received, expected_, link.info.peer_address,
      time_text(channel_->worker.tuning.peer_timeout));
}

void LossDetector::stop(const Status& cause) noexcept {
  channel_->worker.reactor.remove(*this);
  channel_->link.fail(cause);
}

}  // namespace heddle::detail
