#include "packet/pool.hpp"

#include <sys/mman.h>

#include <utility>

namespace heddle::detail {

PacketPool::PacketPool(std::size_t count, std::size_t max_frame, std::string limit_remedy)
    : max_frame_(max_frame),
      stride_((max_frame + 63) / 64 * 64),
      limit_remedy_(std::move(limit_remedy)),
      pages_(map_pages(count * stride_)),
      used_(count),
      free_(count) {
  // A fork would copy every pinned page, or before Linux 5.13 could leave the card with the child's.
  ::madvise(bytes().data(), bytes().size(), MADV_DONTFORK);
  for (std::size_t index = 0; index < count; ++index) put(pages_.get() + index * stride_);
}

void PacketPool::Abandon::operator()(PacketPool* pool) const noexcept { pool->drop_user(); }

void PacketPool::drop_user() noexcept {
  if (--users_ == 0) delete this;
}

void PacketPool::release(heddle_packet& packet) noexcept {
  const heddle_packet lent = std::exchange(packet, {});
  auto* pool = static_cast<PacketPool*>(lent.pool);
  if (!pool) return;
  pool->note_used(lent.data, lent.length);
  pool->put(lent.data);
  pool->drop_user();
}

Status PacketPool::explain_misfit(std::size_t length) const noexcept {
  if (length < header_size) {
    return failure(Code::invalid_argument, "a frame of {} bytes is shorter than an Ethernet header", length);
  }
  return failure(Code::invalid_argument, "a frame of {} bytes is longer than the {} that this queue takes. {}", length,
                 max_frame_, limit_remedy_);
}

}  // namespace heddle::detail
