#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "wire/messages.hpp"

namespace heddle::detail {

/// What one side lets the other send before credits come back.
struct Allowance {
  std::uint32_t slots;
  std::uint32_t bytes;
  std::uint32_t offers;
};

/// Flow control and numbering for one connection, in both directions.
///
/// Every message takes a receive slot, whose credit comes back whether or not it matched. Messages that the peer may
/// have to keep also spend bytes, which come back when they are taken. These credits ride in the stamp that starts
/// every message:
///
///     bits 0-5 kind | 6-15 slots returned | 16-47 bytes returned | 48-63 message number
///
/// The last slot is kept for a message that returns slots. So two sides that have both run out can always say so. The
/// last bytes are kept for active messages, so that tagged ones that nobody receives cannot hold those up.
///
/// Offers are counted apart. An offer's credit comes back with its answer.
class Credits {
 public:
  static constexpr std::uint32_t max_slots = 1023;

  Credits() noexcept = default;
  /// `largest_cost` is the most bytes that one of the peer's messages can spend, and `reserve` one of ours.
  Credits(Allowance from_peer, Allowance to_peer, std::size_t largest_cost, std::size_t reserve) noexcept
      : slots_(from_peer.slots),
        bytes_(from_peer.bytes),
        reserve_(reserve),
        slots_ever_(from_peer.slots),
        most_slots_(from_peer.slots),
        most_bytes_(from_peer.bytes),
        budget_(to_peer.bytes),
        largest_cost_(largest_cost),
        slots_mask_(bits_from(to_peer.slots / 2, max_slots) << slots_shift),
        much_mask_(slots_mask_ | bits_from(to_peer.bytes / 4, UINT32_MAX) << bytes_shift),
        all_slots_(std::uint64_t{to_peer.slots} << slots_shift),
        offers_(from_peer.offers),
        offer_places_(to_peer.offers) {}

  static wire::Kind kind_of(std::uint64_t stamp) noexcept { return static_cast<wire::Kind>(stamp & kind_mask); }
  static std::uint32_t slots_in(std::uint64_t stamp) noexcept { return (stamp >> slots_shift) & max_slots; }
  static std::uint16_t number_in(std::uint64_t stamp) noexcept {
    return static_cast<std::uint16_t>(stamp >> number_shift);
  }

  // Sending.

  [[nodiscard]] bool can_spend(std::size_t cost) const noexcept { return slots_ > 1 && bytes_ >= cost; }
  [[nodiscard]] bool has_bytes_for_tagged(std::size_t cost) const noexcept {
    if (bytes_ < cost + reserve_) return false;
    if (bytes_ < cost) __builtin_unreachable();  // which spares `can_spend` its comparison
    return true;
  }
  [[nodiscard]] bool can_return() const noexcept { return slots_ > (slots_are_due() ? 0 : 1); }
  [[nodiscard]] std::uint64_t stamp(wire::Kind kind) const noexcept {
    return stamp_ | static_cast<std::uint64_t>(kind);
  }

  /// The provider has accepted a message with the current stamp.
  void spend(std::size_t cost) noexcept {
    --slots_;
    bytes_ -= cost;
    stamp_ = (stamp_ | (one_number - 1)) + 1;  // the next number, with nothing owed
  }

  [[nodiscard]] bool can_offer() const noexcept { return offers_ != 0; }
  void spend_offer() noexcept { --offers_; }
  void note_offer_answered() noexcept { ++offers_; }

  [[nodiscard]] std::uint64_t sent() const noexcept { return slots_ever_ - slots_; }

  // Receiving.

  /// Takes the credits that a message returns. False if it is out of turn, or returns too much. The peer must have
  /// had a slot for it: see `owes_all_slots`.
  [[nodiscard]] bool accept(std::uint64_t stamp) noexcept {
    if (number_in(stamp) != static_cast<std::uint16_t>(received_)) [[unlikely]]
      return false;
    if ((stamp & credit_fields) != 0 && !take_returned(stamp)) return false;
    ++received_;
    stamp_ += std::uint64_t{1} << slots_shift;
    return true;
  }

  /// A message has matched on arrival.
  void owe(std::size_t cost) noexcept { stamp_ += std::uint64_t{cost} << bytes_shift; }

  /// A message must be kept. False if the peer had no credit for it.
  [[nodiscard]] bool keep(std::size_t cost) noexcept {
    if (kept_ + bytes_in(stamp_) + cost > budget_) return false;
    kept_ += cost;
    return true;
  }

  /// A message that was kept has matched.
  void let_go(std::size_t cost) noexcept {
    kept_ -= cost;
    owe(cost);
  }

  /// Likewise for a tagged offer.
  [[nodiscard]] bool keep_offer() noexcept { return offer_places_-- != 0; }
  void let_offer_go() noexcept { ++offer_places_; }
  [[nodiscard]] bool offers_are_full() const noexcept { return offer_places_ == 0; }

  [[nodiscard]] std::uint64_t received() const noexcept { return received_; }
  [[nodiscard]] bool owes_all_slots() const noexcept { return (stamp_ & slots_field) >= all_slots_; }
  [[nodiscard]] bool keeps_any() const noexcept { return kept_ != 0; }
  /// Whether the messages that we keep may have left the peer unable to send.
  [[nodiscard]] bool budget_is_full() const noexcept { return kept_ + largest_cost_ > budget_; }

  /// Whether so much is owed that it should not wait for a message to ride on.
  [[nodiscard]] bool much_is_owed() const noexcept { return (stamp_ & much_mask_) != 0; }
  /// Whether the peer may be stopped, or be sending offers, for want of the little that is owed.
  [[nodiscard]] bool peer_may_starve() const noexcept {
    return bytes_in(stamp_) != 0 && kept_ + bytes_in(stamp_) + 2 * largest_cost_ > budget_;
  }
  [[nodiscard]] bool is_due() const noexcept { return much_is_owed() || (keeps_any() && peer_may_starve()); }
  /// A message costs at most half of the budget, so the peer can be stopped only if some are kept.
  [[nodiscard]] bool may_be_due() const noexcept { return ((stamp_ & much_mask_) | kept_) != 0; }

 private:
  static constexpr std::uint64_t kind_mask = 0x3f;
  static constexpr int slots_shift = 6;
  static constexpr std::uint64_t slots_field = std::uint64_t{max_slots} << slots_shift;
  static constexpr int bytes_shift = 16;
  static constexpr int number_shift = 48;
  static constexpr std::uint64_t one_number = std::uint64_t{1} << number_shift;
  static constexpr std::uint64_t credit_fields = (one_number - 1) & ~kind_mask;

  static std::uint32_t bytes_in(std::uint64_t stamp) noexcept {
    return static_cast<std::uint32_t>(stamp >> bytes_shift);
  }
  /// The bits of a field that show it to have reached `threshold`, rounded down to a power of two.
  static std::uint64_t bits_from(std::uint32_t threshold, std::uint32_t field) noexcept {
    return field & ~(std::bit_floor(threshold) - 1);
  }
  // At least 2, so that returning credits does not itself call for an answer.
  [[nodiscard]] bool slots_are_due() const noexcept { return (stamp_ & slots_mask_) != 0; }

  bool take_returned(std::uint64_t stamp) noexcept {
    // After a failure the connection ends, so the counts no longer matter.
    bytes_ += bytes_in(stamp);
    if (bytes_ > most_bytes_) return false;
    slots_ever_ += slots_in(stamp);
    slots_ += slots_in(stamp);
    return slots_ <= most_slots_;
  }

  std::uint64_t stamp_ = 0;  ///< The next message's number, and all that we owe.
  std::uint64_t slots_ = 0;
  std::uint64_t bytes_ = 0;
  std::uint64_t reserve_ = 0;
  std::uint64_t slots_ever_ = 0;
  std::uint64_t received_ = 0;
  std::uint64_t kept_ = 0;
  std::uint64_t most_slots_ = 0;
  std::uint64_t most_bytes_ = 0;
  std::uint64_t budget_ = 0;  ///< The bytes that we allow the peer.
  std::size_t largest_cost_ = 0;
  std::uint64_t slots_mask_ = 0;  ///< For a stamp, like the next two.
  std::uint64_t much_mask_ = 0;
  std::uint64_t all_slots_ = 0;  ///< Those that we allow the peer.
  std::uint32_t offers_ = 0;
  std::uint32_t offer_places_ = 0;  ///< For the peer's.
};

}  // namespace heddle::detail
