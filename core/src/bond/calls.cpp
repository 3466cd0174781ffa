// A bond as the link sees it: a provider's data calls.
#include <algorithm>

#include "bond/bond.hpp"

namespace heddle::detail {

struct BondCalls {
  static Bond& of(heddle_connection* connection) noexcept { return *reinterpret_cast<Bond*>(connection); }
  static Bytes bytes_at(const void* data, std::size_t length) noexcept {
    return {static_cast<const std::byte*>(data), length};
  }

  /// During a failover it is full.
  template <class Post>
  [[gnu::always_inline]] static heddle_result when_ready(heddle_connection* connection, Post post) noexcept {
    Bond& bond = of(connection);
    bool is_posted = false;
    if (bond.is_ready_) [[likely]]
      bond.guarded([&] { is_posted = post(bond); });
    return is_posted ? HEDDLE_OK : HEDDLE_FULL;
  }

  static heddle_result inject(heddle_connection* self, heddle_header header, const void* payload, std::size_t length,
                              std::uint32_t flags) {
    return when_ready(self,
                      [&](Bond& bond) { return bond.messages_.inject(header, bytes_at(payload, length), {}, flags); });
  }
  static heddle_result inject_pair(heddle_connection* self, heddle_header header, const void* first,
                                   std::size_t first_length, const void* second, std::size_t second_length) {
    return when_ready(self, [&](Bond& bond) {
      return bond.messages_.inject(header, bytes_at(first, first_length), bytes_at(second, second_length), 0);
    });
  }
  static heddle_result send(heddle_connection* self, const heddle_work* work) {
    return when_ready(self, [&](Bond& bond) { return bond.messages_.send(*work); });
  }
  static heddle_result inject_write(heddle_connection* self, const void* data, std::size_t length,
                                    std::uint64_t address, std::uint64_t key, std::uint32_t flags) {
    return when_ready(self,
                      [&](Bond& bond) { return bond.work_.inject_write(bytes_at(data, length), address, key, flags); });
  }
  template <bool Writes>
  static heddle_result transfer(heddle_connection* self, const heddle_work* work) {
    return when_ready(self, [&](Bond& bond) { return bond.work_.transfer(*work, Writes); });
  }
  static heddle_result flush(heddle_connection* self, void* context) {
    return when_ready(self, [&](Bond& bond) { return bond.work_.flush(*static_cast<Work*>(context)); });
  }
  static heddle_result atomic(heddle_connection* self, const heddle_work* work, heddle_atomic_kind kind,
                              std::uint64_t operand, std::uint64_t expected) {
    return when_ready(self, [&](Bond& bond) { return bond.work_.atomic(*work, kind, operand, expected); });
  }

  /// The window is the main lane's own until `Exports::adopt` has it.
  static heddle_result open_window(heddle_connection* self, const heddle_work* work, std::uint32_t access,
                                   heddle_window** window) {
    const BondedLane* const main = of(self).lanes_.open_main();
    return main ? main->calls().open_window(main->connection, work, access, window) : HEDDLE_FULL;
  }
  static heddle_result close_window(heddle_connection* self, heddle_window* window, void* context) {
    heddle_result result = HEDDLE_FULL;
    of(self).guarded([&] {
      of(self).exports_.close(*static_cast<Export*>(window), *static_cast<Work*>(context));
      result = HEDDLE_OK;
    });
    return result;
  }

  static void ring(heddle_connection* self) {
    const BondedLane* const main = of(self).lanes_.open_main();
    if (main && main->calls().ring) main->calls().ring(main->connection);
  }
  static void take_socket(heddle_connection* self, heddle_socket* socket) {
    const BondedLane& first = of(self).first_lane();
    first.calls().take_socket(first.connection, socket);
  }
  static void send_control(heddle_connection* self, const void* data, std::size_t length) {
    of(self).guarded([&] { of(self).send_frame({static_cast<const char*>(data), length}, true); });
  }
  static int has_moved(heddle_connection* self, std::uint64_t nanoseconds) {
    const auto moves = [&](const BondedLane& lane) {
      return lane.calls().has_moved && lane.calls().has_moved(lane.connection, nanoseconds) != 0;
    };
    Bond& bond = of(self);
    const bool is_failing_over = !bond.is_ready_ || bond.lanes_.has_suspect();
    const bool peer_helps = is_failing_over && Clock::now() - bond.last_answer_ < std::chrono::nanoseconds(nanoseconds);
    return peer_helps || std::ranges::any_of(bond.lanes_.open(), moves) ? 1 : 0;
  }
  static void disconnect(heddle_connection* self) { of(self).disconnect(); }
};

const heddle_provider& bond_calls() noexcept {
  static constexpr heddle_provider calls{.disconnect = BondCalls::disconnect,
                                         .inject = BondCalls::inject,
                                         .inject_write = BondCalls::inject_write,
                                         .send = BondCalls::send,
                                         .write = BondCalls::transfer<true>,
                                         .read = BondCalls::transfer<false>,
                                         .flush = BondCalls::flush,
                                         .ring = BondCalls::ring,
                                         .atomic = BondCalls::atomic,
                                         .inject_pair = BondCalls::inject_pair,
                                         .take_socket = BondCalls::take_socket,
                                         .send_control = BondCalls::send_control,
                                         .has_moved = BondCalls::has_moved,
                                         .open_window = BondCalls::open_window,
                                         .close_window = BondCalls::close_window};
  return calls;
}

}  // namespace heddle::detail
