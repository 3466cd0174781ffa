// When a memory window opens and closes.
#include <fmt/core.h>

#include "assumptions/checks.hpp"
#include "assumptions/rig.hpp"
#include "queue_pair.hpp"

namespace heddle::verbs::assumptions {
namespace {

/// Opens all of `buffer` to the peer of `pair`, under `key`.
Rig::Ticket post_bind(Rig& rig, ibv_qp& pair, ibv_mw& window, std::uint32_t key, const Buffer& buffer) {
  ibv_send_wr request{.opcode = IBV_WR_BIND_MW};
  request.bind_mw = {&window, key, {buffer.region, buffer.address, buffer.bytes.size(), IBV_ACCESS_REMOTE_WRITE}};
  return rig.post(pair, request);
}

Rig::Ticket post_invalidate(Rig& rig, ibv_qp& pair, std::uint32_t key) {
  ibv_send_wr request{.opcode = IBV_WR_LOCAL_INV};
  request.invalidate_rkey = key;
  return rig.post(pair, request);
}

enum class Race { lost_nothing, late_write, undecided };

/// Invalidates a window while a stream of writes goes through it.
Race invalidate_under_load(Rig& rig, const Buffer& source, const Buffer& target) {
  constexpr std::size_t depth = 8;
  const auto [writer, owner] = rig.connect();
  ibv_mw& window = rig.make_window();
  const Target through(target.address, ibv_inc_rkey(window.rkey));
  rig.complete(post_bind(rig, owner, window, through.key, target), "a bind");
  std::deque<Rig::Ticket> writes;
  while (writes.size() < depth) writes.push_back(rig.post(writer, IBV_WR_RDMA_WRITE, source, through));
  bool is_refused = false;
  const auto take_write = [&](Clock::duration limit) {
    const std::optional<ibv_wc> ended = rig.look_for(writes.front(), limit);
    if (!ended) return false;
    writes.pop_front();
    is_refused |= ended->status != IBV_WC_SUCCESS;
    return true;
  };
  rig.complete(writes.front(), "a write through a window");
  writes.pop_front();

  const Rig::Ticket invalidate = post_invalidate(rig, owner, through.key);
  const Clock::time_point deadline = Clock::now() + patience;
  std::optional<ibv_wc> closed;
  while (!(closed = rig.look_for(invalidate, {})) && Clock::now() < deadline) {
    if (!is_refused && writes.size() < depth) writes.push_back(rig.post(writer, IBV_WR_RDMA_WRITE, source, through));
    if (!writes.empty()) take_write(std::chrono::microseconds(1));
  }
  if (!closed) closed = rig.await(invalidate);
  target.fill(0);
  // One more, which can only be refused.
  writes.push_back(rig.post(writer, IBV_WR_RDMA_WRITE, source, through));
  while (!writes.empty() && take_write(patience)) continue;
  // A refused write breaks the owner's queue pair, which may flush the invalidate.
  if (closed->status != IBV_WC_SUCCESS) return Race::undecided;
  return is_refused && target.is_all(0) ? Race::lost_nothing : Race::late_write;
}

}  // namespace

Outcome check_rebind_key(const Subject& subject) {
  Rig rig(subject.setup);
  const auto [writer, owner] = rig.connect();
  const Buffer buffer = rig.make_buffer(8, IBV_ACCESS_MW_BIND);
  ibv_mw& window = rig.make_window();
  const std::uint32_t first = ibv_inc_rkey(window.rkey);
  const std::uint32_t second = ibv_inc_rkey(first);
  rig.complete(post_bind(rig, owner, window, first, buffer), "a bind");
  rig.complete(post_invalidate(rig, owner, first), "an invalidate");
  // libmlx5 names the window by this field. The byte is one that the window has never had.
  window.rkey = ibv_inc_rkey(second);
  if ((window.rkey & 0xff) == 0) ++window.rkey;
  rig.complete(post_bind(rig, owner, window, second, buffer), "a bind that names another low byte");
  rig.complete(rig.post(writer, IBV_WR_RDMA_WRITE, buffer, {buffer.address, second}), "a write with the new key");
  return {Outcome::holds, "a bind that named the window by another low byte succeeded, and its key worked"};
}

Outcome check_flushed_bind(const Subject& subject) {
  Rig rig(subject.setup);
  const Buffer buffer = rig.make_buffer(8, IBV_ACCESS_MW_BIND);
  ibv_mw& window = rig.make_window();
  const std::uint32_t key = ibv_inc_rkey(window.rkey);
  ibv_qp& halted = rig.connect().responder;
  halt(halted);
  const ibv_wc flushed = rig.await(post_bind(rig, halted, window, key, buffer));
  if (flushed.status != IBV_WC_WR_FLUSH_ERR)
    return {Outcome::broken, "a bind on a queue pair in the error state ended with: " + status_text(flushed)};
  // Only a window that is free can be bound.
  rig.complete(post_bind(rig, rig.connect().responder, window, key, buffer), "the next bind of that window");
  return {Outcome::holds, "a bind on a queue pair in the error state was flushed, and left the window free"};
}

Outcome check_invalidate_waits(const Subject& subject) {
  // Each round costs a refused access, which a card counts.
  const unsigned rounds = subject.setup.device->is_emulated() ? 3 : 32;
  constexpr std::size_t length = 16384;
  unsigned decided = 0;
  for (unsigned round = 0; round < rounds; ++round) {
    Rig rig(subject.setup);
    const Buffer source = rig.make_buffer(length);
    source.fill(0xff);
    const Race race = invalidate_under_load(rig, source, rig.make_buffer(length, IBV_ACCESS_MW_BIND));
    if (race == Race::late_write)
      return {Outcome::broken, "a write landed after its window's invalidate had completed"};
    if (race == Race::lost_nothing) ++decided;
  }
  if (decided == 0) return {Outcome::not_checked, "each invalidate was flushed, since a refused write came first"};
  return {Outcome::holds, fmt::format("no write landed after any of {} invalidates amid a stream of them", decided)};
}

}  // namespace heddle::verbs::assumptions
