// A read goes one of three ways: a plain copy from a window, cross-memory attach, or a request, which the peer answers
// piece by piece while we copy the pieces out. The others fall back on the last, so the owner alone refuses a key.
#pragma once

#include <optional>

#include "cross_memory.hpp"
#include "ring_writer.hpp"
#include "windows.hpp"
#include "work.hpp"

namespace heddle::shm {

/// Our reads of the peer's memory.
class Reads {
 public:
  Reads(RingWriter& ring, Windows& windows, Completions& completions) noexcept
      : ring_(ring), windows_(windows), completions_(completions) {}

  void allow_attach(const CrossMemoryReader& reader, bool is_forced) noexcept {
    attach_ = reader;
    is_attach_forced_ = is_forced;
  }

  [[nodiscard]] bool is_full() const noexcept { return waiting_.size() + requested_.size() == max_reads; }
  void start(const heddle_work& work) noexcept {
    const std::span to(static_cast<std::byte*>(work.data), work.length);
    const bool is_done =
        !has_work() && to.size() <= most_bytes_a_poll && windows_.read(to, work.remote_address, work.remote_key);
    is_done ? completions_.complete(work.context) : enqueue(work);
  }
  void advance() noexcept;
  /// False if the data was not asked for.
  [[nodiscard]] bool take_response(Bytes data) noexcept;
  /// Whether `advance` has anything to do.
  [[nodiscard]] bool has_work() const noexcept { return !waiting_.empty(); }
  /// Gives up one read, and returns its context. Null if there is none.
  [[nodiscard]] void* cancel_one() noexcept;

 private:
  using Clock = std::chrono::steady_clock;
  struct Read : Transfer {
    std::optional<ReadTuner::Method> method;  ///< None for a window.
    Clock::time_point start;
  };

  void enqueue(const heddle_work& work) noexcept;
  void choose_method(Read& read) noexcept;
  [[nodiscard]] bool request_first() noexcept;
  void copy_piece(Read& read) noexcept;
  void finish(const Read& read) noexcept;

  RingWriter& ring_;
  Windows& windows_;
  Completions& completions_;
  FixedQueue<Read, max_reads> waiting_;
  FixedQueue<Read, max_reads> requested_;
  CopierOutOfRing copier_;
  CrossMemoryReader attach_;
  bool is_attach_forced_ = false;
  ReadTuner tuner_;
  Clock::time_point last_finish_;
};

/// Answers the peer's read requests.
class ReadServer {
 public:
  struct Request {
    std::uint64_t key;
    std::uint64_t address;
    std::uint64_t length;
    std::size_t piece;  ///< While no other waits.
  };

  ReadServer(RingWriter& ring, const Registry& registry, Completions& completions) noexcept
      : ring_(ring), registry_(registry), completions_(completions) {}

  /// False if it is empty, or one too many.
  [[nodiscard]] bool accept(std::uint64_t key, std::uint64_t address, std::uint64_t length) noexcept;
  /// Returns a request that its key does not allow, or null.
  [[nodiscard]] const Request* serve() noexcept;
  [[nodiscard]] bool has_work() const noexcept { return !requests_.empty(); }
  [[nodiscard]] std::uint64_t bytes_served() const noexcept { return bytes_served_; }

  /// Responses take turns with long messages that wait for room. They would otherwise take all of it as it came free.
  void note_long_message(bool was_posted) noexcept {
    message_waits_ = !was_posted;
    if (was_posted) went_last_ = false;
  }
  /// Whether it has left its turn to a message that has not been refused again.
  [[nodiscard]] bool has_yielded() const noexcept { return has_yielded_ && !message_waits_; }

 private:
  RingWriter& ring_;
  const Registry& registry_;
  Completions& completions_;
  std::uint64_t bytes_served_ = 0;
  bool message_waits_ = false;
  bool went_last_ = false;
  bool has_yielded_ = false;
  FixedQueue<Request, max_reads> requests_;
};

}  // namespace heddle::shm
