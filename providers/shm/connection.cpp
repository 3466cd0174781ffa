#include "connection.hpp"

#include <fmt/core.h>

#include <cinttypes>
#include <cstdio>

#include "transport.hpp"

namespace heddle::shm {

Connection::Connection(Transport& transport, void* owner, bool is_dialler)
    : transport_(transport),
      owner_(owner),
      is_dialler_(is_dialler),
      address_(transport.address()),
      read_server_(writer_, transport.registry(), completions_) {
  if (!is_dialler) return;
  address_.name = random_token();
  address_.secret = random_token();
  socket_.listen(address_.name);
}

Connection::~Connection() {
  leave();
  take_back(nullptr);
}

void Connection::connect(const Address& peer) {
  if (peer.ring_size < least_ring || peer.ring_size > largest_ring || peer.ring_size % cache_line != 0) {
    throw Failure(HEDDLE_CAUSE_NONSENSE, fmt::format("the peer asks for rings of {} bytes", peer.ring_size));
  }
  ring_size_ = std::min(address_.ring_size, peer.ring_size);
  const std::size_t size = Half::size_of_both(ring_size_);
  const Descriptor file = is_dialler_ ? socket_.accept(address_.secret) : create_memory(size);
  if (!is_dialler_) socket_.connect(peer, file);
  memory_ = map_shared(file, size, true);

  const Half own(memory_.get(), ring_size_, is_dialler_);
  const Half other(memory_.get(), ring_size_, !is_dialler_);
  const Doorbell doorbell(*other.control, socket_);
  own_ = own.control;
  writer_ = {own.ring, *other.control, doorbell};
  reader_ = {other.ring, *own_, doorbell, owner_};
  sleep_ = {*own_, address_.has_membarrier != 0 && peer.has_membarrier != 0};
  windows_ = Windows(*other.control);
  grants_ = {*own_, socket_};
  if (const CrossMemory wish = transport_.cross_memory(); wish != CrossMemory::off) {
    reads_.allow_attach({socket_.peer_process(), peer.registry, *other.control}, wish == CrossMemory::on);
  }

  transport_.watch(*this, socket_.descriptor());
  state_ = State::open;
  is_state_reported_ = false;
  schedule();
}

void Connection::describe(heddle_detail_visitor visit, void* visitor) const {
  visit(visitor, "ring_size", std::to_string(ring_size_).c_str());
}

// Posting.

[[gnu::noinline]] heddle_result Connection::inject_medium(heddle_header header, Bytes payload) noexcept {
  if (payload.size() <= short_payload || payload.size() > medium_payload) __builtin_unreachable();
  return append_message(header, payload);
}

[[gnu::noinline]] heddle_result Connection::inject_long(heddle_header header, Bytes payload) noexcept {
  if (payload.size() <= medium_payload) __builtin_unreachable();
  return append_message(header, payload);
}

[[gnu::noinline]] heddle_result Connection::inject_any(heddle_header header, Bytes first, const std::byte* second,
                                                       std::size_t length) noexcept {
  if (!writer_.has_room(first.size() + length)) return post_message(header, first, {second, length});
  writer_.append(Kind::message, header, first, {second, length});
  return HEDDLE_OK;
}

[[gnu::noinline]] heddle_result Connection::post_message(heddle_header header, Bytes payload) noexcept {
  return post_message(header, payload, {});
}

[[gnu::noinline]] heddle_result Connection::post_message(heddle_header header, Bytes first, Bytes second) noexcept {
  if (writer_.is_paused()) return refuse();
  const bool is_posted = writer_.post(Kind::message, header, first, second);
  if (first.size() + second.size() > medium_payload) read_server_.note_long_message(is_posted);
  return is_posted ? HEDDLE_OK : refuse();
}

heddle_result Connection::inject_write(Bytes data, std::uint64_t address, std::uint64_t key) noexcept {
  return !writer_.is_paused() && writes_.inject(data, address, key) ? HEDDLE_OK : refuse();
}

heddle_result Connection::send(const heddle_work& work) noexcept {
  if (!takes_work()) return refuse();
  const Bytes message(static_cast<const std::byte*>(work.data), work.length);
  const heddle_result result = inject(snapshot<heddle_header>(work.data), message.subspan(sizeof(heddle_header)));
  if (result != HEDDLE_OK) return result;
  completions_.complete(work.context);
  return accept_work(false);
}

heddle_result Connection::write(const heddle_work& work) noexcept {
  if (writer_.is_paused() || !takes_work()) return refuse();
  writes_.start(work);
  return accept_work(writes_.is_writing());
}

heddle_result Connection::read(const heddle_work& work) noexcept {
  if (!takes_work() || reads_.is_full()) return refuse();
  reads_.start(work);
  return accept_work(reads_.has_work());
}

heddle_result Connection::flush(void* context) noexcept {
  return !writer_.is_paused() && takes_work() && writes_.start_flush(context) ? accept_work(true) : refuse();
}

/// `needs_polls` is false for work that has completed, or that a record from the peer will complete.
[[gnu::always_inline]] inline heddle_result Connection::accept_work(bool needs_polls) noexcept {
  completions_.accept();
  made_no_progress_ = false;
  if (needs_polls) {
    schedule();
  } else if (!completions_.empty()) {
    transport_.schedule(*this);
  }
  return HEDDLE_OK;
}

heddle_result Connection::refuse() noexcept {
  if (!is_open()) return HEDDLE_FAILED;
  await_room();
  return HEDDLE_FULL;
}

/// Follows every change of the state, and new work that polls must move on.
void Connection::schedule() noexcept {
  writer_.set_paused(!is_open() || writes_.is_writing());
  is_busy_ = true;
  made_no_progress_ = false;
  if (!is_open()) transport_.note_end();
  transport_.schedule(*this);
}

void Connection::await_room() noexcept {
  // A count that cannot be right would make this wait for ever.
  if (!writer_.is_freed_plausible()) {
    return fail(HEDDLE_CAUSE_NONSENSE, "the peer wrote nonsense into the shared ring's counts");
  }
  awaits_room_ = true;
  transport_.activate(*this);
}

// Polling.

heddle_event* Connection::receive(heddle_event* out, heddle_event* end) noexcept {
  // A completion goes out at once, so that the core can post what follows it.
  for (std::size_t copied = 0; is_open() && has_records() && copied < most_bytes_a_poll;) {
    const std::optional<RingReader::Record> record = reader_.peek();
    if (!record) {
      fail(HEDDLE_CAUSE_NONSENSE, "the peer wrote nonsense into the shared ring");
      break;
    }
    if (record->kind == Kind::message) {
      out += take_messages(next_stamp(), out, end - out);
      break;
    }
    reader_.skip(*record);
    const std::uint64_t served = read_server_.bytes_served();
    handle(*record);
    completions_.note_progress();
    copied += read_server_.bytes_served() - served;
    copied += std::max<std::size_t>(record->payload.size(), 4096);  // which bounds their number too
    if (record->kind == Kind::read_response && !completions_.empty()) break;
  }
  sleep_.spin_if_busy(reader_.records_taken());
  if (!completions_.has_events()) return out;
  out = completions_.report(owner_, out, end);
  if (has_unfinished_parts() || !completions_.empty()) schedule();
  return out;
}

void Connection::handle(const RingReader::Record& record) noexcept {
  const auto [key, address] = record.header;
  const Bytes payload = record.payload;
  switch (record.kind) {
    case Kind::write: {
      std::byte* target = transport_.registry().resolve(key, address, payload.size(), HEDDLE_ACCESS_REMOTE_WRITE);
      return target ? put_copier_.copy(target, payload) : fail_access("put", payload.size());
    }
    case Kind::read_request:
      if (payload.size() != sizeof(std::uint64_t) ||
          !read_server_.accept(key, address, snapshot<std::uint64_t>(payload.data()))) {
        return fail(HEDDLE_CAUSE_NONSENSE, "the peer asks for too many reads, or an empty one");
      }
      return serve_reads();
    case Kind::read_response:
      if (!reads_.take_response(payload)) fail(HEDDLE_CAUSE_NONSENSE, "the peer sent data that was not asked for");
      return;
    case Kind::grants_changed: windows_.prune(); return read_socket();
    case Kind::flush:
    case Kind::wrap: return reader_.free();
    case Kind::message: return;
  }
}

void Connection::serve_reads() noexcept {
  if (const ReadServer::Request* denied = read_server_.serve()) fail_access("get", denied->length);
}

bool Connection::has_unfinished_parts() const noexcept {
  if (!is_open()) return state_ == State::leaving || !is_state_reported_;
  return !is_state_reported_ || !are_grants_announced_ || writes_.is_writing() || writes_.is_flushing() ||
         reads_.has_work() || read_server_.has_work();
}

heddle_event* Connection::advance_parts(heddle_event* out, heddle_event* end) noexcept {
  if (!is_open()) {
    out = report_end(out, end);
    is_busy_ = has_unfinished_parts();
    return out;
  }
  if (!std::exchange(is_state_reported_, true)) *out++ = {HEDDLE_EVENT_CONNECTED, 0, owner_, nullptr};
  if (!are_grants_announced_) are_grants_announced_ = writer_.post(Kind::grants_changed);
  writes_.advance();
  writer_.set_paused(writes_.is_writing());
  if (reads_.has_work()) reads_.advance();
  if (read_server_.has_work()) serve_reads();
  if (writer_.take_refusal() || writes_.is_flushing()) await_room();
  is_busy_ = has_unfinished_parts();
  made_no_progress_ = is_open() && !completions_.has_events();
  return completions_.report(owner_, out, end);
}

bool Connection::can_sleep() noexcept {
  if (!is_open() || has_records() || (is_scheduled && !is_stalled())) return false;
  if (!awaits_room_) return true;
  // What was refused has been tried again since the last call, so only room that came since then can help it.
  const std::uint64_t freed = writer_.freed();
  awaits_room_ = std::exchange(known_freed_, freed) == freed;
  made_no_progress_ &= awaits_room_;  // the next poll may not get as far as its work
  return awaits_room_;
}

// Segments.

/// The socket's end is no event: the control socket tells of that, and knows why.
void Connection::read_socket() noexcept {
  constexpr int most_packets = 1024;
  for (int packets = 0; packets < most_packets; ++packets) {
    std::optional<PeerSocket::Packet> packet = socket_.receive();
    if (!packet) break;
    if (!packet->file || packet->length != sizeof(Grant)) continue;
    windows_.open(snapshot<Grant>(&packet->bytes), std::move(packet->file));
  }
  if (socket_.has_ended()) transport_.unwatch(socket_.descriptor());
}

void Connection::share(Registration& registration, const heddle_segment& segment) noexcept {
  if (!is_open() || !grants_.give(registration, segment)) return;
  registration.is_granted = true;
  announce_grants();
}

void Connection::withdraw(const Registration& registration) noexcept {
  if (grants_.withdraw(&registration) && is_open()) announce_grants();
}

void Connection::announce_grants() noexcept {
  are_grants_announced_ = writer_.post(Kind::grants_changed);
  if (!are_grants_announced_) schedule();
}

void Connection::take_back(const Registration* registration) noexcept {
  if (registration && !grants_.was_given(*registration)) return;
  const std::lock_guard lock(taking_back_);
  const auto meanwhile = [](void* transport) { static_cast<Transport*>(transport)->unmap_withdrawn(); };
  grants_.take_back(registration, meanwhile, &transport_);
}

/// That waits for the peer, and then may copy the segments. The worker's own polls unmap what peers withdraw meanwhile.
bool Connection::begin_taking_back() noexcept {
  const auto step = [](void* connection) {
    auto& self = *static_cast<Connection*>(connection);
    const std::lock_guard lock(self.taking_back_);
    self.grants_.take_back(nullptr, [](void*) {}, nullptr);
  };
  const auto done = [](void* connection) {
    auto& self = *static_cast<Connection*>(connection);
    self.is_taking_back_ = false;
    self.state_ = State::leaving;
    self.schedule();
  };
  const heddle_setup_thread* const thread = transport_.setup_thread();
  return thread && thread->run(thread, step, done, this) == HEDDLE_OK;
}

// Ending.

void Connection::fail(heddle_cause cause, const char* message) noexcept {
  if (!is_open()) return;
  state_ = State::failed;
  is_state_reported_ = false;
  error_.cause = cause;
  std::snprintf(error_.message, sizeof error_.message, "%s", message);
  schedule();
}

void Connection::fail_access(const char* operation, std::uint64_t length) noexcept {
  std::array<char, 160> text{};
  std::snprintf(text.data(), text.size(), "a %s of %" PRIu64 " bytes is not within a live region that allows it",
                operation, length);
  fail(HEDDLE_CAUSE_TRESPASS, text.data());
}

void Connection::disconnect() noexcept {
  state_ = State::leaving;
  leave();
  is_taking_back_ = grants_.any_is_out() && begin_taking_back();
  if (!is_taking_back_) take_back(nullptr);
  schedule();
}

/// The memory stays mapped, since the last batch of events may point into it.
void Connection::leave() noexcept {
  if (own_) own_->has_left.store(1);
  // The peer's segments go first, since it may be waiting for that just as we are about to.
  windows_.close_all();
  if (grants_.withdraw(nullptr)) writer_.post(Kind::grants_changed);
  transport_.unwatch(socket_.descriptor());
  socket_ = {};
}

heddle_event* Connection::report_end(heddle_event* out, heddle_event* end) noexcept {
  if (!std::exchange(is_state_reported_, true) && state_ == State::failed) {
    *out++ = {HEDDLE_EVENT_FAILED, 0, owner_, &error_};
  }
  if (state_ != State::leaving) return out;
  for (out = completions_.report(owner_, out, end); out != end && !is_released(); ++out) {
    void* context = writes_.cancel_one();
    if (!context) context = reads_.cancel_one();
    if (!context) state_ = is_taking_back_ ? State::lingering : State::released;
    if (state_ == State::lingering) break;
    *out = {context ? HEDDLE_EVENT_RETURNED : HEDDLE_EVENT_RELEASED, 0, owner_, context};
  }
  return out;
}

}  // namespace heddle::shm
