#include "ring_writer.hpp"

namespace heddle::shm {
namespace {

// Light traffic wraps at a multiple of this, so that the kernel never has to find pages for the rest of the ring.
constexpr std::size_t early_wrap = 128 << 10;
constexpr std::size_t longest_light_payload = 8 << 10;
constexpr std::size_t most_light_backlog = 64 << 10;

}  // namespace

bool RingWriter::post(Kind kind, heddle_header header, Bytes first, Bytes second) noexcept {
  const std::size_t payload = first.size() + second.size();
  if (!has_room(payload) && !make_room(payload)) {
    was_refused_ = true;
    return false;
  }
  append(kind, header, first, second);
  return true;
}

bool RingWriter::make_room(std::size_t payload) noexcept {
  const std::size_t size = record_size(payload);
  const std::size_t used = std::min<std::uint64_t>(written() - freed(), ring_.size());
  std::size_t offset = next_ - ring_.data();
  const bool is_light = payload <= longest_light_payload && used <= most_light_backlog;
  const bool wraps = offset + size >= ring_.size() || (is_light && offset % early_wrap + size >= early_wrap);
  // The line after a record is needed too, for the next stamp.
  const std::size_t taken = used + (wraps ? ring_.size() - offset : 0) + cache_line;
  if (taken + size + (payload <= medium_payload ? 0 : short_reserve) > ring_.size()) return false;

  if (wraps) {
    stamp_at(ring_.data()).store(0, std::memory_order_relaxed);
    stamp_at(std::exchange(next_, ring_.data())).store(stamp_of(Kind::wrap, 0), std::memory_order_release);
    earlier_laps_ += ring_.size();
    offset = 0;
  }
  if (is_paused_) return true;
  const std::size_t next_wrap = std::min(((offset + size) / early_wrap + 1) * early_wrap, ring_.size());
  const auto start = reinterpret_cast<std::uintptr_t>(ring_.data());
  const std::uintptr_t end_of_free = start + offset + ring_.size() - taken;
  limit_ = std::min(end_of_free, start + next_wrap - cache_line);
  long_limit_ = std::min(limit_, end_of_free - short_reserve);
  return true;
}

}  // namespace heddle::shm
