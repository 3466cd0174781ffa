// One peer. Its methods are spread by job:
//
//   connection.cpp   its life, and what sleeping needs to know
//   posting.cpp      messages, writes and flushes that go out
//   reading.cpp      our reads, and serving the peer's
//   receiving.cpp    records that come in
#pragma once

#include <optional>

#include "bell.hpp"
#include "fixed_queue.hpp"
#include "peer_memory.hpp"
#include "ring_reader.hpp"
#include "ring_writer.hpp"
#include "windows.hpp"

struct heddle_connection {};

namespace heddle::shm {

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

  heddle_result inject(heddle_header header, const void* payload, std::size_t length) noexcept {
    if (length >= short_bound_ || !writer_.has_slot()) [[unlikely]]
      return post_message(header, payload, length);
    fill_slot(header, payload, length);
    return HEDDLE_OK;
  }
  heddle_result inject_write(std::span<const std::byte> data, std::uint64_t address, std::uint64_t key) noexcept;
  heddle_result send(const heddle_work& work) noexcept;
  heddle_result write(const heddle_work& work) noexcept;
  heddle_result read(const heddle_work& work) noexcept;
  heddle_result flush(void* context) noexcept;
  void share(Registration& registration, const heddle_segment& segment) noexcept;

  // For the transport. Those that take events fill them from `out`, which is before `end`, and return how far.

  /// What `receive` would do with one short message, without its loop. False if it has done nothing.
  bool receive_lone(heddle_event& out) noexcept {
    const std::uint64_t length = reader_.peek();
    if (length > sizeof(Slot::body) || reader_.is_last_of_stretch() || (!was_idle_ && reader_.is_followed()))
        [[unlikely]]
      return false;
    was_idle_ = false;
    const std::byte* const message = reader_.body();
    (void)reader_.step();
    out = {HEDDLE_EVENT_MESSAGE, static_cast<std::uint32_t>(length), owner_, message};
    return true;
  }
  heddle_event* receive(heddle_event* out, heddle_event* end) noexcept {
    const heddle_event* const first = out;
    std::uint64_t peeked = reader_.peek();
    if (RingReader::is_empty(peeked)) {
      was_idle_ = true;
      writer_.claim_next_slot();
      reader_.fetch_ahead();
      return out;
    }
    // A lone message should not wait while we fetch the next slot, which the peer has claimed.
    if (std::exchange(was_idle_, false)) end = out + 1;
    for (;; peeked = reader_.peek()) {
      const std::byte* const message = peeked <= sizeof(Slot::body) ? reader_.body() : join_if_wide(peeked);
      if (!message) return RingReader::is_empty(peeked) ? out : receive_any(out, end, out != first);
      *out++ = {HEDDLE_EVENT_MESSAGE, static_cast<std::uint32_t>(peeked & Slot::length_mask), owner_, message};
      if (!reader_.step()) [[unlikely]]
        return end_stretch(out);
      if (out == end) return out;
    }
  }
  heddle_event* do_chores(heddle_event* out, heddle_event* end) noexcept;
  [[nodiscard]] bool has_chores() const noexcept;
  void note_new_chore() noexcept { chores_wait_ = false; }
  /// Whether only the peer can move its chores on.
  [[nodiscard]] bool is_stuck() const noexcept { return chores_wait_ && (!has_yielded_ || message_waits_); }
  [[nodiscard]] bool is_released() const noexcept { return state_ == State::released; }
  [[nodiscard]] bool is_open() const noexcept { return state_ == State::open; }

  void read_line() noexcept;
  /// See `Grants`.
  void withdraw(const Registration& registration) noexcept;
  void take_back() noexcept;
  void unmap_withdrawn() noexcept { windows_.prune(); }

  /// See `Bell::set`.
  [[nodiscard]] bool set_bell() noexcept { return bell_.set(is_waiting_); }
  /// After that and the fence: whether there is nothing to do until it rings.
  [[nodiscard]] bool is_quiet() noexcept;
  /// Whether no record has come since the last call.
  [[nodiscard]] bool has_been_idle() noexcept;

  /// The transport's notes.
  bool is_polled = false;
  bool is_listed_for_chores = false;

 private:
  enum class State : std::uint8_t { created, open, failed, leaving, released };
  using Clock = std::chrono::steady_clock;

  /// What is left of a write, a read, or a read of the peer's.
  struct Transfer {
    std::span<std::byte> bytes;
    std::uint64_t address;
    std::uint64_t key;
    void* context;
    std::size_t whole_length;
    Clock::time_point start;
    std::optional<Pacer::Way> way;

    void skip(std::size_t length) noexcept {
      bytes = bytes.subspan(length);
      address += length;
    }
    [[nodiscard]] std::span<std::byte> next(std::size_t most) const noexcept {
      return bytes.first(std::min(most, bytes.size()));
    }
  };
  struct Ask {
    std::uint64_t key;
    std::uint64_t address;
    std::uint64_t length;
    std::size_t piece;  ///< While no other waits.
  };

  static constexpr std::size_t max_work = 64;
  /// What one poll copies for one connection, so that others get their turn.
  static constexpr std::size_t most_at_once = std::size_t{1} << 20;

  /// Word by word, as it came in registers. Returns where the payload goes.
  static std::byte* put_header(std::byte* to, heddle_header header) noexcept {
    std::memcpy(to, &header.first, sizeof header.first);
    asm("" : "+r"(to));
    std::memcpy(to + sizeof header.first, &header.second, sizeof header.second);
    return to + sizeof header;
  }
  [[gnu::always_inline]] void fill_slot(heddle_header header, const void* payload, std::size_t length) noexcept {
    copy_short(put_header(writer_.body(), header), static_cast<const std::byte*>(payload), length);
    writer_.publish(Kind::short_message, sizeof header + length);
    bell_.tell_peer();
  }

  // connection.cpp
  void fail(heddle_cause cause, const char* message) noexcept;
  void leave() noexcept;
  void refresh_fast_path() noexcept;
  heddle_event* report(heddle_event* out, heddle_event* end) noexcept;
  heddle_event* wind_down(heddle_event* out, heddle_event* end) noexcept;
  [[nodiscard]] std::uint64_t peer_progress() const noexcept;
  void await_peer() noexcept;

  // posting.cpp
  heddle_result refuse() noexcept;
  [[nodiscard]] bool takes_posts() const noexcept { return is_open() && !write_; }
  [[nodiscard]] bool takes_work() const noexcept { return is_open() && work_count_ < max_work; }
  void accept_work() noexcept;
  [[gnu::noinline]] heddle_result post_message(heddle_header header, const void* payload, std::size_t length) noexcept;
  bool post_bulk(Kind kind, std::span<const std::byte> data, const Extra& extra) noexcept;
  bool post_bare(Kind kind, const Extra& extra = {}) noexcept;
  [[nodiscard]] std::size_t piece_of(std::size_t whole_length) const noexcept;
  void advance_write() noexcept;
  void advance_flush() noexcept;

  // reading.cpp
  void advance_reads(bool may_copy) noexcept;
  Pacer::Way choose_way(std::size_t length) noexcept;
  void copy_for_read(Transfer& read) noexcept;
  void end_read(const Transfer& read) noexcept;
  void on_data(std::span<const std::byte> data) noexcept;
  void on_ask(const Extra& ask) noexcept;
  void serve_asks() noexcept;

  // receiving.cpp
  [[gnu::noinline]] heddle_event* receive_any(heddle_event* out, heddle_event* end, bool holds_messages) noexcept;
  const std::byte* join_if_wide(std::uint64_t peeked) noexcept;
  const std::byte* take_record(Kind kind, std::size_t length) noexcept;
  [[gnu::noinline]] heddle_event* end_stretch(heddle_event* out) noexcept;
  void free_room() noexcept;
  void on_write(std::uint64_t key, std::uint64_t address, std::span<const std::byte> data) noexcept;
  std::byte* resolve(const Ask& range, std::uint64_t right) noexcept;

  // What the fast paths touch comes first.
  std::size_t short_bound_ = 0;  ///< A shorter payload fits a slot. 0 while posts are refused.
  bool was_idle_ = false;
  void* const owner_;
  Bell bell_;
  RingWriter writer_;
  RingReader reader_;

  Transport& transport_;
  const bool is_dialler_;
  State state_ = State::created;
  bool owes_connected_ = false;
  bool owes_error_ = false;
  bool owes_room_ = false;
  bool owes_look_ = false;
  bool has_moved_ = false;      ///< Bytes, with no event to show for it.
  bool is_waiting_ = false;     ///< For room in the ring, or the answer to a flush.
  bool chores_wait_ = false;    ///< The last try got nowhere.
  bool message_waits_ = false;  ///< For room, since asks were last served.
  bool served_last_ = false;    ///< Not a long message.
  bool has_yielded_ = false;
  Address address_;
  std::size_t ring_size_ = 0;
  Line line_;
  Mapping memory_;
  Board* own_ = nullptr;
  const Board* peer_ = nullptr;
  std::size_t largest_piece_ = 0;
  std::uint64_t known_progress_ = 0;
  std::uint64_t taken_when_asked_ = 0;

  std::size_t work_count_ = 0;  ///< Accepted, and not yet reported.
  FixedQueue<void*, max_work> done_;
  std::optional<Transfer> write_;
  void* flush_ = nullptr;
  std::uint64_t flushes_sent_ = 0;
  std::uint64_t flushes_seen_ = 0;
  std::uint64_t flushed_to_ = 0;
  FixedQueue<Transfer, max_asks> waiting_reads_;
  FixedQueue<Transfer, max_asks> asked_reads_;
  FixedQueue<Ask, max_asks> asks_;
  Clock::time_point last_read_end_;

  PeerMemory peer_memory_;
  Pacer pacer_;
  Windows windows_;
  Grants grants_;
  heddle_error error_{};
};

}  // namespace heddle::shm
