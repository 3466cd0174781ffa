#include "connection/session.hpp"

#include "connection/setup_queue.hpp"

namespace heddle::detail {
namespace {

constexpr std::chrono::milliseconds linger(250);

}  // namespace

Endpoint Session::start(WorkerParts& worker, std::unique_ptr<ControlSocket>& socket, std::shared_ptr<Channel>& channel,
                        std::shared_ptr<LaneOpener> opener, const Status& broken) {
  const auto session = std::make_shared<Session>(worker);
  session->socket_ = std::move(socket);
  session->channel_ = std::move(channel);
  session->opener_ = std::move(opener);
  session->channel_->link.watcher = session.get();
  session->channel_->open();
  try {
    worker.meters.add(session->channel_->link.id, session->channel_->link.meter);
    worker.reactor.add(session);
    session->take_control_socket();
    if (session->opener_) session->start_bond();
    worker.endpoints.emplace(session->channel_->link.id, session->channel_.get());
    session->channel_->session = session.get();
    session->while_held_ = session;
    Endpoint handle(session->channel_.get());
    // Frames may have come in the same read as the handshake's last.
    broken.ok() ? session->read_frames() : session->on_broken(broken);
    // Acting on the peer's failure needs a poll, and this may be running inside one.
    if (session->peer_failure_ && !session->outcome_) worker.reactor.set_deadline(*session, {});
    return handle;
  } catch (...) {
    session->shut_down(current_failure());
    throw;
  }
}

void Session::take_control_socket() {
  if (const Link& link = channel_->link; link.rail().can(HEDDLE_CAP_SOCKET))
    return link.lane.give_socket(std::exchange(socket_, nullptr)->release(link.info.encrypted).release());
  if (channel_->link.has(feature::idle_counts)) {
    loss_detector_ = std::make_shared<LossDetector>(channel_, *socket_);
    worker_->reactor.add(loss_detector_);
    channel_->link.stream.report_sends_to(*this);
  }
  socket_->watch_input(*this);
}

void Session::start_bond() {
  monitor_ = std::make_shared<BondMonitor>(channel_, socket_);
  worker_->reactor.add(monitor_);
  worker_->reactor.add(opener_);
  channel_->link.bond->start(*monitor_);
}

void Session::on_connected() noexcept {
  if (opener_) opener_->guarded([&] { opener_->on_change(); });
}

/// False if it is not one of the bond's, or one that has come both ways.
bool Session::handle_for_bond(Frame& frame) {
  if (frame.kind() == FrameKind::note) {
    channel_->link.bond->on_socket_note(std::as_bytes(std::span<const char>(frame.text())));
  } else if (frame.kind() == FrameKind::socket_lost) {
    if (!can_lose_socket()) return !socket_;
    socket_.reset();
    monitor_->on_socket_lost({});
  } else {
    return (frame.kind() == FrameKind::closing && peer_count_) || (frame.kind() == FrameKind::closed && got_closed_) ||
           opener_->handle(frame);
  }
  return true;
}

bool Session::can_lose_socket() const noexcept {
  Bond* const bond = channel_->link.bond;
  return bond && socket_ && bond->lanes().fails_over && !bond->lanes().open().empty() && !channel_->link.is_stopped;
}

/// For the exception that is being handled. False if that ends the connection.
bool Session::go_on_without_socket() noexcept try {
  if (!can_lose_socket() || !socket_->is_cut_off()) return false;
  const Status why = failure(Code::peer_lost, "lost {}: {}", peer(), current_failure().message());
  socket_.reset();
  monitor_->on_socket_lost(why);
  channel_->link.bond->send_frame(Frame::encode(FrameKind::socket_lost), false);
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

template <class... Fields>
void Session::tell(FrameKind kind, const Fields&... fields) {
  if (socket_) socket_->send(kind, fields...);
  if ((!socket_ || opener_) && !channel_->link.is_stopped)
    channel_->link.lane.send_control(Frame::encode(kind, fields...));
}

Session::~Session() {
  if (!channel_) return;
  worker_->meters.retire(channel_->link.id);
  worker_->note_loss(channel_->backlog.ordering.fence.lost());
}

void Session::drop_last_handle() noexcept {
  const std::shared_ptr<Session> alive = std::move(while_held_);
  worker_->endpoints.erase(channel_->link.id);
  begin_close();
}

void Session::begin_close() noexcept {
  channel_->backlog.note_own_close();
  if (outcome_ || std::exchange(has_close_deadline_, true)) return;
  guarded([&] {
    worker_->activity.request_turn();
    headway_ = channel_->headway();
    worker_->reactor.set_deadline(*this, worker_->tuning.close_timeout);
    channel_->begin_close(failure(Code::closed, "the connection to {} is closed", peer()));
  });
}

Ticket Session::close(std::chrono::nanoseconds timeout) noexcept {
  begin_close();
  if (timeout != no_timeout && !outcome_ && (!own_timeout_ || from_now(timeout) < deadline())) {
    own_timeout_ = timeout;
    worker_->reactor.set_deadline(*this, timeout);
  }
  const bool has_ended = outcome_ && (has_departed_ || !channel_->link.info.abortable);
  return has_ended ? ended(result_of_close()) : worker_->completions.wait_in(closers_);
}

/// Unlike `closed()`, it also answers for failures that a handle still holds, and for posts that came too late for a
/// peer that was closing.
Status Session::result_of_close() const noexcept {
  return outcome_->ok() ? channel_->backlog.ordering.fence.unreported() : *outcome_;
}

/// A connection that had ended already is waited for, but is no failure of the shutdown.
Ticket Session::wind_up(const Status& /*cause*/, std::chrono::nanoseconds timeout) noexcept {
  const bool had_ended = outcome_.has_value();
  const Ticket closing = close(timeout);
  if (closing.request && closing.request->completions) closing.request->is_excused = had_ended;
  return closing;
}

Ticket Session::closed() noexcept { return has_departed_ ? ended(*outcome_) : worker_->completions.wait_in(watchers_); }

void Session::abort() noexcept {
  worker_->setup->without_thread([&] { channel_->link.abort("abort() was called"); });
}

Ticket Session::ended(const Status& status) noexcept {
  const Ticket ticket = worker_->completions.ended(status);
  if (ticket.request && ticket.request->completions)
    channel_->backlog.ordering.fence.hold_ending(ticket.request->fence_entry);
  return ticket;
}

void Session::end_all(RequestQueue& waiters, const Status& status) noexcept {
  while (!waiters.empty()) {
    if (!status.ok()) channel_->backlog.ordering.fence.hold_ending(waiters.front().fence_entry);
    worker_->completions.end(waiters.front(), status);
  }
}

void Session::on_ready() {
  if (outcome_) {
    if (!socket_->skip_to_end()) return;
    socket_->unwatch();
    // Lets what the peer had already sent land first.
    channel_->worker.poller.poll_until_empty();
    peer_let_go_ = true;
    if (!has_departed_) wind_down();
    return;
  }
  read_frames();
  if (!peer_failure_) return;
  // What the peer sent before it went stays receivable.
  channel_->worker.poller.poll_until_empty();
  end_without_peer();
}

/// The control socket has given `peer_failure_`, and all that will arrive has.
void Session::end_without_peer() noexcept {
  if (outcome_ || !last_counts_) return end(*peer_failure_);
  if (const char* doubt = doubt_after(*last_counts_))
    return end(failure(Code::peer_lost, "{}. {}", peer_failure_->message(), doubt));
  if (const Status& lost = channel_->backlog.ordering.fence.lost(); !lost.ok()) loss_ = lost;
  if (channel_->link.refusal.ok())
    channel_->link.refusal = failure(Code::closed, "{} has closed the connection", peer());
  end({});
}

/// Null if everything is known to have arrived, both ways.
const char* Session::doubt_after(const LastCounts& peers) const noexcept {
  const Link& link = channel_->link;
  if (link.stream.credits.received() < peers.sent) return "Its last messages have not arrived here";
  if (channel_->unfinished() != 0 || peers.received < link.stream.essential_count())
    return "What we posted last had not arrived by then";
  return channel_->backlog.ordering.has_unconfirmed_puts() ? "Our last puts were not flushed, and may not have arrived"
                                                           : nullptr;
}

void Session::read_frames() noexcept {
  try {
    while (socket_ && !outcome_ && !peer_failure_) {
      std::optional<Frame> frame = socket_->receive();
      if (!frame) return;
      socket_has_closing_ |= frame->kind() == FrameKind::closing;
      handle(*frame);
      if (is_lingering_ && socket_has_closing_) end({});
    }
  } catch (...) {
    if (!go_on_without_socket()) note_peer_failure();
  }
}

/// All that the peer sent before it has been delivered.
void Session::on_control(std::string_view bytes) noexcept {
  guarded([&] {
    try {
      std::string input(bytes);
      std::optional<Frame> frame = Frame::take_from(input);
      if (!frame || !input.empty()) raise(Code::protocol_error, "its control frame has the wrong length");
      handle(*frame);
    } catch (...) {
      note_peer_failure();
    }
    if (peer_failure_) end_without_peer();
  });
}

/// For the exception that is being handled.
void Session::note_peer_failure() noexcept {
  const Status cause = current_failure();
  peer_failure_ = failure(cause.code(), "lost {}: {}", peer(), cause.message());
}

void Session::handle(Frame& frame) {
  if (opener_ && handle_for_bond(frame)) return;
  if (frame.kind() == FrameKind::abort) {
    const Status told = read_abort(frame);
    const Code code = told.code() == Code::access_denied ? Code::access_denied : Code::peer_lost;
    peer_failure_ = failure(code, "{} gave up the connection, saying: {}", peer(), told.message());
    return;
  }
  if (frame.kind() == FrameKind::left) {
    last_counts_ = {frame.field<std::uint64_t>(), frame.field<std::uint64_t>()};
    peer_failure_ =
        failure(Code::peer_lost, "{} did not wait for this side to close, saying: {}", peer(), printable(frame.text()));
    return;
  }
  // The listener's first message can overtake its `ready`, and then stands in for it.
  if (frame.kind() == FrameKind::ready && !std::exchange(got_ready_, true)) return;
  if (frame.kind() == FrameKind::sent && loss_detector_) return loss_detector_->on_sent(frame);
  if (frame.kind() == FrameKind::closing && !peer_count_) {
    peer_count_ = frame.field<std::uint64_t>();
    if (const std::string lost = frame.text(); !lost.empty() && loss_.ok()) {
      loss_ = failure(Code::prior_failed, "not all that {} posted has arrived: {}", peer(), printable(lost));
    }
    channel_->begin_close(failure(Code::closed, "{} has closed the connection", peer()));
  } else if (frame.kind() == FrameKind::closed && sent_closing_ && !got_closed_) {
    got_closed_ = true;
  } else {
    frame.reject_as_unexpected();
  }
  advance_close();
}

void Session::on_activity() noexcept {
  guarded([&] {
    advance_close();
    renew_deadline();
  });
}

/// The deadline is for a close that is stuck, not for one that has much to deliver.
bool Session::renew_deadline() {
  const std::uint64_t now = channel_->headway() + (sent_closed_ ? 1 : 0);
  if (outcome_ || is_lingering_ || !has_close_deadline_ || own_timeout_ || std::exchange(headway_, now) == now)
    return false;
  worker_->reactor.set_deadline(*this, worker_->tuning.close_timeout);
  return true;
}

void Session::advance_close() {
  if (outcome_) return;
  if (!sent_closing_ && channel_->backlog.size() == 0) {
    const Status& lost = channel_->backlog.ordering.fence.lost();
    if (!lost.ok()) loss_ = lost;
    tell(FrameKind::closing, channel_->link.credits().sent(), printable(lost.ok() ? "" : lost.message()));
    if (loss_detector_) loss_detector_->stop_telling();
    sent_closing_ = true;
  }
  if (sent_closing_ && !sent_closed_ && peer_count_ && channel_->link.credits().received() >= *peer_count_) {
    tell(FrameKind::closed);
    sent_closed_ = true;
  }
  if (!sent_closed_ || !got_closed_ || is_lingering_) return;
  // If the socket is cut off, our `closed` is only on the lanes, and would be lost if they were disconnected at once.
  is_lingering_ = monitor_ && !channel_->link.rail().can(HEDDLE_CAP_SOCKET) && !(socket_ && socket_has_closing_);
  is_lingering_ ? worker_->reactor.set_deadline(*this, linger) : end({});
}

void Session::on_deadline() {
  if (is_lingering_) return end({});
  // The deadline may have passed while our own caller was busy, with the peer's answer waiting here.
  channel_->worker.poller.poll_until_empty();
  if (!outcome_) on_ready();
  if (!outcome_) channel_->link.outbox.pump();
  advance_close();
  if (renew_deadline() || outcome_ || is_lingering_) return;
  const Clock::duration timeout = worker_->tuning.close_timeout;
  const Link& link = channel_->link;
  if (!own_timeout_ && !link.is_stopped && channel_->unfinished() == 0 && link.lane.has_moved_within(timeout / 4))
    return worker_->reactor.set_deadline(*this, timeout);
  const Status why = explain_timeout();
  channel_->unfinished() == 0 && loss_.ok() && channel_->backlog.ordering.fence.lost().ok() ? leave_busy_peer(why)
                                                                                            : stop(why);
}

/// Only peer.timeout tells a busy peer from a dead host. One that makes progress answers a flush and a `closing` by
/// itself.
Status Session::explain_timeout() const {
  std::string state;
  if (channel_->unfinished() != 0) {
    state = fmt::format(
        ", with {} of our operations unfinished, so not all our data has arrived. The peer is "
        "busy or out of reach, or has not posted the receive that each large send needs",
        channel_->unfinished());
  } else if (sent_closing_) {
    state = ". The peer is busy or out of reach, or has operations of its own to finish. All our data has arrived";
  } else {
    state =
        ". The peer is busy or out of reach. All our data has been sent, but it has not confirmed that it arrived: its "
        "own "
        "close will tell";
  }
  return failure(Code::timed_out, "closing the connection to {} {}, {}{}", peer(),
                 own_timeout_ ? "took more than its timeout" : "made no headway for close.timeout",
                 time_text(own_timeout_.value_or(worker_->tuning.close_timeout)), state);
}

void Session::leave_busy_peer(const Status& why) {
  Stream& stream = channel_->link.stream;
  std::uint64_t must_arrive = stream.essential_count();
  // A message arrives after the puts that have ended, so one more speaks for them.
  if (channel_->backlog.ordering.has_unconfirmed_puts()) {
    const std::uint64_t flush = channel_->backlog.ordering.flush_after_puts();
    if (flush == 0 && stream.return_credits() != Posting::posted) return stop(why);
    must_arrive = flush != 0 ? std::max(must_arrive, flush) : stream.credits.sent();
  }
  tell(FrameKind::left, must_arrive, stream.credits.received(), printable(why.message()));
  end(why);
}

void Session::on_broken(const Status& cause) noexcept {
  guarded([&] {
    if (is_lingering_) return end({});
    // The control socket often knows better why.
    read_frames();
    if (peer_failure_ && cause.code() != Code::access_denied) return end_without_peer();
    // A peer that has our `closed` disconnects, and its own may still be on the way.
    if (sent_closed_ && !outcome_ && socket_) return channel_->stop(channel_->link.refusal);
    stop(cause);
  });
}

void Session::stop(const Status& cause) noexcept {
  if (outcome_) return;
  try {
    tell(FrameKind::abort, cause.code(), printable(cause.message()));
  } catch (const std::bad_alloc&) {
    if (socket_) socket_->finish_sending();
  }
  end(cause);
}

void Session::end(const Status& outcome) noexcept {
  if (outcome_) return;
  outcome_ = outcome.ok() ? loss_ : outcome;
  ended_in_good_order_ = outcome.ok();
  if (!outcome.ok()) worker_->meters.lost_connections.add();
  worker_->log.write(outcome.ok() ? LogLevel::debug : LogLevel::info, "{}",
                     outcome.ok() ? channel_->link.refusal.message() : outcome.message());
  Reactor::clear_deadline(*this);
  channel_->stop(outcome.ok() ? channel_->link.refusal : outcome);
  if (loss_detector_) worker_->reactor.remove(*loss_detector_);
  if (monitor_) worker_->reactor.remove(*monitor_);
  if (opener_) opener_->finish();
  wind_down();
}

void Session::on_released() noexcept {
  if (outcome_) guarded([&] { wind_down(); });
}

/// After the end: waits until neither side's device can touch the other's memory.
///
/// Where the provider cannot abort, the peer may still be reading what we offered. So each side
/// ends its half of the control socket only once the provider has given its own work back, and waits for the other's
/// end. That takes as long as the peer likes, so a `close`, which has a deadline, does not wait for it.
void Session::wind_down() noexcept {
  const bool abortable = channel_->link.info.abortable;
  if (!abortable) end_all(closers_, result_of_close());
  if (!abortable && peer_let_go_) channel_->backlog.reclaim_lent();
  if (!channel_->link.lane.is_released()) return;
  const bool peer_may_reach_us = !abortable && !ended_in_good_order_ && !peer_let_go_ && channel_->has_shared_memory();
  peer_may_reach_us ? socket_->finish_sending() : depart();
}

void Session::shut_down(const Status& cause) noexcept {
  stop(cause);
  // The transport, which is about to close, knows only the channels that it has not released.
  if (channel_->link.lane.is_released()) channel_->backlog.reclaim_lent();
  depart();
}

void Session::depart() noexcept {
  has_departed_ = true;
  socket_.reset();
  channel_->link.watcher = nullptr;
  end_all(closers_, result_of_close());
  end_all(watchers_, *outcome_);
  worker_->reactor.remove(*this);
}

}  // namespace heddle::detail
