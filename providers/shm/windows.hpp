// Segments that one peer maps from the other, so that put and get are plain copies.
//
// A read counts only if its grant was still valid afterwards, and a write if the memory was still in the file.
// Otherwise it is done again through the ring. A peer unmaps a segment when its grant is withdrawn. If it does not, the
// owner moves to private pages.
#pragma once

#include <atomic>
#include <cstring>
#include <span>
#include <vector>

#include "peer_socket.hpp"
#include "registry.hpp"

namespace heddle::shm {

/// The peer's segments, as we have mapped them.
class Windows {
 public:
  Windows() noexcept = default;
  explicit Windows(const ControlBlock& peer) noexcept : peer_(&peer) {}

  /// One that makes no sense, or cannot be mapped, is left to the ring.
  void open(const Grant& grant, Descriptor file) noexcept;
  /// Unmaps those that the peer has withdrawn.
  void prune() noexcept;
  void close_all() noexcept { windows_.clear(); }

  [[nodiscard]] bool has(std::uint64_t key) const noexcept { return find(key) != nullptr; }
  /// False unless the copy counts. A read then leaves none of the peer's bytes in `to`.
  bool write(std::span<const std::byte> from, std::uint64_t address, std::uint64_t key) noexcept;
  bool read(std::span<std::byte> to, std::uint64_t address, std::uint64_t key) noexcept;

  /// Like `write`, but it leaves a window that has been withdrawn for that to unmap.
  [[gnu::always_inline]] bool try_write(std::span<const std::byte> from, std::uint64_t address,
                                        std::uint64_t key) const noexcept {
    const Window* window = find(key);
    if (!window || !window->permit.allows(key, address, from.size(), HEDDLE_ACCESS_REMOTE_WRITE) ||
        !window->is_granted() || !window->store(from, address)) {
      return false;
    }
    // Either the bytes are there before the owner copies its pages, or we see that it does.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    const std::uint64_t state = window->state->load();
    return state == window->permit.remote_key || state == ~window->permit.remote_key;
  }

 private:
  struct Window {
    Permit permit;
    const std::atomic<std::uint64_t>* state;  ///< Of its grant, in the peer's control block.
    Mapping pages;
    Descriptor file;  ///< In place of the pages, if we may only write: a mapping can always be read.

    [[nodiscard]] std::byte* at(std::uint64_t address) const noexcept {
      return pages.get() + (address - permit.remote_address);
    }
    [[nodiscard]] bool is_granted() const noexcept { return state->load() == permit.remote_key; }
    [[nodiscard]] bool store(std::span<const std::byte> from, std::uint64_t address) const noexcept {
      if (!pages) [[unlikely]]
        return write_to_file(from, address);
      std::memcpy(at(address), from.data(), from.size());
      return true;
    }
    [[nodiscard]] bool write_to_file(std::span<const std::byte> from, std::uint64_t address) const noexcept;
  };

  [[nodiscard]] const Window* find(std::uint64_t key) const noexcept {
    for (const Window& window : windows_) {
      if (window.permit.remote_key == key) return &window;
    }
    return nullptr;
  }

  std::vector<Window> windows_;
  const ControlBlock* peer_ = nullptr;
};

/// Our segments that the peer may have mapped.
class Grants {
 public:
  Grants() noexcept = default;
  Grants(ControlBlock& own, const PeerSocket& socket) noexcept
      : own_(&own), socket_(&socket), is_trusted_(socket.peer_is_same_user()) {}

  /// This and `withdraw` return whether the peer has anything to look at.
  bool give(const Registration& registration, const heddle_segment& segment) noexcept;
  /// Null stands for all. Tell the peer, and then call `take_back`.
  bool withdraw(const Registration* registration) noexcept;
  /// Afterwards the peer cannot reach that memory. `meanwhile(context)` is called while this waits for the peer.
  void take_back(const Registration* registration, void (*meanwhile)(void* context), void* context) noexcept;

  [[nodiscard]] bool any_is_out() const noexcept;
  /// Whether it may be among them. Unlike the other calls, this may run beside `take_back`.
  [[nodiscard]] bool was_given(const Registration& registration) const noexcept;

 private:
  struct Given {
    const Registration* registration = nullptr;
    const heddle_segment* segment = nullptr;  ///< Null once it is taken back.
    bool is_withdrawn = true;
  };
  [[nodiscard]] std::uint64_t* guard(std::size_t index) const noexcept {
    return reinterpret_cast<std::uint64_t*>(&own_->grants[index]);
  }

  std::vector<Given> given_;
  std::size_t unread_ = 0;
  ControlBlock* own_ = nullptr;
  const PeerSocket* socket_ = nullptr;
  bool is_trusted_ = false;
};

}  // namespace heddle::shm
