// What a ConnectX puts in its CQEs, and when it announces them.
#include <fmt/core.h>

#include <cstdlib>
#include <string_view>
#include <thread>

#include "assumptions/checks.hpp"
#include "assumptions/rig.hpp"
#include "failure.hpp"

namespace heddle::verbs::assumptions {
namespace {

/// An event that has not come by then is taken not to come.
constexpr std::chrono::milliseconds event_delay{50};

bool scattering_is_off() {
  const char* value = std::getenv("MLX5_SCATTER_TO_CQE");
  return value && std::string_view(value) == "0";
}

/// The longest message that arrives in a CQE of that size.
std::uint32_t longest_scattered(const Setup& setup, std::uint32_t entry_size) {
  Rig rig(setup, entry_size);
  const auto [sender, receiver] = rig.connect();
  const Buffer source = rig.make_buffer(entry_size);
  const Buffer slot = rig.make_buffer(entry_size);
  std::uint32_t longest = 0;
  for (const std::uint32_t length : {1U, 16U, 32U, 33U, entry_size / 2, entry_size / 2 + 1}) {
    source.fill(static_cast<std::uint8_t>(length));
    const Rig::Ticket received = rig.post_receive(receiver, slot);
    const Rig::Ticket sent = rig.post(sender, IBV_WR_SEND, source.part(0, length));
    rig.complete(received, "a receive");
    if (rig.last_entry().has_data) longest = std::max(longest, length);
    rig.complete(sent, "a send");
    if (!slot.part(0, length).is_all(static_cast<std::uint8_t>(length)))
      throw Failure(HEDDLE_CAUSE_OTHER, fmt::format("a message of {} bytes arrived wrong", length));
  }
  return longest;
}

/// Arms the queue, and waits for the event of a new CQE. Neither is read.
Rig::Ticket raise_event(Rig& rig, ibv_qp& pair, const Buffer& buffer) {
  rig.arm();
  const Rig::Ticket ticket = rig.post(pair, IBV_WR_RDMA_WRITE, buffer, buffer);
  if (!rig.has_event(patience)) throw Failure(HEDDLE_CAUSE_OTHER, "an armed completion queue raised no event");
  return ticket;
}

unsigned count_late_events(Rig& rig) {
  std::this_thread::sleep_for(event_delay);
  return rig.take_events();
}

}  // namespace

Outcome check_scatter_to_cqe(const Subject& subject) {
  if (scattering_is_off()) return {Outcome::not_checked, "MLX5_SCATTER_TO_CQE is 0"};
  const std::uint32_t in_short = longest_scattered(subject.setup, 64);
  const std::uint32_t in_long = longest_scattered(subject.setup, 128);
  return {in_short == 32 && in_long == 64 ? Outcome::holds : Outcome::differs,
          fmt::format("messages of up to {} bytes arrived in a 64-byte CQE, and of up to {} in a 128-byte one",
                      in_short, in_long)};
}

Outcome check_results_in_place(const Subject& subject) {
  Rig rig(subject.setup);
  ibv_qp& pair = rig.connect().requester;
  const bool has_atomics = rig.device().has_atomics();
  const Buffer word = rig.make_buffer(8, has_atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);
  const Buffer result = rig.make_buffer(8);
  rig.complete(rig.post(pair, IBV_WR_RDMA_READ, result, word), "a read");
  if (rig.last_entry().has_data) return {Outcome::broken, "the result of an 8-byte read came in its CQE"};
  if (!has_atomics) return {Outcome::holds, "the result of an 8-byte read went to its buffer"};
  rig.complete(rig.post_atomic(pair, IBV_WR_ATOMIC_FETCH_AND_ADD, result, word, 1), "an atomic");
  if (rig.last_entry().has_data) return {Outcome::broken, "the result of an atomic came in its CQE"};
  return {Outcome::holds, "the results of an 8-byte read and of an atomic went to their buffers"};
}

// libmlx5 counts an event when it is read, so until then it arms with the old sequence number.
Outcome check_stale_arm(const Subject& subject) {
  Rig rig(subject.setup);
  ibv_qp& pair = rig.connect().requester;
  const Buffer buffer = rig.make_buffer(8);
  rig.complete(raise_event(rig, pair, buffer), "a write");
  rig.arm();
  rig.complete(rig.post(pair, IBV_WR_RDMA_WRITE, buffer, buffer), "a write");
  if (count_late_events(rig) != 1) return {Outcome::differs, "an arm with an old sequence number raised an event"};
  raise_event(rig, pair, buffer);
  return {Outcome::holds, "an arm with an old sequence number raised no event, and the next one did"};
}

Outcome check_single_event(const Subject& subject) {
  Rig rig(subject.setup);
  raise_event(rig, rig.connect().requester, rig.make_buffer(8));
  rig.take_events();
  rig.arm();
  if (count_late_events(rig) != 0) return {Outcome::differs, "an unread CQE was announced again at the next arm"};
  return {Outcome::holds, "an unread CQE was not announced again at the next arm"};
}

}  // namespace heddle::verbs::assumptions
