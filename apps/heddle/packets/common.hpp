/// What `capture` and `replay` share.
#pragma once

#include <chrono>
#include <vector>

#include "cli/settings_options.hpp"
#include "heddle/packet.hpp"

namespace heddle::app::packets {

using Clock = std::chrono::steady_clock;

inline constexpr std::size_t burst_size = 64;

struct PortOptions {
  SettingsOptions settings;
  PacketOptions queue;
  bool json = false;

  /// They write to this object.
  std::vector<Option> describe();
};

/// Such as "mlx5_0 port 1 (eth2)".
std::string place_of(const PacketInfo& info);

/// Until the descriptor is readable, the deadline passes, or the command is interrupted. The descriptor may be -1.
void sleep_on(int descriptor, Clock::time_point deadline);

Clock::duration in_seconds(double seconds);

/// Prints what a queue has done: on standard error and, with `json`, on standard output.
void report_capture(PacketQueue& queue, bool json);
void report_replay(PacketQueue& queue, bool json);

}  // namespace heddle::app::packets
