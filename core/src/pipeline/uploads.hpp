#pragma once

#include "pipeline/copy_queue.hpp"

namespace heddle::detail {

/// Writes bytes that have arrived to a GPU, through a pinned ring. Fragments that follow each other go as one copy.
class Uploads {
 public:
  static constexpr std::size_t ring_size = std::size_t{8} << 20;

  /// Throws `Error`.
  Uploads(const heddle_domain& domain, const heddle_gpu& gpu, EndedCopies& ended, std::atomic<std::uint64_t>& total)
      : queue_(domain, gpu, ring_size, most_batches, ended), total_(total) {}

  /// Takes a copy of the bytes, for a request or else for `fault`: see `CopyQueue::Batch`. A provider cannot keep them
  /// for us, so this waits for the GPU if the ring is full.
  /// `whole` is the piece or region that `to` is in: its neighbour may be another allocation, and no copy may span two.
  void write(Request* request, Status* fault, const void* whole, std::byte* to, Bytes bytes) noexcept;
  /// Starts on what it has, since no more is to be expected.
  void submit() noexcept;

  void poll() noexcept;
  void reap() noexcept;
  [[nodiscard]] const CopyQueue& queue() const noexcept { return queue_; }

 private:
  static constexpr std::size_t longest_batch = std::size_t{1} << 20;
  static constexpr std::size_t most_batches = 1024;

  void open_batch(Request* request, Status* fault) noexcept;
  void start_run() noexcept;

  CopyQueue queue_;
  std::atomic<std::uint64_t>& total_;
  // These count bytes, and never wrap.
  std::size_t freed_ = 0;
  std::size_t started_ = 0;
  std::size_t filled_ = 0;
  std::size_t batch_limit_ = 0;
  const void* run_whole_ = nullptr;
  std::byte* run_target_ = nullptr;  ///< Where the bytes from `started_` go.
  bool has_grown_ = false;           ///< Since the last poll.
};

}  // namespace heddle::detail
