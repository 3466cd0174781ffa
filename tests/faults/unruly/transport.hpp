#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "alarm.hpp"
#include "faults/dice.hpp"
#include "heddle/provider.h"
#include "ledger.hpp"

namespace heddle::unruly {

struct Registration : heddle_registration {
  [[nodiscard]] bool covers(const void* data, std::size_t size) const {
    const auto first = reinterpret_cast<std::uintptr_t>(data);
    return first >= start && size <= length && first - start <= length - size;
  }

  heddle_registration* inner;
  void (*deregister_inner)(heddle_registration*);
  std::uintptr_t start;
  std::size_t length;
  std::uint32_t access;
  /// Those who may use it share this: the transports of one domain, or else the one that made it.
  std::uint64_t domain;
  /// Only where the transport alone may use it, and so outlives it.
  Transport* maker;
  std::atomic<bool> is_dropped = false;
};

/// A real provider's transport, with what the options change. `connection.hpp` has the data path.
class Transport {
 public:
  /// Held during each call, to catch a second thread.
  class Turn {
   public:
    explicit Turn(Transport& transport) : is_taken_(transport.is_in_use_) {
      require(!is_taken_.exchange(true), "two threads used one transport at once");
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { is_taken_ = false; }

   private:
    std::atomic<bool>& is_taken_;
  };

  explicit Transport(const heddle_provider& real);
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;

  /// `all_calls` is the plugin's table, from which this transport's own is cut down.
  heddle_result open(const heddle_open_params& params, const heddle_provider& all_calls, heddle_capabilities& result,
                     heddle_error& error);
  void close();
  heddle_result create_connection(const heddle_connection_params& params, heddle_connection*& result,
                                  heddle_address& address, heddle_error& error);
  heddle_result register_memory(void* data, std::size_t length, std::uint32_t access, heddle_registration*& result,
                                heddle_error& error);
  static void deregister(heddle_registration* handle);

  std::size_t poll(std::span<heddle_event> events);
  [[nodiscard]] int wait_descriptor() const { return alarm_->descriptor(); }
  bool arm();

  [[nodiscard]] bool claims(std::uint64_t flag) const { return (claimed.flags & flag) != 0; }
  [[nodiscard]] bool inner_can(std::uint64_t flag) const { return (inner_flags_ & flag) != 0; }
  /// The inner provider may complete a write before it has landed, and we may not.
  [[nodiscard]] bool proves_writes() const {
    return inner_can(HEDDLE_CAP_SEND_AFTER_WRITE) && !claims(HEDDLE_CAP_SEND_AFTER_WRITE);
  }
  [[nodiscard]] std::uint64_t domain() const;
  /// Whether this call is the one in `odds` that fails. If so, fills in the error.
  bool fails(std::uint64_t odds, const char* call, heddle_cause cause, heddle_error& error);
  /// A time that is mostly under 50 us away, and now and then up to 1 ms.
  Time soon();
  /// `soon` for some events if delays are asked for, and otherwise the past.
  Time maybe_soon() { return options.delay && dice.one_in(4) ? soon() : Time{}; }
  /// Likewise for a message, unless it may have been waiting for the core already.
  Time message_time() { return polls_to_catch_up_ == 0 ? maybe_soon() : Time{}; }
  /// Keeps the bytes of an event for as long as the ABI says, and then spoils them.
  const std::byte* lend(std::vector<std::byte> bytes) { return lent_.emplace_back(std::move(bytes)).data(); }

  const Options options = Options::read();
  test::Dice dice;
  heddle_provider inner;
  heddle_capabilities claimed{};
  /// The reads that prove writes go from the peer's anchor to ours. Its key follows each connection's address.
  std::byte anchor{};
  heddle_registration* anchor_registration = nullptr;

 private:
  void cut_down(const heddle_provider& all_calls);
  void check_access(std::uint32_t access) const;
  void poll_inner(Time now);
  void take_back_lent();

  heddle_transport* handle_ = nullptr;
  std::uint64_t inner_flags_ = 0;
  heddle_provider table_{};
  std::atomic<bool> is_in_use_ = false;
  std::size_t own_registrations_ = 0;
  std::deque<std::shared_ptr<Connection>> connections_;
  std::vector<std::vector<std::byte>> lent_;
  Time last_poll_;
  unsigned polls_to_catch_up_ = 0;
  std::optional<Alarm> alarm_;  ///< Only if the table has the calls for sleeping.
};

/// A table of any size, as one of ours.
heddle_provider copy_of(const heddle_provider& table);

}  // namespace heddle::unruly
