#include "connection/lobby.hpp"

#include <algorithm>

namespace heddle::detail {

Ticket Lobby::accept(std::chrono::nanoseconds timeout) noexcept {
  if (!stopped_.ok()) return worker_->completions.ended(stopped_);
  has_accepted_ = true;
  const Ticket ticket = worker_->completions.wait_in(waiters_);
  Request& request = *ticket.request;
  if (request.has_ended()) return ticket;
  request.expect_endpoint();
  if (!established_.empty()) {
    request.endpoint = std::move(established_.front().first);
    established_.pop_front();
    worker_->completions.end(request);
  }
  return worker_->completions.with_timeout(ticket, timeout);
}

void Lobby::admit(Arrival arrival) noexcept try {
  const auto responder = std::make_shared<Responder>(*worker_, *this);
  responders_.push_back(*responder);
  responder->guarded([&] { responder->start(std::move(arrival), stopped_); });
} catch (const std::bad_alloc&) {
  worker_->meters.dropped_diallers.add();
}

void Lobby::on_heard(Responder& responder) noexcept {
  leave<Responder>(responder);
  responders_.push_back(responder);
}

void Lobby::on_established(Endpoint endpoint, Place place) {
  if (waiters_.empty()) {
    established_.emplace_back(std::move(endpoint), std::move(place));
    if (free_places_for_handlers()) forget_ended();
  } else {
    waiters_.front().endpoint = std::move(endpoint);
    worker_->completions.end(waiters_.front());
  }
}

bool Lobby::free_places_for_handlers() noexcept {
  if (has_accepted_ || established_.empty() || !established_.back().second || !worker_->handlers.any_is_set())
    return false;
  for (auto entry = established_.rbegin(); entry != established_.rend() && entry->second; ++entry) entry->second = {};
  return true;
}

/// Up to listen.pending stay for a late `accept`, as they would have with places.
void Lobby::forget_ended() noexcept {
  if (established_.size() <= std::max(worker_->tuning.listen_pending, 2 * live_at_last_sweep_)) return;
  std::erase_if(established_, [](const auto& entry) { return Channel::of(entry.first).link.is_stopped; });
  live_at_last_sweep_ = established_.size();
}

bool Lobby::evict_one() noexcept {
  const Clock::time_point now = Clock::now();
  const auto found = std::ranges::find_if(responders_, [&](const Responder& each) { return each.is_idle(now); });
  if (found == responders_.end()) return false;
  Responder& responder = *found;
  responder.guarded([&] { responder.make_way(); });
  return true;
}

Ticket Lobby::wind_up(const Status& cause, std::chrono::nanoseconds /*timeout*/) noexcept {
  established_.clear();  // which closes them in good order
  guarded([&] { stop(cause); });
  return {};
}

void Lobby::stop(const Status& cause) noexcept {
  if (!stopped_.ok()) return;
  stopped_ = cause;
  while (!responders_.empty()) {
    Responder& responder = responders_.front();
    responder.guarded([&] { responder.stop(cause); });
  }
  for (auto& [endpoint, place] : established_) endpoint.abort();
  established_.clear();
  worker_->completions.end_all(waiters_, cause);
  worker_->reactor.remove(*this);
}

}  // namespace heddle::detail
