/// Rules that steer frames to a `PacketQueue`. See docs/packets.md.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "heddle/export.hpp"

namespace heddle {

namespace detail {
struct Steering;
}

using MacAddress = std::array<std::uint8_t, 6>;

/// A field matches if its bits under `mask` are those of `value`. Numbers are in the host's byte order.
template <class T>
struct Masked {
  T value{};
  T mask{};

  bool operator==(const Masked&) const = default;
};

enum class RuleKind : std::uint32_t {
  normal = 0,             ///< Takes the frames that match, before the kernel sees them.
  all_default = 1,        ///< Those that neither a normal rule nor the kernel's interface takes.
  multicast_default = 2,  ///< The multicast and broadcast ones among those.
  sniffer = 3,            ///< A copy of all that the port receives or sends.
};

/// Which frames a rule selects. All after `kind` is for normal rules only.
struct HEDDLE_API RuleSpec {
  std::size_t size = sizeof(RuleSpec);  ///< Leave it: it lets later versions add fields.
  RuleKind kind = RuleKind::normal;
  std::uint16_t priority = 0;  ///< Lower wins.
  bool copy = false;           ///< The queue gets a copy, and the frame goes on to later rules and the kernel.
  bool any = false;            ///< Every frame matches. A normal rule needs either this or a mask below.
  Masked<MacAddress> ether_src;
  Masked<MacAddress> ether_dst;
  Masked<std::uint16_t> ether_type;  ///< The one after any VLAN tags.
  /// The first tag, whose low 12 bits are the id. With any mask, a frame must have one, of 802.1Q.
  Masked<std::uint16_t> vlan;
  Masked<std::uint32_t> ip_src;  ///< This and all that follow imply IPv4.
  Masked<std::uint32_t> ip_dst;
  Masked<std::uint16_t> src_port;  ///< Ports need the protocol to be TCP or UDP.
  Masked<std::uint16_t> dst_port;
  Masked<std::uint8_t> ip_protocol;

  /// Reads a text such as "udp dst 239.1.1.1:5000". Throws `Error`, which names the word at fault.
  static RuleSpec parse(std::string_view text) {
    RuleSpec spec;
    spec.read(text);
    return spec;
  }
  bool operator==(const RuleSpec&) const = default;

 private:
  void read(std::string_view text);
};

/// A rule that is in force, from `PacketQueue::steer`, until this handle or its queue is destroyed. Frames that it has
/// steered already stay in the queue. Used on its queue's thread.
class HEDDLE_API Rule {
 public:
  Rule() noexcept;
  Rule(Rule&& other) noexcept;
  Rule& operator=(Rule&& other) noexcept;
  ~Rule();

 private:
  friend class PacketQueue;
  std::unique_ptr<detail::Steering> steering_;
};

}  // namespace heddle
