#include "output.hpp"

#include <algorithm>
#include <cerrno>

namespace heddle::tcp {
namespace {

constexpr std::size_t most_pieces = 128;

/// Visits the control frames, and before them the frames that the socket may have begun on.
template <class Visit>
void for_last_words(const Items& queue, Visit visit) noexcept {
  std::size_t before = 0;
  for (const Item& item : queue) {
    if (before < HEDDLE_SOCKET_AHEAD || item.kind == Kind::control) std::ranges::for_each(item.parts, visit);
    before += item.size();
  }
}

}  // namespace

int Output::write(heddle_socket& socket, Items& written) noexcept {
  while (!queue_.empty()) {
    std::array<iovec, most_pieces> pieces;
    std::size_t count = 0;
    std::size_t offered = 0;
    for (auto item = queue_.begin(); item != queue_.end() && count + 2 <= most_pieces; ++item) {
      for (const iovec& part : item->parts) {
        if (part.iov_len != 0) pieces[count++] = part;
      }
      offered += item->size();
    }
    const std::ptrdiff_t taken = socket.send(&socket, pieces.data(), count);
    if (taken < 0) return taken == -EAGAIN ? 0 : static_cast<int>(-taken);
    consume(taken, written);
    if (static_cast<std::size_t>(taken) < offered) break;
  }
  return 0;
}

void Output::consume(std::size_t count, Items& written) noexcept {
  bytes_ -= count;
  while (count != 0 && count >= queue_.front().size()) {
    count -= queue_.front().size();
    written.splice(written.end(), queue_, queue_.begin());
  }
  if (count == 0) return;
  for (iovec& part : queue_.front().parts) {
    const std::size_t gone = std::min(count, part.iov_len);
    part = {static_cast<std::byte*>(part.iov_base) + gone, part.iov_len - gone};
    count -= gone;
  }
}

bool Output::keep_last_words(ItemPool& pool, Items& others) noexcept {
  std::size_t size = 0;
  for_last_words(queue_, [&](const iovec& part) { size += part.iov_len; });
  std::unique_ptr<std::byte[]> copy(size == 0 ? nullptr : new (std::nothrow) std::byte[size]);
  Item* const last = copy ? pool.take(Kind::control) : nullptr;
  if (last) {
    std::byte* next = copy.get();
    for_last_words(queue_, [&](const iovec& part) {
      next = std::copy_n(static_cast<const std::byte*>(part.iov_base), part.iov_len, next);
    });
    last->parts = {iovec{copy.get(), size}, iovec{}};
    last->copy = std::move(copy);
  }
  others.splice(others.end(), queue_);
  bytes_ = 0;
  if (last) add(*last);
  return last || size == 0;
}

}  // namespace heddle::tcp
