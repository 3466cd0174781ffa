#include "memory/holders.hpp"

#include "connection/session.hpp"

namespace heddle::detail {

void Holders::add(Session& session, std::uint64_t key) {
  // A region may outlive any number of connections.
  if (holders_.size() >= prune_at_) {
    std::erase_if(holders_, [&](const auto& each) {
      Session& other = *each.second.session;
      if (other.has_departed()) judge_ended(other);
      return other.has_departed();
    });
    prune_at_ = std::max(prune_at_, 2 * holders_.size());
  }
  holders_.try_emplace(session.channel().id(), std::static_pointer_cast<Session>(session.shared_from_this()), key);
}

Ticket Holders::revoke(std::chrono::nanoseconds timeout) noexcept {
  if (!std::exchange(has_begun_, true)) {
    if (timeout != no_timeout) own_timeout_ = std::exchange(timeout, no_timeout);
    guarded([&] { ask_all(); });
  }
  return has_ended_ ? engine_->ended(verdict_) : engine_->with_timeout(engine_->wait_in(waiters_), timeout);
}

void Holders::ask_all() {
  const auto self = std::static_pointer_cast<Holders>(shared_from_this());
  engine_->reactor().add(self);
  engine_->reactor().set_deadline(*this, own_timeout_.value_or(engine_->tuning().revoke_timeout));
  for (auto& [id, holder] : holders_) {
    const Ticket question = holder.session->channel().ask_about_key(holder.key);
    holder.question = question.request->id;
    Operation<>(question).then([self, asked = id](const Status& answer) {
      self->guarded([&] { answer.ok() ? self->dismiss(asked) : self->await_end_of(asked); });
    });
  }
  if (holders_.empty()) stop(verdict_);
}

void Holders::await_end_of(EndpointId id) {
  if (has_ended_) return;
  Operation<>(holders_.at(id).session->closed())
      .then([self = std::static_pointer_cast<Holders>(shared_from_this()), id](const Status&) {
        if (!self->has_ended_) self->judge_ended(*self->holders_.at(id).session);
        self->dismiss(id);
      });
}

void Holders::judge_ended(Session& session) noexcept {
  Channel& channel = session.channel();
  if (!writable_ || channel.is_abortable() || session.ended_in_good_order() || !verdict_.ok()) return;
  verdict_ = failure(Code::peer_lost,
                     "the region's keys are void, but a put that {} had begun may still land, since {} cannot cut one "
                     "connection. Keep the memory until the worker is destroyed, or set protocol.one_sided = false",
                     channel.info().peer_address, channel.info().provider);
}

void Holders::dismiss(EndpointId id) noexcept {
  holders_.erase(id);
  if (holders_.empty()) stop(verdict_);
}

void Holders::on_deadline() {
  // The deadline may have passed while our own caller was busy, with answers waiting here.
  for (const auto& [id, holder] : holders_) {
    if (!holder.session->channel().is_stopped()) holder.session->channel().transport().poll_dry();
  }
  const std::string limit = own_timeout_ ? "its timeout, " + time_text(*own_timeout_)
                                         : "revoke.timeout, " + time_text(engine_->tuning().revoke_timeout);
  Channel* uncut = nullptr;
  for (const auto& [id, holder] : holders_) {
    Channel& channel = holder.session->channel();
    const Request* question = engine_->requests().find(holder.question);
    const bool is_silent = question && question->step != Step::ended;
    if (is_silent) channel.abort("it did not answer a revoke within " + limit);
    if (channel.is_stopped() && !channel.is_abortable() && !holder.session->has_departed()) uncut = &channel;
  }
  if (!uncut) return;
  stop(failure(Code::timed_out,
               "the region's keys are void, but {} was silent for {}, and {} cannot cut one connection, "
               "so a transfer that it had begun may run on. Keep the memory until the worker is destroyed, or set "
               "protocol.one_sided = false",
               uncut->info().peer_address, limit, uncut->info().provider));
}

void Holders::stop(const Status& cause) noexcept {
  if (std::exchange(has_ended_, true)) return;
  verdict_ = Status(cause);
  holders_.clear();
  engine_->end_all(waiters_, verdict_);
  engine_->reactor().remove(*this);
}

}  // namespace heddle::detail
