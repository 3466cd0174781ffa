#pragma once

#include <boost/circular_buffer.hpp>
#include <memory>

#include "heddle/domain.h"
#include "request/request.hpp"

namespace heddle::detail {

/// The requests whose copies have ended. They are told only in a poll, since that may end them.
class EndedCopies {
 public:
  /// It takes over the copies' place in `Request::in_flight`.
  void add(Request& request, const Status& status) noexcept;
  /// Returns how many.
  std::size_t tell_all() noexcept;
  [[nodiscard]] bool empty() const noexcept { return first_ == nullptr; }

 private:
  Request* first_ = nullptr;
  Request* last_ = nullptr;
};

/// Pinned memory, and the copies between it and one GPU. They are started in batches, which end in order.
class CopyQueue {
 public:
  struct Batch {
    Request* request = nullptr;  ///< It does not end before the batch has.
    Status* fault = nullptr;     ///< Where a failure goes instead, if no request waits.
    std::size_t place = 0;       ///< Its owner's.
    Status status;
    bool has_mark = false;
    bool is_for_region = false;
  };

  /// Throws `Error`.
  CopyQueue(const heddle_domain& domain, const heddle_gpu& gpu, std::size_t size, std::size_t most_batches,
            EndedCopies& ended);

  [[nodiscard]] std::byte* pinned() const noexcept { return pinned_; }
  [[nodiscard]] bool empty() const noexcept { return batches_.empty(); }
  [[nodiscard]] bool full() const noexcept { return batches_.full(); }
  /// Whether a batch is under way that serves a peer's put or get, and no operation of ours.
  [[nodiscard]] bool serves_regions() const noexcept { return for_regions_ != 0; }

  /// It must not be full, and the batch before must have been closed.
  Batch& open_batch(Request* request, Status* fault) noexcept;
  /// Starts a copy, as part of the open batch.
  void copy(std::byte* to, Bytes from) noexcept;
  void close_batch() noexcept;
  [[nodiscard]] Batch* open() noexcept { return is_open_ ? &batches_.back() : nullptr; }

  /// Calls `on_end(batch)` for each that has ended. It does not wait.
  template <class OnEnd>
  void reap(OnEnd on_end) noexcept {
    while (oldest_has_ended()) {
      on_end(batches_.front());
      drop_oldest();
    }
  }

 private:
  bool oldest_has_ended() noexcept;
  void drop_oldest() noexcept;

  const heddle_domain& domain_;
  EndedCopies& ended_;
  boost::circular_buffer<Batch> batches_;
  std::unique_ptr<heddle_copy_queue, void (*)(heddle_copy_queue*)> queue_;
  std::byte* pinned_ = nullptr;
  std::size_t for_regions_ = 0;
  bool is_open_ = false;
};

}  // namespace heddle::detail
