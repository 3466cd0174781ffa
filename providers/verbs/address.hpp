// What two queue pairs must know of each other.
#pragma once

#include <cstdint>
#include <string>

#include "gid.hpp"
#include "heddle/provider.h"
#include "partition.hpp"

namespace heddle::verbs {

/// Queue pair numbers and packet sequence numbers have 24 bits.
inline constexpr std::uint32_t number_mask = 0xffffff;

inline constexpr std::uint32_t flush_length = 8;

struct Route;

/// Enhanced connection establishment: a vendor's options for a queue pair, such as selective repeat.
struct Ece {
  std::uint32_t vendor = 0;
  std::uint32_t options = 0;  ///< 0 if it offers none.

  bool operator==(const Ece&) const = default;
};

struct Address {
  Fabric fabric = Fabric::infiniband;
  bool global = false;          ///< Packets must carry GIDs.
  std::uint8_t read_depth = 0;  ///< Reads that it can serve at once.
  std::uint16_t lid = 0;
  std::uint16_t mtu = 0;
  std::uint32_t queue_pair = 0;
  std::uint32_t first_packet = 0;
  Gid gid;
  std::uint16_t pkey = default_pkey;
  std::uint64_t flush_address = 0;  ///< Of `flush_length` bytes that the peer may read.
  std::uint32_t flush_key = 0;
  Ece ece;

  /// The fields that belong to a port, and to no queue pair.
  static Address of(const Route& route) noexcept;

  [[nodiscard]] heddle_address encode() const noexcept;
  /// Throws `Failure` unless the bytes are a sound address.
  static Address decode(const heddle_address& bytes);

  [[nodiscard]] std::string text() const;

  bool operator==(const Address&) const = default;
};

/// The options that both sides use. Only firmware knows what two different offers have in common, so those get none.
inline std::uint32_t agreed_ece(const Address& local, const Address& peer) noexcept {
  return local.ece == peer.ece ? local.ece.options : 0;
}

/// Throws `Failure` if packets cannot pass between the two.
void check_reachable(const Address& local, const Address& peer);

}  // namespace heddle::verbs
