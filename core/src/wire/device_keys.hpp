// How the key of a region in device memory differs from others.
#pragma once

#include "heddle/key.hpp"

namespace heddle::detail::wire {

inline constexpr unsigned device_rights_shift = 2;
/// A further bit of `KeyFields::access`: no card reaches the region, so puts and gets must come as messages.
inline constexpr std::uint8_t served_by_messages = 1 << 6;

constexpr std::uint8_t device_access(std::uint32_t rights, bool is_served_by_messages) noexcept {
  return static_cast<std::uint8_t>(rights << device_rights_shift | (is_served_by_messages ? served_by_messages : 0));
}

constexpr bool is_device_key(const KeyFields& key) noexcept { return key.access >> device_rights_shift != 0; }
constexpr bool is_served_by_messages(const KeyFields& key) noexcept { return (key.access & served_by_messages) != 0; }

/// The key with its rights in their usual place.
constexpr KeyFields with_plain_rights(KeyFields key) noexcept {
  if (is_device_key(key)) key.access = key.access >> device_rights_shift & static_cast<unsigned>(Access::read_write);
  return key;
}

}  // namespace heddle::detail::wire
