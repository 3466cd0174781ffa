#pragma once

#include "rail/rail.hpp"

namespace heddle::detail {

/// What became of an attempt to post.
enum class Posting : std::uint8_t {
  posted,
  wait,   ///< for a message from the peer, or a completion of our own
  retry,  ///< after the next poll: the provider or the staging pool is full
};

/// One provider connection on one rail, or else a `Bond` of several. The protocols post only through it.
///
/// A post that fails counts as a full queue. The provider's event, which follows, says what went wrong.
class Lane {
 public:
  explicit Lane(Rail& rail) noexcept
      : inject_(rail.calls().inject),
        inject_pair_(rail.calls().inject_pair),
        inject_write_(rail.calls().inject_write),
        write_now_(rail.calls().write_now),
        calls_(&rail.calls()),
        rail_(&rail) {}
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;

  /// Creates the connection, whose events will name `owner`, and gives its address. Throws `Error`.
  void create(void* owner, const Address& local, bool is_dialler, heddle_address& address);
  /// Throws `Error`.
  void connect(const heddle_address& peer);
  /// Requests cease to wait for work that touches only staging buffers.
  void disconnect() noexcept;
  /// The provider has freed the connection, or is closing.
  void forget_connection() noexcept {
    connection_ = nullptr;
    staged_.clear();
  }

  /// From now on all calls go to a bond. Gives it the provider's connection.
  heddle_connection* divert(heddle_connection* bond, const heddle_provider& table) noexcept;
  /// New staging buffers, leases and windows are this rail's, since the bond's main lane is on it.
  void move_to(Rail& rail) noexcept { rail_ = &rail; }

  // These copy their bytes at once, and give no event.

  [[nodiscard]] bool inject(heddle_header header, Bytes body) const noexcept {
    return inject_(connection_, header, body.data(), body.size(), 0) == HEDDLE_OK;
  }
  /// Only if it `can_inject_pair`.
  [[nodiscard]] bool inject(heddle_header header, Bytes first, Bytes second) const noexcept {
    return inject_pair_(connection_, header, first.data(), first.size(), second.data(), second.size()) == HEDDLE_OK;
  }
  [[nodiscard]] bool can_inject_pair() const noexcept { return inject_pair_ != nullptr; }
  [[nodiscard]] bool join_and_inject(heddle_header header, const Body& body) const noexcept;
  [[nodiscard]] bool inject_write(Bytes data, std::uint64_t address, std::uint64_t key,
                                  std::uint32_t flags = 0) const noexcept {
    return inject_write_(connection_, data.data(), data.size(), address, key, flags) == HEDDLE_OK;
  }
  /// Only if the provider has the call.
  [[nodiscard]] bool write_now(Bytes data, std::uint64_t address, std::uint64_t key) const noexcept {
    return write_now_(connection_, data.data(), data.size(), address, key) == HEDDLE_OK;
  }
  /// Stops at one that is empty or longer than `longest`. Returns how many the provider has taken.
  std::size_t inject_writes(std::span<const heddle_short_write> writes, std::size_t longest) noexcept;

  // Work on a request's own buffer. Only so much of it is with the provider at once, so that a short message soon gets
  // past, and a request that is given up soon has its buffer back.

  /// No piece is longer than `longest`.
  void set_bulk_limit(std::size_t longest) noexcept {
    longest_piece_ = longest;
    bulk_room_ = static_cast<std::ptrdiff_t>(std::max(2 * longest, least_bulk_room));
  }
  void widen_bulk_room(std::size_t lanes) noexcept { bulk_room_ *= static_cast<std::ptrdiff_t>(lanes); }
  [[nodiscard]] bool has_bulk_room() const noexcept { return bulk_room_ > 0; }

  [[nodiscard]] bool transfer(bool writes, heddle_work& work, Request& request) noexcept {
    work.context = &request.direct;
    if ((writes ? calls().write : calls().read)(connection_, &work) != HEDDLE_OK) return false;
    ++request.in_flight;
    request.bulk_bytes += work.length;
    bulk_room_ -= static_cast<std::ptrdiff_t>(work.length);
    return true;
  }
  [[nodiscard]] bool flush(Request& request) const noexcept;

  // Memory windows.

  enum class Opening : std::uint8_t { opened, full, impossible };
  /// `lease` is from `RailMemory::lend_for_window`. It becomes the window's, or else empty. The message that
  /// carries its key rings the doorbell.
  [[gnu::always_inline]] Opening open_window(MutableBytes memory, std::uint32_t access, Lease& lease) noexcept {
    return open_window(*rail_, calls(), connection_, memory, access, lease);
  }
  [[gnu::always_inline]] static Opening open_window(Rail& rail, const heddle_provider& calls,
                                                    heddle_connection* connection, MutableBytes memory,
                                                    std::uint32_t access, Lease& lease) noexcept {
    Window* const window = rail.windows().spare();
    const heddle_work work{
        .data = memory.data(), .length = memory.size(), .registration = lease.get(), .flags = HEDDLE_POST_MORE};
    const bool is_full = window && calls.open_window(connection, &work, access, &window->handle) != HEDDLE_OK;
    if (is_full || !window || !window->handle) [[unlikely]] {
      lease.reset();
      return is_full ? Opening::full : Opening::impossible;
    }
    window->hold(lease);
    return Opening::opened;
  }
  /// The request's lease is the window's.
  [[nodiscard]] bool close_window(Request& request) const noexcept {
    const heddle_result result =
        calls().close_window(connection_, Window::of(request.buffer.lease).handle, &request.direct);
    request.in_flight += result == HEDDLE_OK ? 1 : 0;
    return result == HEDDLE_OK;
  }

  // Work on a staging buffer.

  /// Null if none may be had now. `staging_shortage` then says what to wait for.
  Staged* take_staging() noexcept {
    return staged_count_ < most_staged ? rail_->staging().take(staged_count_) : nullptr;
  }
  [[nodiscard]] Posting staging_shortage() const noexcept {
    return staged_count_ == 0 ? Posting::retry : Posting::wait;
  }

  /// `call` is the provider's function. Unless it is null, `waiter` does not end before the work has.
  template <class Call>
  Posting post_staged(Call call, Staged& buffer, heddle_work work, Request* waiter) noexcept {
    work.data = buffer.data;
    work.registration = buffer.registration;
    work.context = static_cast<Work*>(&buffer);
    if (call(connection_, &work) != HEDDLE_OK) [[unlikely]] {
      rail_->staging().give_back(buffer);
      return Posting::retry;
    }
    buffer.request = waiter;
    if (waiter) ++waiter->in_flight;
    staged_.push_back(buffer);
    ++staged_count_;
    return Posting::posted;
  }

  /// Likewise for a message that goes on in its request's buffer.
  Posting post_with_tail(Staged& buffer, const heddle_work& work, Request& request) noexcept;

  /// The provider has given work back. Returns the request that waits for it, if any.
  [[gnu::always_inline]] Request* take_back(Work& work) noexcept {
    if (!work.is_staged) {
      // The pieces' own sizes are not kept, but their sum comes out right.
      Request& request = *work.request;
      std::size_t piece = request.bulk_bytes;
      if (piece > longest_piece_) [[unlikely]]
        piece = longest_piece_;
      request.bulk_bytes -= piece;
      bulk_room_ += static_cast<std::ptrdiff_t>(piece);
      return work.request;
    }
    auto& buffer = static_cast<Staged&>(work);
    bulk_room_ += buffer.tail_length;
    if (buffer.request) copy(buffer.destination.data(), {buffer.data, buffer.destination.size()});
    leave<Staged>(buffer);
    buffer.pool->give_back(buffer);
    --staged_count_;
    return buffer.request;
  }

  /// The request ceases to wait for work that has only a copy of its bytes. Returns whether there was any.
  bool forget_copies(Request& request) noexcept;

  /// The flags for a post that more follow. `ring_doorbell` must come after the last.
  std::uint32_t defer_doorbell() noexcept {
    owes_doorbell_ = calls().ring != nullptr;
    return owes_doorbell_ ? HEDDLE_POST_MORE : 0;
  }
  void ring_doorbell() noexcept {
    if (std::exchange(owes_doorbell_, false)) calls().ring(connection_);
  }

  // Only with HEDDLE_CAP_SOCKET.

  void give_socket(heddle_socket* socket) const noexcept { calls().take_socket(connection_, socket); }
  void send_control(std::string_view frame) const noexcept {
    calls().send_control(connection_, frame.data(), frame.size());
  }

  /// Lets the peer map the segment, if the provider can.
  void share(const heddle_registration& registration, const heddle_segment& segment) const noexcept {
    calls().share(connection_, &registration, &segment);
  }
  /// Throws `Error`.
  [[nodiscard]] std::shared_ptr<const std::vector<Detail>> describe() const { return rail_->describe(connection_); }

  /// False if the provider cannot tell.
  [[nodiscard]] bool has_moved_within(std::chrono::nanoseconds time) const noexcept {
    const auto call = calls().has_moved;
    return call && call(connection_, static_cast<std::uint64_t>(time.count())) != 0;
  }

  [[nodiscard]] bool is_released() const noexcept { return connection_ == nullptr; }
  [[nodiscard]] unsigned staged_count() const noexcept { return staged_count_; }
  /// Gone once the worker is.
  [[nodiscard]] Rail& rail() const noexcept { return *rail_; }
  [[nodiscard]] const heddle_provider& calls() const noexcept { return *calls_; }

  /// A body in several parts is joined on the stack up to this size, and otherwise in a staging buffer.
  static constexpr std::size_t longest_joined = 4096;

 private:
  /// The most that one lane takes from the staging pool, however large that is.
  static constexpr unsigned most_staged = 64;
  /// Enough to keep 400 Gbit/s busy over a round trip of 40 us.
  static constexpr std::size_t least_bulk_room = std::size_t{2} << 20;

  heddle_connection* connection_ = nullptr;
  decltype(heddle_provider::inject) inject_;
  decltype(heddle_provider::inject_pair) inject_pair_;
  decltype(heddle_provider::inject_write) inject_write_;
  decltype(heddle_provider::write_now) write_now_;
  const heddle_provider* calls_;
  Rail* rail_;
  std::ptrdiff_t bulk_room_ = least_bulk_room;  ///< The last piece may overdraw it.
  std::size_t longest_piece_ = 0;
  List<Staged, Staged> staged_;
  unsigned staged_count_ = 0;
  bool owes_doorbell_ = false;
};

}  // namespace heddle::detail
