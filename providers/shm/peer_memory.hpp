// Reading a peer's private memory by cross-memory attach, and deciding when to.
#pragma once

#include <chrono>
#include <span>

#include "registry.hpp"
#include "rivals.hpp"

namespace heddle::shm {

/// It never writes, since a process that is stopped could do so long after its permit has gone.
class PeerMemory {
 public:
  PeerMemory() noexcept = default;
  PeerMemory(pid_t process, std::uint64_t registry, const Board& board) noexcept
      : process_(process), registry_(registry), board_(&board) {}

  [[nodiscard]] bool is_readable() const noexcept { return process_ != 0; }
  /// True if the key was still good afterwards. Otherwise none of the peer's bytes are left in `to`.
  bool read(std::span<std::byte> to, std::uint64_t address, std::uint64_t key) noexcept;

 private:
  bool read_with_permit(std::span<std::byte> to, std::uint64_t address, std::uint64_t key, std::size_t length) noexcept;

  pid_t process_ = 0;
  std::uint64_t registry_ = 0;
  const Board* board_ = nullptr;
};

/// Picks the way that has lately been quicker for reads of about that size. The ring is slow while the peer seldom
/// makes progress.
class Pacer {
 public:
  enum Way : std::uint8_t { through_ring, across };
  /// Below this, the system call alone takes longer than the ring.
  static constexpr std::size_t least_across = std::size_t{16} << 10;

  Way choose(std::size_t length) noexcept;
  void note(Way way, std::size_t length, std::chrono::nanoseconds time) noexcept;

 private:
  Rivals& rivals_for(std::size_t length) noexcept;

  std::array<Rivals, 5> by_size_;
};

}  // namespace heddle::shm
