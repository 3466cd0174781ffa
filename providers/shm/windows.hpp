// Segments that one peer maps from the other, so that put and get are plain copies.
//
// A read counts only if its grant and its segment were still good afterwards, and a write if the segment was. Otherwise
// it is done again through the ring. A writer shows which grant it is using. If it does not let go of one that is
// withdrawn, it may be stopped and wake at any time, so the owner moves to private pages.
#pragma once

#include <span>
#include <vector>

#include "line.hpp"
#include "registry.hpp"

namespace heddle::shm {

/// The peer's segments, as we have mapped them.
class Windows {
 public:
  Windows() noexcept = default;
  Windows(Board& own, const Board& peer) noexcept : own_(&own), peer_(&peer) {}

  /// One that makes no sense, or cannot be mapped, is left to the ring.
  void open(const Grant& grant, const Descriptor& file) noexcept;
  /// Unmaps those that are no good any more.
  void prune() noexcept;

  [[nodiscard]] bool has(std::uint64_t key) const noexcept { return find(key) != nullptr; }
  /// False unless the copy counts. A read then leaves none of the peer's bytes in `to`.
  bool write(std::span<const std::byte> from, std::uint64_t address, std::uint64_t key) noexcept;
  bool read(std::span<std::byte> to, std::uint64_t address, std::uint64_t key) noexcept;

 private:
  struct Window {
    Permit permit;
    std::uint64_t index;
    Mapping pages;
    const std::atomic<std::uint64_t>* is_private;

    [[nodiscard]] std::byte* at(std::uint64_t address) const noexcept {
      return pages.get() + (address - permit.remote_address);
    }
  };

  [[nodiscard]] const Window* find(std::uint64_t key) const noexcept {
    for (const Window& window : windows_) {
      if (window.permit.remote_key == key) return &window;
    }
    return nullptr;
  }
  [[nodiscard]] bool is_good(const Window& window) const noexcept;

  std::vector<Window> windows_;
  Board* own_ = nullptr;
  const Board* peer_ = nullptr;
};

/// Our segments that the peer may have mapped.
class Grants {
 public:
  Grants() noexcept = default;
  Grants(Board& own, const Board& peer, const Line& line) noexcept : own_(&own), peer_(&peer), line_(&line) {}

  /// Each returns whether the peer has anything to look at.
  bool give(const Registration& registration, const heddle_segment& segment) noexcept;
  /// Null stands for all. Afterwards the peer cannot change the memory.
  bool withdraw(const Registration* registration) noexcept;

 private:
  struct Given {
    const Registration* registration = nullptr;
    const heddle_segment* segment = nullptr;
  };
  [[nodiscard]] bool peer_lets_go_of(std::size_t index) const noexcept;

  std::vector<Given> given_;
  std::size_t unread_ = 0;
  Board* own_ = nullptr;
  const Board* peer_ = nullptr;
  const Line* line_ = nullptr;
};

}  // namespace heddle::shm
