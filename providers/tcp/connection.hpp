#pragma once

#include <chrono>

#include "input.hpp"
#include "output.hpp"

struct heddle_connection {};

namespace heddle::tcp {

using Clock = std::chrono::steady_clock;

/// What the connections of one worker share.
struct Commons {
  ~Commons() { items.give_back(finished); }

  Registry registry;
  ItemPool items;
  BufferPool buffers;
  Items finished;  ///< Events for the next polls, in order.
};

/// The events of one poll.
struct Batch {
  [[nodiscard]] bool is_full() const noexcept { return next == end; }
  void add(const heddle_event& event) noexcept { *next++ = event; }

  heddle_event* next;
  heddle_event* end;
  bool has_failure = false;
};

/// The frames of one peer, in both directions. Its transport decides when it reads and writes.
class Connection : public heddle_connection {
 public:
  /// Throws `std::bad_alloc`.
  Connection(Transport& parent, Commons& commons, void* owner);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  void connect() noexcept { report(HEDDLE_EVENT_CONNECTED); }
  void take_socket(heddle_socket& socket) noexcept { socket_.reset(&socket); }
  /// Gives all work back. What is left to write is then a copy.
  void disconnect() noexcept;
  /// `error` is an errno. `what` must live for ever.
  void fail(heddle_cause cause, const char* what, int error = 0) noexcept;
  void explain_failure(heddle_error& error) const noexcept;

  // These only queue a frame.

  heddle_result send(const heddle_work& work) noexcept;
  heddle_result read(const heddle_work& work) noexcept;
  void send_control(std::span<const std::byte> bytes) noexcept;

  /// Writes what the socket takes.
  void write() noexcept;
  /// What has arrived is still read, and its end reports this errno.
  void give_up_writing(int error) noexcept;
  [[nodiscard]] std::size_t unwritten() const noexcept { return can_write_ ? output_.bytes() : 0; }
  [[nodiscard]] bool has_several_unwritten() const noexcept { return output_.has_several(); }

  struct Receipt {
    bool has_read;  ///< Bytes have come from the socket.
    bool has_more;  ///< There may be input that the descriptor does not show.
  };
  /// Handles the frames that are left from last time, or else reads once. At most once in a poll.
  Receipt receive(Batch& batch) noexcept;
  /// Throws input away. False once the socket has ended.
  bool skip_input() noexcept;

  /// Fails, if it has yet to send from this memory.
  void forget(Registration& registration) noexcept;

  [[nodiscard]] bool is_open() const noexcept { return state_ == State::open; }
  [[nodiscard]] bool is_disconnected() const noexcept { return state_ == State::disconnected; }
  [[nodiscard]] bool can_write() const noexcept { return socket_ && can_write_; }
  [[nodiscard]] const heddle_socket* socket() const noexcept { return socket_.get(); }
  void close_socket() noexcept { socket_.reset(); }

  // The rest is for its transport.

  Transport& transport;
  Hook in_all;
  Hook in_readable;
  Hook in_held;
  Hook in_watched;
  std::uint64_t burst_poll = 0;  ///< Sends are held until `burst_end`, unless another poll has come.
  Clock::time_point burst_end;
  std::uint32_t interest = 0;   ///< What epoll watches for.
  std::uint8_t looks_left = 0;  ///< After `disconnect`.
  bool is_blocked = false;
  bool is_released = false;

 private:
  enum class State : std::uint8_t { open, failed, disconnected };
  struct Close {
    void operator()(heddle_socket* socket) const noexcept { socket->close(socket); }
  };

  void report(heddle_event_kind kind) noexcept;
  Item* take_item(Kind kind, const void* context = nullptr) noexcept;
  void parse(Batch& batch) noexcept;
  bool take_frame(Header header, Batch& batch) noexcept;
  void serve(const std::byte* body) noexcept;
  void finish_read(Batch& batch) noexcept;
  void on_end(int error) noexcept;

  Commons& commons_;
  void* owner_;
  std::unique_ptr<heddle_socket, Close> socket_;
  Input input_;
  Output output_;
  Items reads_;    ///< Those that have been written, and wait for their reply.
  Items reports_;  ///< Set aside for the connection's own events, so that none is lost for lack of memory.
  const char* failure_ = nullptr;
  int error_ = 0;
  heddle_cause cause_ = HEDDLE_CAUSE_OTHER;
  std::uint16_t read_count_ = 0;
  std::uint16_t reply_count_ = 0;
  std::uint16_t control_count_ = 0;
  State state_ = State::open;
  bool can_write_ = true;
  bool has_frames_left_ = false;
};

}  // namespace heddle::tcp
