#pragma once

#include <memory>

#include "context/environment.hpp"
#include "heddle/packet.hpp"
#include "heddle/provider_packets.h"
#include "packet/pool.hpp"

namespace heddle::detail {

inline constexpr std::size_t shortest_frame = 60;

/// A provider's Ethernet port, open and with its pool registered.
struct PacketPort {
  /// Throws `Error`.
  PacketPort(std::shared_ptr<Environment> context, const PacketOptions& options);

  std::shared_ptr<Environment> environment;
  heddle_packets calls{};
  PacketInfo info;
  PacketPool::Owner pool;
  std::unique_ptr<heddle_port, void (*)(heddle_port*)> handle{nullptr, nullptr};  ///< Closed before the pool goes.
};

}  // namespace heddle::detail
