#pragma once

#include <deque>
#include <optional>

#include "memory/device_memories.hpp"
#include "pipeline/downloads.hpp"
#include "pipeline/uploads.hpp"
#include "request/completions.hpp"

namespace heddle::detail {

/// One worker's way to one GPU. A request whose buffer is there has a list of pieces, even of one, and this in
/// `Buffer::pipeline`. So it stays off every path that touches a plain buffer. It counts its copies in `in_flight`.
///
/// The one for bare dmabufs has no GPU, and copies nothing.
class Pipeline final : private Driver {
 public:
  /// For the GPU of this memory. Throws `Error`.
  Pipeline(const DeviceMemory& memory, Completions& completions, EndedCopies& ended, std::atomic<std::uint64_t>& total);

  [[nodiscard]] bool serves(const DeviceMemory& memory) const noexcept { return memory.gpu == gpu_; }
  [[nodiscard]] bool can_copy() const noexcept { return gpu_ != nullptr; }
  [[nodiscard]] std::size_t pinned_bytes() const noexcept {
    return gpu_ ? Downloads::pinned_size + Uploads::ring_size : 0;
  }

  // Only if it can copy.

  /// See `Downloads::read`.
  [[nodiscard]] Bytes read(Request& request) noexcept { return downloads_->read(request); }
  /// Stores bytes that have arrived, from `at` in the request's buffer.
  void store(Request& request, std::size_t at, Bytes bytes) noexcept;
  /// Takes over a receive that is in no queue, and ends it once its whole message is in its buffer.
  void deliver(Request& receive, Bytes bytes) noexcept;
  /// Stores a peer's put. `fault` must live until `land_puts` has been called.
  void store_put(const void* region, std::byte* to, Bytes bytes, Status& fault) noexcept {
    uploads_->write(nullptr, &fault, region, to, bytes);
  }

  // For what a card writes.

  /// Makes the end of the request's lease show those writes to the GPU. False if memory has run out.
  [[nodiscard]] bool flush_after_lease(Request& request) noexcept;
  /// Counts the regions that peers' cards may write.
  void count_open_region(int change) noexcept { open_regions_ += change; }

  /// Returns once the GPU can see all the puts that have arrived.
  Status land_puts() noexcept;
  /// Likewise, and once no get is being read.
  Status leave_regions() noexcept;
  /// Returns once no copy is under way.
  void wait() noexcept;

  void poll() noexcept;
  [[nodiscard]] bool is_busy() const noexcept { return gpu_ && (downloads_->is_busy() || !uploads_->queue().empty()); }

 private:
  struct FlushingLease final : Lender {
    explicit FlushingLease(Pipeline& owner) noexcept : pipeline(owner) {}
    void take_back() noexcept override;

    Pipeline& pipeline;
    FlushingLease* next_spare = nullptr;
    Request* request = nullptr;
    Lease inner;
  };

  void withdraw(Request& /*receive*/, const Status& /*why*/) noexcept override {}
  void on_copies_ended(Request& receive) noexcept override { completions_.end(receive); }
  [[nodiscard]] Status flush() const noexcept;

  const heddle_domain* domain_;
  const heddle_gpu* gpu_;
  Completions& completions_;
  EndedCopies& ended_;
  std::optional<Downloads> downloads_;
  std::optional<Uploads> uploads_;
  std::deque<FlushingLease> leases_;
  FlushingLease* spare_lease_ = nullptr;
  int open_regions_ = 0;
};

/// Whether only a card can reach the buffer.
inline bool needs_card(const Buffer& buffer) noexcept { return buffer.pipeline && !buffer.pipeline->can_copy(); }

/// How an operation on such a buffer fails where it would have to be copied.
[[gnu::cold]] Status needs_card_failure(std::string_view why) noexcept;

}  // namespace heddle::detail
