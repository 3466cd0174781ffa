// Partition keys (P_Keys): fifteen bits that name a partition, under one that marks a full member.
#pragma once

#include <cstdint>

namespace heddle::verbs {

inline constexpr std::uint16_t default_pkey = 0xffff;

/// Zero in an empty slot of a port's table.
constexpr std::uint32_t partition_of(std::uint32_t pkey) noexcept { return pkey & 0x7fff; }
/// A limited member can talk to full members only.
constexpr bool is_full_member(std::uint32_t pkey) noexcept { return (pkey & 0x8000) != 0; }

}  // namespace heddle::verbs
