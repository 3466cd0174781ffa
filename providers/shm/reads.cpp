#include "reads.hpp"

namespace heddle::shm {

/// A request goes at once. Copies are left to polls.
void Reads::enqueue(const heddle_work& work) noexcept {
  waiting_.push({Transfer::of(work)});
  if (waiting_.size() != 1) return;
  choose_method(waiting_.front());
  if (waiting_.front().method == ReadTuner::by_ring) (void)request_first();
}

void Reads::advance() noexcept {
  for (std::size_t copied = 0; !waiting_.empty() && copied < most_bytes_a_poll;) {
    Read& read = waiting_.front();
    choose_method(read);
    if (read.method == ReadTuner::by_ring) {
      if (!request_first()) return;
      continue;
    }
    // Attach waits for earlier requests, so that the two methods are timed apart.
    if (read.method && !requested_.empty()) return;
    copied += read.next(most_bytes_a_poll).size();
    copy_piece(read);
    if (read.bytes.empty()) finish(waiting_.pop());
  }
}

inline void Reads::choose_method(Read& read) noexcept {
  if (read.method || windows_.has(read.key)) return;
  if (read.bytes.size() < ReadTuner::least_by_attach || !attach_.is_readable()) {
    read.method = ReadTuner::by_ring;
  } else {
    read.method = is_attach_forced_ ? ReadTuner::by_attach : tuner_.choose(read.bytes.size());
  }
}

/// False if the ring is full.
bool Reads::request_first() noexcept {
  Read& read = waiting_.front();
  const std::uint64_t length = read.bytes.size();
  if (!ring_.post(Kind::read_request, {read.key, read.address}, std::as_bytes(std::span(&length, 1)))) return false;
  if (read.whole_length >= ReadTuner::least_by_attach) read.start = Clock::now();
  requested_.push(waiting_.pop());
  return true;
}

inline void Reads::copy_piece(Read& read) noexcept {
  const std::span<std::byte> piece = read.next(most_bytes_a_poll);
  completions_.note_progress();
  if (read.method && read.bytes.size() == read.whole_length) read.start = Clock::now();
  if (read.method ? attach_.read(piece, read.address, read.key) : windows_.read(piece, read.address, read.key)) {
    return read.skip(piece.size());
  }
  read.method = ReadTuner::by_ring;
  read.whole_length = 0;  // its time would say nothing
}

bool Reads::take_response(Bytes data) noexcept {
  if (requested_.empty() || data.size() > requested_.front().bytes.size()) return false;
  Read& read = requested_.front();
  copier_.copy(read.bytes.data(), data);
  read.skip(data.size());
  if (read.bytes.empty()) finish(requested_.pop());
  return true;
}

inline void Reads::finish(const Read& read) noexcept {
  completions_.complete(read.context);
  if (!read.method || read.whole_length < ReadTuner::least_by_attach) return;
  const Clock::time_point now = Clock::now();
  tuner_.note(*read.method, read.whole_length, now - std::max(read.start, std::exchange(last_finish_, now)));
}

void* Reads::cancel_one() noexcept {
  if (!requested_.empty()) return requested_.pop().context;
  return waiting_.empty() ? nullptr : waiting_.pop().context;
}

bool ReadServer::accept(std::uint64_t key, std::uint64_t address, std::uint64_t length) noexcept {
  if (requests_.full() || length == 0) return false;
  requests_.push({key, address, length, ring_.piece_size(length)});
  return true;
}

const ReadServer::Request* ReadServer::serve() noexcept {
  has_yielded_ = std::exchange(message_waits_, false) && went_last_;
  for (std::size_t copied = 0; !has_yielded_ && has_work() && copied < most_bytes_a_poll;) {
    Request& request = requests_.front();
    // Looked up for each piece, since the registration may go between two of them.
    const std::byte* source =
        registry_.resolve(request.key, request.address, request.length, HEDDLE_ACCESS_REMOTE_READ);
    if (!source) return &request;
    const std::size_t piece = requests_.size() > 1 ? ring_.piece_size(SIZE_MAX) : request.piece;
    const std::size_t length = std::min<std::uint64_t>(request.length, piece);
    if (!ring_.post(Kind::read_response, {}, {source, length})) break;
    request.address += length;
    request.length -= length;
    copied += length;
    bytes_served_ += length;
    went_last_ = true;
    completions_.note_progress();
    if (request.length == 0) requests_.pop();
  }
  return nullptr;
}

}  // namespace heddle::shm
