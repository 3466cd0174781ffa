/// Raw Ethernet frames, straight from and to a card. This has nothing to do with workers. See docs/packets.md.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "heddle/c/packet_types.h"
#include "heddle/context.hpp"
#include "heddle/export.hpp"
#include "heddle/options.hpp"
#include "heddle/rule.hpp"
#include "heddle/status.hpp"

namespace heddle {

namespace detail {
class PacketEngine;
HEDDLE_API void release_packet(heddle_packet& packet) noexcept;
}  // namespace detail

/// Owns one buffer of a queue's pool, which holds a frame from its destination address on, without the check sequence.
/// Any thread may use the bytes, but only the queue's may destroy, reset or overwrite the handle. It may outlive the
/// queue.
class HEDDLE_API Packet {
 public:
  Packet() noexcept = default;
  Packet(Packet&& other) noexcept : raw_(std::exchange(other.raw_, {})) {}
  Packet& operator=(Packet other) noexcept {
    std::swap(raw_, other.raw_);
    return *this;
  }
  ~Packet() { reset(); }

  explicit operator bool() const noexcept { return raw_.pool != nullptr; }
  /// Aligned to 64 bytes.
  [[nodiscard]] MutableBytes bytes() const noexcept { return {static_cast<std::byte*>(raw_.data), raw_.length}; }
  /// Keeps the contents, and zeros follow a received frame. Throws `Error` if the handle is empty, or unless `length`
  /// is from 14 to the queue's `max_frame`.
  void resize(std::size_t length);
  /// Gives the buffer back.
  void reset() noexcept {
    if (raw_.pool) detail::release_packet(raw_);
  }

 private:
  heddle_packet raw_{};
};

struct PacketOptions {
  std::size_t size = sizeof(PacketOptions);  ///< Leave it: it lets later versions add fields.
  /// A device, such as "mlx5_0", or its network interface. By default the provider's `device` setting, or else the
  /// first port that will do.
  std::string device;
  std::size_t receive_slots = 1024;  ///< Frames that may wait to be received: 0 to 32,768.
  std::size_t send_slots = 256;      ///< Frames that may wait to leave: 1 to 32,768.
  /// Further buffers, for the packets that you hold: up to 2^20. If you hold more, fewer frames can wait.
  std::size_t spare_buffers = 768;
  /// The length of each buffer: 60 to 65,535. With 0, the interface's MTU and 18 bytes for a header and a VLAN tag.
  std::size_t max_frame = 0;
};

/// Belongs to the library, which may add fields at the end.
struct PacketInfo {
  std::string provider;
  std::string device;
  std::string interface;  ///< The kernel's name for the port. Empty if this network namespace lacks it.
  std::uint16_t port = 0;
  MacAddress address{};  ///< That interface's.
  std::size_t max_frame = 0;
  bool emulated = false;       ///< Software stands in for a card, so timings mean nothing.
  bool counts_missed = false;  ///< Otherwise `PacketCounters::missed` stays 0.
};

struct PacketCounters {
  std::size_t size = sizeof(PacketCounters);  ///< Leave it: it lets later versions add fields.
  std::uint64_t received = 0;                 ///< Frames that `receive` has given.
  std::uint64_t bytes_received = 0;
  std::uint64_t sent = 0;  ///< Frames that the card is done with.
  std::uint64_t bytes_sent = 0;
  /// Frames that found no buffer. A card counts them for all the verbs queues of a port together, so this is exact only
  /// while no other has any.
  std::uint64_t missed = 0;
  std::uint64_t oversized = 0;  ///< Frames that were dropped on arrival, for being longer than `max_frame`.
  std::uint64_t unsent = 0;     ///< Frames that were still waiting to leave when the queue broke.
  std::uint64_t outages = 0;    ///< Times that the link went down. What is sent meanwhile is lost.
};

/// What `PacketQueue::send` did.
struct Sent {
  std::size_t count = 0;  ///< How many it took, from the front.
  Status status;          ///< Why it did not take the next. `Code::full` means that `wait` will find room.
};

/// Sends and receives frames on one Ethernet port, in place, in a pool of registered buffers. It receives nothing until
/// it has a rule. It takes no locks: it is used by one thread at a time.
///
/// Destroying it removes its rules, and drops the frames that wait. `flush` first to be sure that they have left.
class HEDDLE_API PacketQueue {
 public:
  /// Uses the first provider in the `provider` setting that has packet queues. Throws `Error`.
  explicit PacketQueue(const Context& context, const PacketOptions& options = {});
  PacketQueue(const PacketQueue&) = delete;
  PacketQueue& operator=(const PacketQueue&) = delete;
  ~PacketQueue();

  [[nodiscard]] const PacketInfo& info() const noexcept;

  /// Steers frames to this queue. Throws `Error` if the rule is malformed, or the device refuses it.
  [[nodiscard]] Rule steer(const RuleSpec& spec);
  [[nodiscard]] Rule steer(std::string_view text) { return steer(RuleSpec::parse(text)); }

  /// Resets all of `packets`, puts the frames that have arrived at its front, oldest first, and returns that part.
  /// Never blocks.
  std::span<Packet> receive(std::span<Packet> packets) noexcept;
  /// Likewise, with as many free buffers as there are. They are `max_frame` long, and all zeros.
  std::span<Packet> allocate(std::span<Packet> packets) noexcept;
  /// Takes packets that came from either call on this queue, and leaves their handles empty. It pads a frame to 60
  /// bytes. Never blocks.
  [[nodiscard]] Sent send(std::span<Packet> packets) noexcept;

  /// Spins briefly and then sleeps, until there is a frame to receive, or room after a `send` or `allocate` that fell
  /// short. Fails if there is no frame and the queue is broken.
  Status wait() noexcept { return wait_for(no_timeout); }
  /// Like `wait`, but gives `Code::pending` after `limit`.
  Status wait_for(std::chrono::nanoseconds limit) noexcept;
  /// Waits until all that was sent has left. Gives `Code::pending` after `limit`.
  Status flush(std::chrono::nanoseconds limit = no_timeout) noexcept;

  /// For the host's event loop, which must only wait for it to be readable. The queue owns it.
  [[nodiscard]] int descriptor() const noexcept;
  /// Whether it is safe to sleep on `descriptor()`, which then turns readable when `wait` would return, or sooner.
  /// Call it last, after sending and giving packets back. It is false while a frame waits or the queue is broken, and
  /// once for room.
  [[nodiscard]] bool arm() noexcept;

  /// Why the queue is broken for good, as when its device has failed, or success.
  [[nodiscard]] Status status() noexcept;
  /// This reads a file of the kernel's, so keep it off the hot path.
  [[nodiscard]] PacketCounters counters() noexcept {
    PacketCounters result;
    read_counters(result);
    return result;
  }

 protected:
  [[nodiscard]] detail::PacketEngine& engine() const noexcept { return *engine_; }

 private:
  void read_counters(PacketCounters& counters) noexcept;

  std::shared_ptr<detail::PacketEngine> engine_;
};

}  // namespace heddle
