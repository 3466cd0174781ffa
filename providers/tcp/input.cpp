#include "input.hpp"

#include <sys/mman.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <memory>

namespace heddle::tcp {
namespace {

/// Read behind a long frame, to save a system call for the next header and the short frames after it.
constexpr std::size_t lookahead = 4096;
constexpr std::size_t worth_moving = std::size_t{16} << 10;

void unmap(Buffer* buffer) noexcept {
  std::destroy_at(buffer);
  ::munmap(buffer, sizeof(Buffer));
}

}  // namespace

BufferPool::~BufferPool() {
  recycle();
  spares_.clear_and_dispose(unmap);
}

Buffer* BufferPool::take() noexcept {
  if (!spares_.empty()) {
    Buffer& spare = spares_.front();
    spares_.pop_front();
    return &spare;
  }
  void* const pages = ::mmap(nullptr, sizeof(Buffer), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  ::madvise(pages, sizeof(Buffer), MADV_NOHUGEPAGE);
  ++count_;
  return ::new (pages) Buffer;
}

void BufferPool::trim() noexcept {
  for (; has_several() && !spares_.empty(); --count_) spares_.pop_back_and_dispose(unmap);
}

/// Returns how much to read into the buffer. The header of a frame that has begun has been checked.
std::size_t Input::make_room(bool expects_reply) noexcept {
  const std::optional<Header> next = header();
  const std::size_t frame = next ? sizeof(Header) + next->length() : 0;
  const std::size_t rest = frame - std::min(frame, size());
  const bool is_long = expects_reply || frame > usual_read;
  const std::size_t wanted = is_long ? rest + lookahead : usual_read;
  if (begin_ != 0 && (size() <= worth_moving || end_ + wanted > buffer_->bytes.size())) {
    std::memmove(buffer_->bytes.data(), buffer_->bytes.data() + begin_, size());
    end_ = size();
    begin_ = 0;
  }
  return wanted;
}

std::ptrdiff_t Input::fill(heddle_socket& socket, BufferPool& pool, bool expects_reply) noexcept {
  if (!buffer_) buffer_ = pool.take();
  if (!buffer_) return -ENOMEM;
  const std::size_t room = make_room(expects_reply);
  const std::array<iovec, 2> pieces{{{diverted_.data(), diverted_.size()}, {buffer_->bytes.data() + end_, room}}};
  const std::span<const iovec> used = std::span(pieces).last(is_diverting() ? 2 : 1);
  const std::ptrdiff_t result = socket.receive(&socket, used.data(), used.size());
  const std::size_t count = std::max<std::ptrdiff_t>(result, 0);
  was_filled_ = count == diverted_.size() + room;
  const std::size_t straight = std::min(count, diverted_.size());
  diverted_ = diverted_.subspan(straight);
  end_ += count - straight;
  return result;
}

void Input::divert_body(std::span<std::byte> destination) noexcept {
  begin_ += sizeof(Header);
  const std::size_t here = std::min(size(), destination.size());
  std::memcpy(destination.data(), buffer_->bytes.data() + begin_, here);
  begin_ += here;
  diverted_ = destination.subspan(here);
}

}  // namespace heddle::tcp
