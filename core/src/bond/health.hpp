// Finds the lanes of a bond that have gone silent, long before their provider would give up.
//
// A lane that has posted something, and then is quiet for one look, is probed: with a flush where the peer's card
// answers that, and otherwise with a ping. After three looks it is suspect, and the other lanes are pinged, or one is
// opened. After five it is dropped, but only if the peer has answered twice on another lane meanwhile. So a peer that
// is merely busy loses nothing.
#pragma once

#include "bond/lane_set.hpp"

namespace heddle::detail::health {

inline constexpr unsigned looks_to_drop = 5;

/// Returns whether there is reason to look again.
/// `keeps_messages` calls for a ping too, whose answer confirms them.
bool look(LaneSet& lanes, bool keeps_messages) noexcept;
void on_pong(LaneSet& lanes, BondedLane& lane) noexcept;
/// A lane that should be dropped now, or null.
BondedLane* find_dead(LaneSet& lanes) noexcept;

}  // namespace heddle::detail::health
