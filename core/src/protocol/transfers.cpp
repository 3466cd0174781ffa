#include "protocol/transfers.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "protocol/batches.hpp"
#include "wire/device_keys.hpp"

namespace heddle::detail {

Status denial(const Link& link, const KeyFields& key, Access access, std::uint64_t offset,
              std::size_t length) noexcept {
  const char* const transfers_verb = access == Access::write ? "put" : "get";
  const char* const verb = access == Access::read_write ? "do an atomic on" : transfers_verb;
  if (!link.keys.is_its_own(key)) {
    return failure(Code::invalid_argument,
                   "cannot {} {} bytes: the key is empty, or {} did not make it for this connection", verb, length,
                   link.info.peer_address);
  }
  if (!lies_within(offset, length, key.length)) {
    return failure(Code::access_denied, "cannot {} {} bytes at offset {}: the key covers {} bytes", verb, length,
                   offset, key.length);
  }
  if (Key(key).allows(access)) {
    return failure(Code::access_denied, "cannot {} {} bytes: {}", verb, length, revocation(link, key.region).message());
  }
  const bool lacks_writing = access != Access::read && !Key(key).allows(Access::write);
  return failure(Code::access_denied, "cannot {} {} bytes: the key does not allow {}", verb, length,
                 lacks_writing ? "writing" : "reading");
}

void Transfers::open() noexcept {
  longest_injected_ = link_.info.inline_put_limit;
  longest_whole_ = link_.info.one_sided ? link_.info.transfer_limit : 0;
  // A longer copy would hold its caller up, and is left to the polls.
  constexpr std::size_t longest_written_now = std::size_t{1} << 20;
  longest_inline_ =
      std::max(longest_injected_, link_.lane.calls().write_now ? std::min(longest_whole_, longest_written_now) : 0);
  longest_in_order_ = link_.bond ? link_.tuning.stripe_threshold - 1 : SIZE_MAX;
  if (!link_.rail().can(HEDDLE_CAP_SEND_AFTER_WRITE)) longest_in_order_ = 0;
  if (!link_.info.one_sided) longest_in_order_ = SIZE_MAX;
}

/// All of it has been posted.
inline void Transfers::note_put_posted(Request& put) noexcept {
  if (put.buffer.length <= longest_in_order_) backlog_.ordering.note_landed(put);
  backlog_.drain(put);
}

Posting Transfers::post_by_provider(Request& transfer, bool writes) noexcept {
  const std::size_t length = transfer.buffer.length;
  if (writes && length <= link_.info.inline_put_limit) return inject_put(transfer);
  const char* const verb = writes ? "put" : "get";
  const bool copies = must_copy(transfer);
  if (!(copies ? check_once(transfer, length, !writes, verb)
               : register_once(transfer, length, writes ? 0 : HEDDLE_ACCESS_LOCAL_WRITE, verb))) [[unlikely]] {
    return Posting::posted;
  }
  const Remote remote = transfer.get<Remote>();
  const Posting result = !copies && is_usable_in_place(link_, transfer)
                             ? post_in_place(link_, transfer, remote, writes)
                             : post_through_staging(link_, transfer, remote, writes);
  if (transfer.buffer.left() == 0) {
    writes ? note_put_posted(transfer) : backlog_.drain(transfer);
  } else if (result == Posting::posted) {
    backlog_.note_headway(transfer);
  }
  return result;
}

Posting Transfers::post(Request& transfer) noexcept {
  if (end_if_revoked(transfer)) return Posting::posted;
  const bool writes = transfer.step == putting;
  if (link_.info.one_sided) return post_by_provider(transfer, writes);
  return writes ? send_put(transfer) : send_get(transfer, transfer.get<Remote>());
}

void Transfers::let_go(Request& transfer, const Status& why) noexcept {
  if (transfer.is_draining) return give_up_on_copies(transfer, why);
  if (transfer.step == awaiting_data) {
    link_.has_given_up = true;
    link_.outbox.notify(wire::Kind::stop_get, transfer.id);
  }
  cut_short(transfer, why);
}

/// A transfer of one piece, in memory that is already registered, needs no queue. False if it has not been posted.
[[gnu::always_inline]] inline bool Transfers::post_whole(Link& link, Request& transfer, MutableBytes buffer,
                                                         Remote remote, bool writes) noexcept {
  if (buffer.size() > longest_whole_ || !link.outbox.is_empty(Outbox::transfers) || !link.lane.has_bulk_room() ||
      must_copy(transfer) ||
      !link.rail().memory().try_lend(buffer, writes ? 0 : HEDDLE_ACCESS_LOCAL_WRITE, transfer.buffer.lease)) {
    return false;
  }
  heddle_work work{buffer.data(), buffer.size(), transfer.buffer.lease.get(), remote.address, remote.key};
  if (!link.lane.transfer(writes, work, transfer)) [[unlikely]] {
    transfer.is_checked = true;
    return false;
  }
  transfer.started = transfer.is_draining = true;
  return true;
}

template <Transfers::Step First>
[[gnu::always_inline]] inline Ticket Transfers::start(MutableBytes buffer, const KeyFields& key, std::uint64_t offset,
                                                      std::chrono::nanoseconds timeout, bool has_own_timer) noexcept {
  constexpr bool writes = First == putting;
  constexpr Access access = writes ? Access::write : Access::read;
  Link& link = link_;
  Backlog& backlog = backlog_;
  const bool is_admitted = permits(link, key, access, offset, buffer.size()) && !buffer.empty() && backlog.has_room();
  Request* transfer = is_admitted ? backlog.begin(*this, buffer) : nullptr;
  if (!transfer) [[unlikely]]
    return start_unusual(access, buffer, key, offset, timeout, has_own_timer);
  transfer->is_transfer = true;
  transfer->region = key.region;
  const Remote remote{key.address + offset, key.secret};
  (writes ? link.meter.put : link.meter.got).note(buffer.size());
  if (timeout != no_timeout) {
    transfer->is_timed = true;
    if (has_own_timer) backlog.completions.set_timeout(*transfer, timeout);
  }
  const bool is_posted = post_whole(link, *transfer, buffer, remote, writes);
  if (!is_posted || !writes || buffer.size() > longest_in_order_) backlog.ordering.add_transfer(*transfer);
  if (!is_posted) {
    transfer->step = First;
    transfer->emplace<Remote>() = remote;
    link.outbox.submit(*transfer, Outbox::transfers);
  }
  return {transfer, backlog.completions.home()};
}

Ticket Transfers::put(Bytes data, const KeyFields& key, std::uint64_t offset, const PutOptions& options) noexcept {
  return start<putting>(writable_view(data), key, offset, options.timeout, !options.notify);
}

Ticket Transfers::get(MutableBytes buffer, const KeyFields& key, std::uint64_t offset,
                      std::chrono::nanoseconds timeout) noexcept {
  return start<getting>(buffer, key, offset, timeout, true);
}

/// An empty transfer has nothing to do, and succeeds on an open connection.
Ticket Transfers::start_unusual(Access access, MutableBytes buffer, const KeyFields& key, std::uint64_t offset,
                                std::chrono::nanoseconds timeout, bool has_own_timer) noexcept {
  if (wire::is_device_key(key)) {
    PutOptions options{.timeout = timeout};
    if (!has_own_timer) options.notify = 0;
    return batches_.lone(access, buffer, key, offset, options);
  }
  const std::size_t length = buffer.size();
  if (!permits(link_, key, access, offset, length)) {
    return backlog_.refuse_post(Fence::Kind::transfer, denial(link_, key, access, offset, length));
  }
  return length == 0 ? backlog_.ended(link_.refusal) : backlog_.refuse_unstarted(Fence::Kind::transfer);
}

Request* Transfers::begin_piece(Request& batch, const Piece& piece, bool writes) noexcept {
  Request* child = backlog_.begin_piece(batch, *this, piece);
  if (!child) return nullptr;
  child->step = writes ? putting : getting;
  child->emplace<Remote>() = {piece.address, piece.key};
  return child;
}

Posting Transfers::inject_put(Request& put) noexcept {
  const Remote remote = put.get<Remote>();
  if (!link_.lane.inject_write({put.buffer.data, put.buffer.length}, remote.address, remote.key)) return Posting::retry;
  note_put_posted(put);
  return Posting::posted;
}

Posting Transfers::send_put(Request& put) noexcept {
  Buffer& buffer = put.buffer;
  if (!check_once(put, buffer.length, false, "put")) return Posting::posted;
  const Remote remote = put.get<Remote>();
  const std::uint64_t target = remote.address + buffer.offset;
  const std::size_t size = std::min(buffer.left(), link_.max_message - wire::header_size - sizeof target);
  // Only a provider that takes tails has messages longer than a fragment.
  const bool is_copied = sizeof target + size <= link_.info.fragment_size;
  if (!is_copied && !link_.lane.has_bulk_room()) return Posting::wait;
  const Posting result = is_copied
                             ? link_.stream.send(wire::Kind::put, remote.key,
                                                 {{buffer.data + buffer.offset, size}, bytes_of(target)}, &put)
                             : link_.stream.send_with_tail(wire::Kind::put, remote.key, bytes_of(target), put, size, 0);
  if (result != Posting::posted) return result;
  backlog_.note_headway(put);
  put.started = true;
  buffer.offset += size;
  if (buffer.left() != 0) return result;
  // Otherwise the provider is still reading a tail.
  if (is_copied && (size == buffer.length || link_.max_message - wire::header_size == link_.info.fragment_size))
    buffer.data = nullptr;
  note_put_posted(put);
  return result;
}

Posting Transfers::take_over_get(Request& get, Remote remote) noexcept {
  const std::uint64_t id = get.id;
  const Posting result = send_get(get, remote);
  if (result == Posting::posted && completions().pool.find(id)) get.driver = this;
  return result;
}

Posting Transfers::send_get(Request& get, Remote remote) noexcept {
  if (!check_once(get, get.buffer.length, true, "get")) return Posting::posted;
  const wire::Get question{.request = get.id, .offset = remote.address, .length = get.buffer.length};
  const Posting result = link_.stream.ask(wire::Kind::get, remote.key, bytes_of(question));
  if (result == Posting::posted) park(get, awaiting_data);
  return result;
}

void Transfers::on_data(std::uint64_t id, Bytes data) noexcept {
  if (store_data(named(id, awaiting_data), data)) link_.reject("it did not mark the end of a get");
}

void Transfers::on_got(std::uint64_t id, Bytes data) noexcept {
  link_.stream.note_answer();
  Request* get = named(id, awaiting_data);
  if (get && data.size() < get->buffer.left()) return link_.reject("it ended a get too soon");
  if (store_data(get, data)) backlog_.finish(*get);
}

void Transfers::on_denied(std::uint64_t id) noexcept {
  link_.stream.note_answer();
  Request* get = named(id, awaiting_data);
  if (!get) return reject_unless_given_up("it denied a transfer that was not sent");
  if (!get->is_draining) cut_short(*get, revocation(link_, get->region));
}

}  // namespace heddle::detail
