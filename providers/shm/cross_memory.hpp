// Reading a peer's private memory by cross-memory attach, and deciding when to.
#pragma once

#include <chrono>
#include <span>

#include "copy_tuner.hpp"
#include "registry.hpp"

namespace heddle::shm {

/// It never writes, since a process that is stopped could do so long after its permit has gone.
class CrossMemoryReader {
 public:
  CrossMemoryReader() noexcept = default;
  CrossMemoryReader(pid_t process, std::uint64_t registry, const ControlBlock& control) noexcept
      : process_(process), registry_(registry), control_(&control) {}

  [[nodiscard]] bool is_readable() const noexcept { return process_ != 0; }
  /// True if the key was still valid afterwards. Otherwise none of the peer's bytes are left in `to`.
  bool read(std::span<std::byte> to, std::uint64_t address, std::uint64_t key) noexcept;

 private:
  bool read_with_permit(std::span<std::byte> to, std::uint64_t address, std::uint64_t key, std::size_t length) noexcept;

  pid_t process_ = 0;
  std::uint64_t registry_ = 0;
  const ControlBlock* control_ = nullptr;
};

/// Picks the method that has lately been quicker for reads of about that size. The ring is slow while the peer seldom
/// makes progress.
class ReadTuner {
 public:
  enum Method : std::uint8_t { by_ring, by_attach };
  /// Below this, the system call alone takes longer than the ring.
  static constexpr std::size_t least_by_attach = std::size_t{16} << 10;

  Method choose(std::size_t length) noexcept;
  void note(Method method, std::size_t length, std::chrono::nanoseconds time) noexcept;

 private:
  CopyTuner& tuner_for(std::size_t length) noexcept;

  std::array<CopyTuner, 5> by_size_;
};

}  // namespace heddle::shm
