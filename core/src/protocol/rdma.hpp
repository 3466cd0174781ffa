// Posting the next piece of a write or a read: for a put, a get, or the pull of a rendezvous.
#pragma once

#include <algorithm>

#include "link/link.hpp"

namespace heddle::detail {

/// Where the first byte of a buffer goes, or comes from.
struct Remote {
  std::uint64_t address;
  std::uint64_t key;
};

/// Whether the provider can use the buffer as it is, once it has been registered if that was possible.
inline bool is_usable_in_place(const Link& link, const Request& request) noexcept {
  return request.buffer.lease || !link.rail().can(HEDDLE_CAP_REGISTER_LOCAL);
}

/// The last two pieces are equal, since a provider may treat a scrap as a short transfer, which on shm needs the peer.
inline std::size_t next_piece(std::size_t left, std::size_t limit) noexcept {
  if (left <= limit) [[likely]]
    return left;
  return std::min(limit, left / 2);
}

/// On the caller's own buffer.
[[gnu::always_inline]] inline Posting post_in_place(Link& link, Request& request, Remote remote, bool writes) noexcept {
  if (!link.lane.has_bulk_room()) [[unlikely]]
    return Posting::wait;
  Buffer& buffer = request.buffer;
  heddle_work work{.data = buffer.data + buffer.offset,
                   .length = next_piece(buffer.left(), link.info.transfer_limit),
                   .registration = buffer.lease.get(),
                   .remote_address = remote.address + buffer.offset,
                   .remote_key = remote.key,
                   .flags = request.is_piece ? link.lane.defer_doorbell() : 0};
  if (!link.lane.transfer(writes, work, request)) [[unlikely]]
    return Posting::retry;
  request.started = true;
  buffer.offset += work.length;
  return Posting::posted;
}

/// Through a staging buffer, from or into the start of `local`, which stands for the buffer's next bytes.
inline Posting post_through_staging(Link& link, Request& request, Remote remote, bool writes,
                                    MutableBytes local) noexcept {
  Staged* staged = link.lane.take_staging();
  if (!staged) return link.lane.staging_shortage();
  Buffer& buffer = request.buffer;
  const MutableBytes piece = local.first(std::min({local.size(), link.info.fragment_size, link.info.transfer_limit}));
  const heddle_work work{.length = piece.size(),
                         .remote_address = remote.address + buffer.offset,
                         .remote_key = remote.key,
                         .flags = request.is_piece ? link.lane.defer_doorbell() : 0};
  const Rail& rail = link.rail();
  writes ? copy(staged->data, piece) : void(staged->destination = piece);
  // Without send-after-write order, a flush relies on puts ending only when they have landed.
  const bool ends_now = writes && rail.can(HEDDLE_CAP_SENDER_FREE) && rail.can(HEDDLE_CAP_SEND_AFTER_WRITE);
  const Posting result = link.lane.post_staged(writes ? link.lane.calls().write : link.lane.calls().read, *staged, work,
                                               ends_now ? nullptr : &request);
  if (result != Posting::posted) return result;
  request.started = true;
  buffer.offset += piece.size();
  if (writes && buffer.left() == 0) buffer.data = nullptr;
  return result;
}

[[gnu::noinline]] inline Posting post_through_staging(Link& link, Request& request, Remote remote,
                                                      bool writes) noexcept {
  const Buffer& buffer = request.buffer;
  return post_through_staging(link, request, remote, writes, {buffer.data + buffer.offset, buffer.left()});
}

}  // namespace heddle::detail
