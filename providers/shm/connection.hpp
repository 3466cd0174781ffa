#pragma once

#include <mutex>

#include "reads.hpp"
#include "ring_reader.hpp"
#include "writes.hpp"

struct heddle_connection {};

namespace heddle::shm {

/// One peer, from `connect` to its release. It owns the two rings, and hands each call and record to the part that
/// handles it.
class Connection final : public heddle_connection {
 public:
  /// This and `connect` throw `Failure`.
  Connection(Transport& transport, void* owner, bool is_dialler);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // The plugin's calls.

  [[nodiscard]] const Address& address() const noexcept { return address_; }
  void connect(const Address& peer);
  void describe(heddle_detail_visitor visit, void* visitor) const;
  void disconnect() noexcept;

  /// Each range of lengths has a function of its own, so that it saves only the registers that it needs.
  [[gnu::always_inline]] heddle_result inject(heddle_header header, Bytes payload) noexcept {
    if (payload.size() <= short_payload) return append_message(header, payload);
    return payload.size() <= medium_payload ? inject_medium(header, payload) : inject_long(header, payload);
  }
  /// The second part is no span, so that this can jump to another function with its arguments in place.
  [[gnu::always_inline]] heddle_result inject(heddle_header header, Bytes first, const std::byte* second,
                                              std::size_t second_length) noexcept {
    if (first.size() > longest_short_copy || second_length > longest_short_copy ||
        !writer_.has_room(first.size() + second_length)) {
      return inject_any(header, first, second, second_length);
    }
    writer_.append(Kind::message, header, first, {second, second_length});
    return HEDDLE_OK;
  }
  heddle_result inject_write(Bytes data, std::uint64_t address, std::uint64_t key) noexcept;
  /// Only into a segment that we have mapped.
  heddle_result write_now(Bytes data, std::uint64_t address, std::uint64_t key) noexcept {
    return !writer_.is_paused() && windows_.try_write(data, address, key) ? HEDDLE_OK : HEDDLE_FULL;
  }
  heddle_result send(const heddle_work& work) noexcept;
  heddle_result write(const heddle_work& work) noexcept;
  heddle_result read(const heddle_work& work) noexcept;
  heddle_result flush(void* context) noexcept;
  void share(Registration& registration, const heddle_segment& segment) noexcept;

  // For the transport. Those that take `out` and `end` store events there, at least one of which fits, and return how
  // far they have come.

  /// See `RingReader`. It takes only messages, and leaves the rest to `receive`.
  [[nodiscard]] std::uint64_t next_stamp() const noexcept { return reader_.next_stamp(); }
  [[gnu::always_inline]] std::size_t take_messages(std::uint64_t stamp, heddle_event* out, std::size_t most) noexcept {
    return reader_.take_messages(stamp, out, most);
  }
  /// Handles records of any kind, up to and including a run of messages.
  heddle_event* receive(heddle_event* out, heddle_event* end) noexcept;
  /// For an empty poll.
  void prefetch_next() noexcept {
    writer_.prefetch_next();
    reader_.prefetch_next();
  }

  /// Moves on whatever is under way, and reports what has ended.
  heddle_event* advance(heddle_event* out, heddle_event* end) noexcept {
    return is_busy_ ? advance_parts(out, end) : completions_.report(owner_, out, end);
  }
  [[nodiscard]] bool has_work() const noexcept { return is_busy_ || !completions_.empty(); }
  /// Whether only the peer can move that work on.
  [[nodiscard]] bool is_stalled() const noexcept { return made_no_progress_ && !read_server_.has_yielded(); }
  [[nodiscard]] bool is_released() const noexcept { return state_ == State::released; }
  [[nodiscard]] bool is_open() const noexcept { return state_ == State::open; }

  void read_socket() noexcept;
  /// See `Grants`.
  void withdraw(const Registration& registration) noexcept;
  void take_back(const Registration* registration) noexcept;
  void unmap_withdrawn() noexcept { windows_.prune(); }

  /// See `SleepState`.
  [[nodiscard]] bool request_wakeup() noexcept { return sleep_.request_wakeup(awaits_room_, reader_.records_taken()); }
  /// After that and the fence: whether there is nothing to do until the peer wakes us.
  [[nodiscard]] bool can_sleep() noexcept;
  /// Whether no record has come since the last call.
  [[nodiscard]] bool has_been_idle() noexcept {
    return std::exchange(records_when_asked_, reader_.records_taken()) == reader_.records_taken();
  }

  /// Which of the transport's lists it is in.
  bool is_active = false;
  bool is_scheduled = false;

 private:
  /// It is `lingering` when all that is left to do is on the set-up thread.
  enum class State : std::uint8_t { created, open, failed, leaving, lingering, released };

  [[gnu::always_inline]] heddle_result append_message(heddle_header header, Bytes payload) noexcept {
    if (!writer_.has_room(payload.size())) [[unlikely]]
      return post_message(header, payload);
    writer_.append(Kind::message, header, payload);
    return HEDDLE_OK;
  }
  heddle_result inject_medium(heddle_header header, Bytes payload) noexcept;
  heddle_result inject_long(heddle_header header, Bytes payload) noexcept;
  heddle_result inject_any(heddle_header header, Bytes first, const std::byte* second, std::size_t length) noexcept;
  heddle_result post_message(heddle_header header, Bytes payload) noexcept;
  heddle_result post_message(heddle_header header, Bytes first, Bytes second) noexcept;

  [[nodiscard]] bool has_records() const noexcept { return next_stamp() != 0; }
  [[nodiscard]] bool takes_work() const noexcept { return is_open() && !completions_.is_full(); }
  heddle_result accept_work(bool needs_polls) noexcept;
  heddle_result refuse() noexcept;
  void schedule() noexcept;
  void await_room() noexcept;
  void announce_grants() noexcept;

  void handle(const RingReader::Record& record) noexcept;
  void serve_reads() noexcept;
  [[nodiscard]] bool has_unfinished_parts() const noexcept;
  heddle_event* advance_parts(heddle_event* out, heddle_event* end) noexcept;

  void fail(heddle_cause cause, const char* message) noexcept;
  void fail_access(const char* operation, std::uint64_t length) noexcept;
  void leave() noexcept;
  bool begin_taking_back() noexcept;
  heddle_event* report_end(heddle_event* out, heddle_event* end) noexcept;

  RingWriter writer_;  ///< Paused unless the connection is open, and no write is under way.
  RingReader reader_;
  SleepState sleep_;

  Transport& transport_;
  void* const owner_;
  const bool is_dialler_;
  State state_ = State::created;
  bool is_state_reported_ = true;
  bool are_grants_announced_ = true;
  bool awaits_room_ = false;  ///< Or the end of a flush.
  bool is_busy_ = false;      ///< With more than completions to report.
  bool made_no_progress_ = false;
  bool is_taking_back_ = false;
  std::uint64_t known_freed_ = 0;
  std::uint64_t records_when_asked_ = 0;

  Address address_;
  std::size_t ring_size_ = 0;
  PeerSocket socket_;
  Mapping memory_;
  ControlBlock* own_ = nullptr;

  Windows windows_;
  Grants grants_;
  Completions completions_;
  Writes writes_{writer_, windows_, completions_};
  Reads reads_{writer_, windows_, completions_};
  ReadServer read_server_;
  CopierOutOfRing put_copier_;
  heddle_error error_{};
  std::mutex taking_back_;  ///< Between the worker and the set-up thread.
};

}  // namespace heddle::shm
