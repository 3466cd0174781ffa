#pragma once

#include <array>

#include "pipeline/copy_queue.hpp"
#include "request/pool.hpp"

namespace heddle::detail {

/// Reads requests' buffers from a GPU into pinned chunks, ahead of where they have come to.
///
/// A chunk is only a cache. One that waits for a slow peer is given to another request, and read again later. So no
/// peer can keep the others from the GPU.
class Downloads {
 public:
  static constexpr std::size_t chunk_size = std::size_t{1} << 20;
  static constexpr std::size_t pinned_size = 8 * chunk_size;

  /// Throws `Error`.
  Downloads(const heddle_domain& domain, const heddle_gpu& gpu, EndedCopies& ended, RequestPool& requests,
            std::atomic<std::uint64_t>& total)
      : queue_(domain, gpu, pinned_size, chunk_count, ended), requests_(requests), total_(total) {}

  /// The request's next bytes, up to the end of their chunk, valid until any other call. If that is empty, ask again
  /// after a poll.
  [[nodiscard]] Bytes read(Request& request) noexcept;

  void poll() noexcept;
  void reap() noexcept;
  /// Whether a poll may change what `read` gives.
  [[nodiscard]] bool is_busy() const noexcept { return !queue_.empty() || has_fresh_; }
  [[nodiscard]] const CopyQueue& queue() const noexcept { return queue_; }

 private:
  static constexpr std::size_t chunk_count = pinned_size / chunk_size;
  static constexpr std::size_t most_ahead = 4;

  enum class State : std::uint8_t {
    empty,
    copying,
    fresh,  ///< It is not taken away before its request has had a turn.
    idle,
  };
  struct Chunk {
    State state = State::empty;
    std::uint64_t request = 0;
    std::size_t offset = 0;
    std::uint64_t last_use = 0;
  };

  [[nodiscard]] bool is_unwanted(const Chunk& chunk) const noexcept;
  Chunk* find(const Request& request, std::size_t offset) noexcept;
  Chunk* find_spare(bool may_take_away) noexcept;
  void fetch(Chunk& chunk, Request& request, std::size_t offset) noexcept;
  [[nodiscard]] std::byte* data_of(const Chunk& chunk) const noexcept {
    return queue_.pinned() + (&chunk - chunks_.data()) * chunk_size;
  }

  CopyQueue queue_;
  RequestPool& requests_;
  std::atomic<std::uint64_t>& total_;
  std::array<Chunk, chunk_count> chunks_;
  std::uint64_t uses_ = 0;
  unsigned polls_without_read_ahead_ = 0;  ///< A request has found no chunk at all.
  bool has_fresh_ = false;
};

}  // namespace heddle::detail
