// What the tests of packet queues share. They run on the devices of host.toml.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "heddle/packet.hpp"
#include "support/checks.hpp"

namespace heddle::test {

using namespace std::chrono_literals;
using Octets = std::vector<std::uint8_t>;

/// Only a broken library makes a test wait this long.
inline constexpr std::chrono::seconds patience(30);

/// With the provider setting as given, and warnings kept in `log`, if there is one.
Context context_for(const std::string& provider = "verbs", std::string* log = nullptr);

struct Queue : PacketQueue {
  explicit Queue(const char* device, PacketOptions options = {}, const Context& context = context_for());
};

/// Of the type 0x88b5, from and to a unicast address. All of it depends on `serial`.
Octets plain_frame(std::uint32_t serial, std::size_t length = 100);
std::vector<Octets> plain_frames(std::uint32_t first, std::size_t count);
Octets octets_of(const Packet& packet);

/// Returns once all have left.
void send_all(PacketQueue& queue, const std::vector<Octets>& frames);
std::vector<Octets> receive_exactly(PacketQueue& queue, std::size_t count);

}  // namespace heddle::test
