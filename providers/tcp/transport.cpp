#include "transport.hpp"

#include <cerrno>

namespace heddle::tcp {
namespace {

using namespace std::chrono_literals;

/// A send that follows another sooner than this, with no poll between, is part of a burst.
constexpr auto longest_gap = 20us;
constexpr std::size_t most_held = std::size_t{128} << 10;
constexpr int most_receives_a_poll = 32;

}  // namespace

Transport::Transport(std::chrono::nanoseconds peer_timeout)
    : liveness_(peer_timeout), sockets_(liveness_.between_looks()) {}

Transport::~Transport() {
  all_.clear_and_dispose([](Connection* connection) {
    if (connection->socket()) connection->skip_input();
    delete connection;
  });
}

Connection& Transport::create_connection(void* owner) {
  all_.push_back(*new Connection(*this, commons_, owner));
  return all_.back();
}

void Transport::take_socket(Connection& connection, heddle_socket& socket) noexcept {
  connection.take_socket(socket);
  liveness_.prepare(socket.descriptor);
  sockets_.update(connection);
  note_readable(connection);
  watch(connection);
}

void Transport::disconnect(Connection& connection) noexcept {
  if (connection.socket()) {
    flush(connection);
    sockets_.remove(connection);
  }
  connection.in_readable.unlink();
  connection.disconnect();
  connection.looks_left = Liveness::looks_in_a_timeout;
  if (connection.socket()) linger(connection);
}

/// Input that is left unread would turn the close into a reset, which drops what has not left.
void Transport::linger(Connection& connection) noexcept {
  const bool may_deliver = connection.skip_input() && connection.can_write() && connection.looks_left != 0;
  if (!may_deliver || (connection.unwritten() == 0 && !has_unsent(connection.socket()->descriptor)))
    return close_socket(connection);
  wake_when_all_is_sent(connection.socket()->descriptor);
  connection.is_blocked = true;
  sockets_.update(connection);
  watch(connection);
}

void Transport::close_socket(Connection& connection) noexcept {
  sockets_.remove(connection);
  connection.in_watched.unlink();
  connection.close_socket();
  if (connection.is_released) delete &connection;
}

Registration& Transport::add_registration(std::span<const std::byte> readable) {
  Registration& registration = commons_.registry.add(readable);
  registration.transport = this;
  return registration;
}

void Transport::deregister(Registration& registration) noexcept {
  for (auto next = all_.begin(); registration.replies != 0 && next != all_.end(); ++next) next->forget(registration);
  commons_.registry.remove(registration);
}

heddle_result Transport::send(Connection& connection, const heddle_work& work) noexcept {
  if (connection.send(work) != HEDDLE_OK) return HEDDLE_FAILED;
  // A bare header is mostly the core's own, such as its credits, and the peer is waiting for it.
  const bool is_bare = work.length + work.tail_length <= sizeof(heddle_header);
  const bool is_in_burst = connection.burst_poll == poll_count_ && Clock::now() < connection.burst_end;
  if (is_in_burst && !is_bare && connection.unwritten() < most_held) {
    hold(connection);
    return HEDDLE_OK;
  }
  flush(connection);
  if (!is_bare) begin_burst(connection);
  return HEDDLE_OK;
}

void Transport::hold(Connection& connection) noexcept {
  if (!connection.in_held.is_linked()) held_.push_back(connection);
}

void Transport::begin_burst(Connection& connection) const noexcept {
  connection.burst_poll = poll_count_;
  connection.burst_end = Clock::now() + longest_gap;
}

void Transport::end_bursts() noexcept {
  ++poll_count_;
  while (!held_.empty()) {
    Connection& connection = held_.front();
    const bool is_streaming = connection.has_several_unwritten();
    flush(connection);
    if (is_streaming) begin_burst(connection);
  }
}

void Transport::flush(Connection& connection) noexcept {
  connection.in_held.unlink();
  if (!connection.is_blocked && connection.unwritten() != 0) write(connection);
}

void Transport::write(Connection& connection) noexcept {
  connection.write();
  connection.is_blocked = connection.unwritten() != 0;
  sockets_.update(connection);
  watch(connection);
}

void Transport::watch(Connection& connection) noexcept {
  if (connection.in_watched.is_linked()) return;
  watched_.push_back(connection);
  if (!sockets_.has_timer()) sockets_.set_timer(true);
}

void Transport::look_at_peers() noexcept {
  for (auto next = watched_.begin(); next != watched_.end();) {
    Connection& connection = *next++;
    if (connection.is_disconnected()) {
      if (!has_sent(connection.socket()->descriptor, liveness_.between_looks())) --connection.looks_left;
      linger(connection);
      continue;
    }
    const Delivery delivery = liveness_.look(connection.socket()->descriptor);
    if (delivery == Delivery::done) connection.in_watched.unlink();
    if (delivery == Delivery::unanswered) connection.give_up_writing(ETIMEDOUT);
  }
  commons_.buffers.trim();
  sockets_.set_timer(!watched_.empty() || commons_.buffers.has_several());
}

void Transport::note_readable(Connection& connection) noexcept {
  if (!connection.in_readable.is_linked()) readable_.push_back(connection);
}

void Transport::sweep() noexcept {
  bool has_rung = false;
  for (const epoll_event& event : sockets_.sweep()) {
    auto* const connection = static_cast<Connection*>(event.data.ptr);
    has_rung |= !connection;
    if (!connection) continue;
    if ((event.events & EPOLLOUT) != 0) {
      write(*connection);
      has_moved_ = true;
    }
    if (connection->is_disconnected()) {
      linger(*connection);
    } else if (event.events != EPOLLOUT) {
      note_readable(*connection);
    }
  }
  // Last, since it may free a connection.
  if (has_rung) look_at_peers();
}

/// Takes the readable connections in turn. One that has more goes behind the others.
void Transport::receive(Batch& batch) noexcept {
  decltype(readable_) again;
  for (int count = 0; count < most_receives_a_poll && !readable_.empty() && !batch.is_full(); ++count) {
    Connection& connection = readable_.front();
    readable_.pop_front();
    if (!connection.is_open()) continue;
    const heddle_event* const first = batch.next;
    const std::size_t unwritten = connection.unwritten();
    const Connection::Receipt receipt = connection.receive(batch);
    if (receipt.has_more) again.push_back(connection);
    if (receipt.has_read) sockets_.note_input(connection);
    has_moved_ |= receipt.has_read;
    // Replies wait for the next poll, so that the offers which these events prompt need no system call of their own.
    if (connection.unwritten() != unwritten) hold(connection);
    // The answers to a burst are one too.
    if (batch.next - first > 1) begin_burst(connection);
  }
  readable_.splice(readable_.end(), again);
}

void Transport::report_finished(Batch& batch) noexcept {
  while (!commons_.finished.empty() && !batch.is_full()) {
    heddle_event event = commons_.finished.front().event;
    // There is room for the text of one.
    if (event.kind == HEDDLE_EVENT_FAILED && std::exchange(batch.has_failure, true)) return;
    commons_.items.give_back(commons_.finished.front());
    if (event.kind == HEDDLE_EVENT_FAILED) {
      static_cast<const Connection*>(event.data)->explain_failure(failure_);
      event.data = &failure_;
    } else if (event.kind == HEDDLE_EVENT_RELEASED) {
      auto* const connection = static_cast<Connection*>(const_cast<void*>(event.data));
      connection->is_released = true;
      if (!connection->socket()) delete connection;
    }
    batch.add(event);
  }
}

std::size_t Transport::poll(heddle_event* events, std::size_t capacity) noexcept {
  commons_.buffers.recycle();
  // Part of each batch is kept for input, which a stream of completions would otherwise hold up.
  Batch batch{events, events + capacity - capacity / 4};
  report_finished(batch);
  // While completions are left, another poll follows, and the sends that they prompt can join the burst.
  if (commons_.finished.empty() || (!held_.empty() && Clock::now() >= held_.front().burst_end)) end_bursts();
  report_finished(batch);
  batch.end = events + capacity;
  if (Connection* const busiest = sockets_.busiest()) note_readable(*busiest);
  sweep();
  receive(batch);
  if (commons_.buffers.has_several() && !sockets_.has_timer()) sockets_.set_timer(true);
  const bool has_more = std::exchange(has_moved_, false) || !commons_.finished.empty() || !readable_.empty();
  if (has_more && batch.next == events) batch.add({.kind = HEDDLE_EVENT_MOVED});
  return batch.next - events;
}

bool Transport::arm() noexcept {
  end_bursts();
  sockets_.watch_all();
  return commons_.finished.empty() && readable_.empty();
}

}  // namespace heddle::tcp
