#include "connection.hpp"

#include <sys/socket.h>

#include <cerrno>
#include <cstdio>

namespace heddle::tcp {
namespace {

constexpr int own_events = 3;  // CONNECTED, FAILED and RELEASED

template <class... Fields>
iovec write_head(Item& item, const Fields&... fields) noexcept {
  std::size_t size = 0;
  ((std::memcpy(&item.head[size], &fields, sizeof fields), size += sizeof fields), ...);
  return {item.head.data(), size};
}

bool has_possible_length(Header header) noexcept {
  if (header.kind() == Kind::message) return header.length() <= longest_message;
  if (header.kind() == Kind::control) return header.length() <= longest_control;
  return header.kind() == Kind::read && header.length() == sizeof(Read);
}

}  // namespace

Connection::Connection(Transport& parent, Commons& commons, void* owner)
    : transport(parent), commons_(commons), owner_(owner) {
  for (int count = 0; count < own_events; ++count) {
    Item* const item = commons.items.take(Kind::control, owner, this);
    if (!item) {
      commons.items.give_back(reports_);
      throw std::bad_alloc();
    }
    reports_.push_back(*item);
  }
}

Connection::~Connection() {
  input_.discard(commons_.buffers);
  for (Items* items : {&output_.queue(), &reads_, &reports_}) commons_.items.give_back(*items);
}

void Connection::report(heddle_event_kind kind) noexcept {
  reports_.front().event.kind = kind;
  commons_.finished.splice(commons_.finished.end(), reports_, reports_.begin());
}

void Connection::fail(heddle_cause cause, const char* what, int error) noexcept {
  if (!is_open()) return;
  state_ = State::failed;
  cause_ = cause;
  failure_ = what;
  error_ = error;
  report(HEDDLE_EVENT_FAILED);
}

void Connection::explain_failure(heddle_error& error) const noexcept {
  error.cause = cause_;
  errno = error_;
  std::snprintf(error.message, sizeof error.message, error_ != 0 ? "%s: %m" : "%s", failure_);
}

void Connection::disconnect() noexcept {
  state_ = State::disconnected;
  input_.discard(commons_.buffers);
  if (can_write()) {
    can_write_ = output_.keep_last_words(commons_.items, reads_);
  } else {
    reads_.splice(reads_.end(), output_.queue());
  }
  for (auto next = reads_.begin(); next != reads_.end();) {
    Item& item = *next++;
    item.event.kind = HEDDLE_EVENT_RETURNED;
    if (!item.event.data) commons_.items.give_back(item);
  }
  commons_.finished.splice(commons_.finished.end(), reads_);
  report(HEDDLE_EVENT_RELEASED);
}

Item* Connection::take_item(Kind kind, const void* context) noexcept {
  Item* const item = commons_.items.take(kind, owner_, context);
  if (!item) fail(HEDDLE_CAUSE_LIMIT, "cannot queue a frame", ENOMEM);
  return item;
}

heddle_result Connection::send(const heddle_work& work) noexcept {
  Item* const item = is_open() ? take_item(Kind::message, work.context) : nullptr;
  if (!item) return HEDDLE_FAILED;
  const Header header = Header::of(Kind::message, work.length + work.tail_length);
  std::byte* const start = static_cast<std::byte*>(work.data) - sizeof header;
  std::memcpy(start, &header, sizeof header);
  item->parts = {iovec{start, sizeof header + work.length}, iovec{const_cast<void*>(work.tail), work.tail_length}};
  output_.add(*item);
  return HEDDLE_OK;
}

heddle_result Connection::read(const heddle_work& work) noexcept {
  if (read_count_ == most_reads) return HEDDLE_FULL;
  Item* const item = is_open() ? take_item(Kind::read, work.context) : nullptr;
  if (!item) return HEDDLE_FAILED;
  const Read request{.key = work.remote_key, .address = work.remote_address, .length = work.length};
  item->parts = {write_head(*item, Header::of(Kind::read, sizeof request), request), iovec{}};
  item->destination = {static_cast<std::byte*>(work.data), work.length};
  ++read_count_;
  output_.add(*item);
  return HEDDLE_OK;
}

void Connection::send_control(std::span<const std::byte> bytes) noexcept {
  if (control_count_ == most_controls) return fail(HEDDLE_CAUSE_NONSENSE, "the peer keeps asking, and reads no answer");
  ++control_count_;
  std::unique_ptr<std::byte[]> copy(new (std::nothrow) std::byte[bytes.size()]);
  Item* const item = copy ? take_item(Kind::control) : nullptr;
  if (!item) return fail(HEDDLE_CAUSE_LIMIT, "cannot queue a frame", ENOMEM);
  std::memcpy(copy.get(), bytes.data(), bytes.size());
  item->parts = {write_head(*item, Header::of(Kind::control, bytes.size())), iovec{copy.get(), bytes.size()}};
  item->copy = std::move(copy);
  output_.add(*item);
}

void Connection::write() noexcept {
  if (!can_write()) return;
  Items written;
  const int error = output_.write(*socket_, written);
  while (!written.empty()) {
    Item& item = written.front();
    if (item.kind == Kind::message || item.kind == Kind::read) {
      Items& to = item.kind == Kind::message ? commons_.finished : reads_;
      to.splice(to.end(), written, written.begin());
    } else {
      --(item.kind == Kind::reply ? reply_count_ : control_count_);
      commons_.items.give_back(item);
    }
  }
  if (error != 0) give_up_writing(error);
}

void Connection::give_up_writing(int error) noexcept {
  can_write_ = false;
  if (is_open()) error_ = error;
  ::shutdown(socket_->descriptor, SHUT_RD);
}

Connection::Receipt Connection::receive(Batch& batch) noexcept {
  std::ptrdiff_t count = 0;
  if (!has_frames_left_) {
    const bool was_diverting = input_.is_diverting();
    count = input_.fill(*socket_, commons_.buffers, !reads_.empty());
    if (count <= 0 && count != -EAGAIN) on_end(static_cast<int>(-count));
    if (was_diverting && !input_.is_diverting()) finish_read(batch);
  }
  if (count > 0 || has_frames_left_) parse(batch);
  input_.settle(commons_.buffers);
  return {.has_read = count > 0, .has_more = is_open() && (has_frames_left_ || input_.was_filled())};
}

void Connection::parse(Batch& batch) noexcept {
  has_frames_left_ = false;
  while (const std::optional<Header> header = input_.header()) {
    has_frames_left_ = batch.is_full();
    if (has_frames_left_ || !take_frame(*header, batch)) return;
  }
}

/// False if the frame is not whole, or the connection has failed.
bool Connection::take_frame(Header header, Batch& batch) noexcept {
  if (header.kind() == Kind::reply && !reads_.empty() && header.length() == reads_.front().destination.size()) {
    input_.divert_body(reads_.front().destination);
    if (!input_.is_diverting()) finish_read(batch);
    return true;
  }
  if (!has_possible_length(header)) {
    fail(HEDDLE_CAUSE_NONSENSE, "the peer sent a frame of an unknown kind, of an impossible length, or out of turn");
    return false;
  }
  const std::byte* const body = input_.take_body(header);
  if (!body) return false;
  if (header.kind() == Kind::read) {
    serve(body);
    return is_open();
  }
  batch.add({.kind = header.kind() == Kind::message ? HEDDLE_EVENT_MESSAGE : HEDDLE_EVENT_CONTROL,
             .length = static_cast<std::uint32_t>(header.length()),
             .owner = owner_,
             .data = body});
  return true;
}

void Connection::finish_read(Batch& batch) noexcept {
  batch.add(reads_.front().event);
  commons_.items.give_back(reads_.front());
  --read_count_;
}

void Connection::serve(const std::byte* body) noexcept {
  Read request;
  std::memcpy(&request, body, sizeof request);
  if (reply_count_ == most_reads || request.length > longest_read)
    return fail(HEDDLE_CAUSE_NONSENSE, "the peer asked to read too much at once");
  Registration* const source = commons_.registry.find(request);
  if (!source) return fail(HEDDLE_CAUSE_TRESPASS, "the peer asked to read what it was not offered");
  Item* const item = take_item(Kind::reply);
  if (!item) return;
  item->parts = {write_head(*item, Header::of(Kind::reply, request.length)),
                 iovec{const_cast<std::byte*>(source->readable.data()) + (request.address - source->remote_address),
                       request.length}};
  item->source = source;
  ++source->replies;
  ++reply_count_;
  output_.add(*item);
}

void Connection::forget(Registration& registration) noexcept {
  for (Item& item : output_.queue()) {
    if (item.source != &registration) continue;
    item.source = nullptr;
    --registration.replies;
    can_write_ = false;
    fail(HEDDLE_CAUSE_TRESPASS, "the peer released a message that it was still reading");
  }
}

/// `error` is 0 if the peer has closed its side.
void Connection::on_end(int error) noexcept {
  if (error == 0) error = error_;  // a write's
  if (error == 0 || error == ECONNRESET || error == EPIPE) {
    fail(HEDDLE_CAUSE_PEER_LOST, "it hung up without closing, so its process has probably ended");
  } else if (error == EBADMSG) {
    fail(HEDDLE_CAUSE_NONSENSE, "its encrypted data was changed on the way");
  } else if (error == EFAULT) {
    fail(HEDDLE_CAUSE_OTHER, "a buffer was unmapped or protected while it was in use");
  } else if (error == ENOMEM || error == ENOBUFS) {
    fail(HEDDLE_CAUSE_LIMIT, "cannot buffer its data", error);
  } else {
    fail(HEDDLE_CAUSE_PEER_LOST, "its host does not answer", error);
  }
}

bool Connection::skip_input() noexcept {
  // TCP drops this much, and copies nothing.
  const ssize_t count = ::recv(socket_->descriptor, nullptr, INT32_MAX, MSG_TRUNC);
  return count > 0 || (count < 0 && errno == EAGAIN);
}

}  // namespace heddle::tcp
