#include "queue_sizes.hpp"

#include <algorithm>
#include <bit>

namespace heddle::verbs {
namespace {

// The parts of what is left of the locked-memory limit that one worker takes. The rest is for its connections, the
// program's buffers and other workers.
constexpr std::uint64_t room_divisor_for_slots = 8;
constexpr std::uint64_t room_divisor_for_completions = 32;

constexpr std::uint64_t fewest_slots = 32;
constexpr std::uint64_t usual_slots = 256;
constexpr std::uint64_t most_slots = 4096;
constexpr std::uint64_t most_slot_bytes = 64 << 20;
constexpr std::uint64_t slots_a_registration = 128;
/// The credits of one poll's messages go back before their slots do.
constexpr std::uint64_t slots_a_poll = 64;

constexpr std::uint32_t fewest_credits = 32;
/// A mebibyte of the default messages, which fills 400 Gbit/s over a round trip of 20 us.
constexpr std::uint32_t most_credits = 128;
constexpr std::uint32_t credits_divisor = 8;

constexpr std::uint64_t fewest_completions = 4096;
constexpr std::uint64_t most_completions = 32768;

std::uint64_t affordable_slots(std::uint64_t room, std::size_t slot_bytes) noexcept {
  return std::max(room / room_divisor_for_slots / slot_bytes, fewest_slots);
}

std::uint32_t choose_shared_slots(const ibv_device_attr& limits, std::uint64_t room, std::size_t slot_bytes) noexcept {
  const std::uint64_t wanted = std::clamp<std::uint64_t>(most_slot_bytes / slot_bytes, usual_slots, most_slots);
  const std::uint64_t allowed = std::min(limits.max_srq_wr, limits.max_cqe) / 2;
  return std::min({wanted, allowed, affordable_slots(room, slot_bytes)});
}

std::uint32_t choose_completions(const ibv_device_attr& limits, std::uint64_t room, std::uint64_t slots) noexcept {
  const std::uint64_t affordable = std::bit_floor(room / room_divisor_for_completions / completion_bytes);
  const std::uint64_t wanted = std::max(std::clamp(affordable, fewest_completions, most_completions), 4 * slots);
  return std::min(wanted, static_cast<std::uint64_t>(limits.max_cqe) + 1);
}

}  // namespace

QueueSizes::QueueSizes(const Options& options, const ibv_device_attr& limits, std::uint64_t room) noexcept
    : slot_bytes(slot_stride(options.message_size)), is_fixed(options.receive_queue.has_value()) {
  // Credits go back while a batch of slots is still out, so one peer is never promised more than half.
  if (limits.max_srq > 0) {
    shared_slots = options.receive_queue.value_or(choose_shared_slots(limits, room, slot_bytes));
    const std::uint32_t usual = std::clamp(shared_slots / credits_divisor, fewest_credits, most_credits);
    credits = std::min(options.receive_slots.value_or(usual), shared_slots / 2);
  } else {
    const std::uint32_t usual = options.receive_queue.value_or(usual_slots) / own_slots_divisor;
    own_slots = options.receive_slots ? 2 * *options.receive_slots : std::max(usual, 2U * HEDDLE_MIN_SLOTS);
    credits = own_slots / 2;
  }
  // Receives may take half at most.
  completions = std::max(options.completion_queue.value_or(choose_completions(limits, room, shared_slots)),
                         2 * std::max(options.receive_queue.value_or(shared_slots), own_slots));
}

std::uint32_t QueueSizes::slots_for(std::size_t peers, std::uint64_t room) const noexcept {
  if (is_fixed) return shared_slots;
  const std::uint64_t needed = peers * credits + slots_a_poll;
  const std::uint64_t rounded = (needed + slots_a_registration - 1) / slots_a_registration * slots_a_registration;
  return std::min({rounded, std::uint64_t{shared_slots}, affordable_slots(room, slot_bytes)});
}

}  // namespace heddle::verbs
