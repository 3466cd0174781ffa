#pragma once

#include <optional>
#include <span>

#include "system.hpp"

namespace heddle::shm {

/// A connection's Unix socket. It carries descriptors, so that shared memory needs no name, and it wakes sleepers.
/// Its own name is abstract, and lasts only until the listener has connected. No call blocks.
class PeerSocket {
 public:
  /// What came: a grant if it has a file, and otherwise only a wake-up.
  struct Packet {
    std::array<std::byte, sizeof(Grant)> bytes{};
    std::size_t length = 0;
    Descriptor file;
    bool lost_file = false;  ///< For want of a free descriptor.
  };

  // These three throw `Failure`.

  /// On the dialler.
  void listen(const Token& name);
  /// On the listener: connects to the dialler, and leaves it the connection's memory.
  void connect(const Address& dialler, const Descriptor& memory);
  /// On the dialler, once the listener has connected. Returns that memory.
  Descriptor accept(const Token& secret);

  /// False if the peer has gone, or leaves its packets unread.
  bool send(std::span<const std::byte> bytes, int file) const noexcept;
  void wake_peer() const noexcept;
  /// Nothing if none waits.
  std::optional<Packet> receive() noexcept;
  /// Whether `receive` has met the end.
  [[nodiscard]] bool has_ended() const noexcept { return has_ended_; }
  /// Whether the peer has read all that we sent.
  [[nodiscard]] bool is_drained() const noexcept;
  /// 0 if it is outside our PID namespace.
  [[nodiscard]] pid_t peer_process() const noexcept;
  /// Whether it is our own user's, within our PID namespace.
  [[nodiscard]] bool peer_is_same_user() const noexcept;

  [[nodiscard]] int descriptor() const noexcept { return socket_.get(); }

 private:
  Descriptor socket_;
  bool has_ended_ = false;
};

}  // namespace heddle::shm
