#include "peer/channel.hpp"

#include "peer/worker_parts.hpp"

namespace heddle::detail {

Channel::Channel(WorkerParts& parts, Rail& rail, std::uint64_t features)
    : home(parts.completions.home()),
      link(rail, parts.scheduler, parts.tuning, features),
      backlog(link, parts.completions),
      source(link, rendezvous_receiver, parts.matcher.table(), *this),
      worker(parts) {}

void Channel::connect(const Terms& peer, const heddle_address& address) {
  link.agree(peer);
  link.lane.connect(address);
  unread_details_ = link.lane.describe();
  sends.open();
  transfers.open();
}

void Channel::form_bond(const std::string& port, bool takes_bulk, std::size_t most_rails) {
  bond = std::make_unique<Bond>(link, worker.poller.bonds(), this, port, takes_bulk);
  link.bond = bond.get();
  link.lane.widen_bulk_room(std::max<std::size_t>(most_rails, 2));
  worker.poller.expect_bonds_on(link.rail());
  transfers.open();
}

const EndpointInfo& Channel::whole_info() noexcept try {
  if (unread_details_) {
    std::vector details(*unread_details_);
    details.push_back({"rails", "1"});
    link.info.details = std::move(details);
  }
  unread_details_.reset();
  if (bond && !link.is_stopped) link.info.details.back().value = std::to_string(bond->rails_in_use());
  return link.info;
} catch (const std::bad_alloc&) {
  return link.info;
}

std::vector<RailInfo> Channel::rails() const {
  if (bond) return bond->lanes().ports;
  return {{.device = link.info.device, .lanes = link.is_stopped ? 0U : 1U}};
}

void Channel::refuse_posts(const Status& refusal) noexcept {
  link.refusal = refusal;
  sends.close();
  transfers.close();
}

void Channel::begin_close(const Status& refusal) noexcept {
  if (!link.refusal.ok()) return;
  refuse_posts(refusal);
  link.outbox.begin_close();
  backlog.refuse_writers();
  flushes.start_last();
  link.outbox.schedule();
}

void Channel::stop(const Status& cause) noexcept {
  if (std::exchange(link.is_stopped, true)) return;
  refuse_posts(cause);
  link.body_bound = 0;
  link.outbox.stop();
  link.lane.disconnect();
  worker.activity.request_turn();
  worker.handlers.forget(source);
  worker.store.inherit(link);
  worker.matcher.forget(source);
  backlog.fail_all();
  grants.clear();
}

/// For a message that the link's bound has stopped: refuses it, or renews the bound and returns true.
bool Channel::renew_bound(const std::byte* message, std::size_t length) noexcept {
  if (!is_open_ && !link.is_stopped) link.watcher->on_early_message();
  if (link.is_stopped) return false;
  if (!is_open_ || length < wire::header_size || length > link.max_message) {
    link.reject("a message has an impossible size");
  } else if (link.credits().owes_all_slots()) {
    reject_as_out_of_turn();
  } else if (link.device_grants == 0 && target.lost_put().ok()) {
    link.body_bound = link.max_message - wire::header_size + 1;
  } else if (const wire::Kind kind = Credits::kind_of(wire::read_word(message));
             kind != wire::Kind::put && kind != wire::Kind::credit && kind != wire::Kind::data) {
    land_puts();
  }
  return !link.is_stopped;
}

/// A message may tell its receiver that the puts before it have arrived, so the GPU must see them first.
void Channel::land_puts() noexcept {
  const Status fault = worker.pipelines.land_puts();
  if (!fault.ok() || !target.lost_put().ok()) link.fail(fault.ok() ? target.lost_put() : fault);
}

void Channel::reject_as_out_of_turn() const noexcept {
  link.reject("a message was lost, repeated or sent without credit");
}

void Channel::on_eager_immediate(Tag tag, Bytes body) noexcept {
  const auto immediate = wire::read<std::uint32_t>(body);
  if (!immediate) [[unlikely]]
    return link.reject("a message has the wrong size for its kind");
  worker.matcher.on_eager(source, link, tag, body.subspan(sizeof *immediate), *immediate);
}

void Channel::on_other_kind(std::uint64_t word, Bytes body, wire::Kind kind) noexcept {
  if (kind == wire::Kind::eager_immediate) return on_eager_immediate(word, body);
  // Those of a long message are the commonest.
  if (kind == wire::Kind::release) {
    rendezvous_sender.on_answer(word, kind);
  } else if (kind == wire::Kind::offer && body.size() == sizeof(wire::Offer)) {
    worker.matcher.on_offer(source, word, wire::read_whole<wire::Offer>(body.data()));
  } else {
    dispatch(kind, word, body);
  }
  link.note_arrival();
}

[[gnu::noinline]] void Channel::dispatch(wire::Kind kind, std::uint64_t word, Bytes body) noexcept {
  switch (kind) {
    case wire::Kind::credit: return;
    case wire::Kind::settle: return link.answer(wire::Kind::settled, 0);
    case wire::Kind::settled: return sends.on_settled();
    case wire::Kind::data:
      if (!rendezvous_receiver.on_data(word, body)) transfers.on_data(word, body);
      return;
    case wire::Kind::refuse:
    case wire::Kind::dropped: return rendezvous_sender.on_answer(word, kind);
    case wire::Kind::recall: return on_recall(word);
    case wire::Kind::stop: return rendezvous_sender.on_stop(word);
    case wire::Kind::pulling: return rendezvous_sender.on_pulling(word);
    case wire::Kind::cut: return rendezvous_receiver.on_cut(word);
    case wire::Kind::got: return transfers.on_got(word, body);
    case wire::Kind::stop_get: return target.on_stop_get(word);
    case wire::Kind::denied:
      if (!atomics.on_denied(word)) transfers.on_denied(word);
      return;
    case wire::Kind::revoke: return revocations.on_revoke(word);
    case wire::Kind::gone: return revocations.on_gone(word);
    case wire::Kind::revoked: return grants.on_revoked(word);
    case wire::Kind::active_offer: return worker.handlers.on_offer(source, wire::Active::from(word), body);
    case wire::Kind::flush: return target.on_flush(word);
    case wire::Kind::flushed: return flushes.on_flushed(word);
    case wire::Kind::offer: break;
    case wire::Kind::ask:
      if (const auto ask = wire::read<wire::Ask>(body)) return rendezvous_sender.on_ask(word, *ask);
      break;
    case wire::Kind::get:
      if (const auto get = wire::read<wire::Get>(body)) return target.on_get(word, *get);
      break;
    case wire::Kind::put:
      if (const auto offset = wire::read<std::uint64_t>(body))
        return target.on_put(word, *offset, body.subspan(sizeof *offset));
      break;
    case wire::Kind::atomic:
      if (const auto atomic = wire::read<wire::Atomic>(body)) return target.on_atomic(word, *atomic);
      break;
    case wire::Kind::fetched:
      if (const auto value = wire::read<std::uint64_t>(body)) return atomics.on_fetched(word, *value);
      break;
    default: return link.reject("a message is of an unknown kind");
  }
  link.reject("a message has the wrong size for its kind");
}

void Channel::on_recall(std::uint64_t send) noexcept try {
  const bool was_kept = worker.matcher.drop_offer(source, send) || Handlers::drop_offer(source, send);
  was_kept ? link.answer(wire::Kind::dropped, send) : rendezvous_receiver.on_recall(send);
} catch (const std::bad_alloc&) {
  link.fail(Status(Code::out_of_resources));
}

void Channel::on_work_done(Work& work) noexcept {
  if (Request* const request = link.lane.take_back(work)) {
    if (--request->in_flight != 0) {
      backlog.note_headway(*request);
      if (request->driver == &rendezvous_receiver) rendezvous_receiver.on_piece_pulled(*request);
    } else if (request->is_draining) {
      backlog.finish_inline(*request);
    } else {
      backlog.note_headway(*request);
      static_cast<Protocol*>(request->driver)->on_work_done(*request);
    }
  }
  if (link.is_stopped) [[unlikely]]
    return backlog.end_failed_flushes();
  if (link.outbox.awaits_events()) link.outbox.schedule();
}

void Channel::on_work_returned(Work& work) noexcept {
  // Work comes back undone only once the connection has stopped, so this is the provider's fault.
  if (!link.is_stopped) {
    link.fail(failure(Code::provider_error, "{} gave up work for {} without saying why", link.info.provider,
                      link.info.peer_address));
  }
  on_work_done(work);
}

void Channel::on_atomic_lost(Work& work, LostAtomic how) noexcept {
  const bool has_request = !work.is_staged || work.request;
  if (has_request && !link.is_stopped) atomics.on_lost(*work.request, how == LostAtomic::in_flight);
  on_work_done(work);
}

void Channel::on_connected() const noexcept {
  if (!link.is_stopped) link.watcher->on_connected();
}

void Channel::on_control(std::string_view frame) const noexcept {
  if (!link.is_stopped) link.watcher->on_control(frame);
}

void Channel::on_failed(const heddle_error& error) const noexcept {
  if (link.is_stopped) return;
  const Status what = failure(Code::ok, "the {} connection to {} broke", link.info.provider, link.info.peer_address);
  Status cause = provider_failure(error, what.message());
  if (error.cause == HEDDLE_CAUSE_ACCESS) {
    // A dying process can lose its registrations before its connections, and then no device can tell the two apart.
    cause = failure(cause.code(), "{}. The peer has destroyed the region, or its process is ending", cause.message());
  }
  link.watcher->on_broken(cause);
}

void Channel::on_released() noexcept {
  // Such a loss would otherwise show only much later, when the staging buffers have run out.
  if (link.lane.staged_count() != 0) {
    worker.log.write(LogLevel::error,
                     "the provider {} breaks the plugin ABI: it released a connection, but never gave back {} of "
                     "its posts with COMPLETED or RETURNED",
                     link.info.provider, link.lane.staged_count());
  }
  link.lane.forget_connection();
  // The channel may go now, so none of its requests may be left waiting for a copy.
  if (backlog.has_copies()) worker.pipelines.finish();
  if (link.info.abortable) backlog.reclaim_lent();
  if (link.watcher) link.watcher->on_released();
}

void Channel::drop_in_flight() noexcept {
  if (bond) bond->drop_in_flight();
  link.lane.forget_connection();
  backlog.drop_in_flight();
}

}  // namespace heddle::detail
