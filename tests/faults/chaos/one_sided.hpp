#pragma once

#include <optional>

#include "faults/chaos/side.hpp"

namespace heddle::test::chaos {

/// Exchanges of puts, gets and atomics. Each lane has a slot and a word at the peer to itself, so it knows their state.
class OneSided {
 public:
  explicit OneSided(Side& side);

  Errand trade_keys();
  [[nodiscard]] bool has_keys() const { return keys_.has_value(); }
  Errand revoke_regions();

  Errand put_and_get(unsigned lane);
  Errand check_landings();
  Errand change_word(unsigned lane);
  Errand add_at_once(unsigned lane);

 private:
  static constexpr std::size_t slot_size = 300'000;

  /// What the peer may reach: a word and a slot for each of its lanes.
  struct Exposed {
    std::array<std::uint64_t, lane_count> words;
    std::array<std::array<std::byte, slot_size>, lane_count> slots;
  };
  /// The slots are exposed twice, so that a batch can span regions.
  enum RegionName { words, slots, slots_again, region_count };

  Tracked start_put(MutableBytes data, std::uint64_t offset, std::optional<Tag> notify, const Hazard& hazard);
  Tracked start_get(MutableBytes data, std::uint64_t offset, const Hazard& hazard);

  Side& side_;
  Pages pages_{sizeof(Exposed)};
  Exposed& exposed_ = *reinterpret_cast<Exposed*>(pages_.bytes().data());
  /// What the slots should hold.
  Pages shadow_{sizeof exposed_.slots};
  std::array<Region, region_count> regions_;
  std::optional<std::array<Key, region_count>> keys_;
};

}  // namespace heddle::test::chaos
