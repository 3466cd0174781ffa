#pragma once

#include <boost/circular_buffer.hpp>
#include <span>

#include "base/clock.hpp"
#include "base/yielder.hpp"
#include "packet/port.hpp"

namespace heddle::detail {

/// What a `PacketQueue` is: it moves buffers between the pool, the provider's two rings and the program.
class PacketEngine {
 public:
  /// Throws `Error`.
  PacketEngine(std::shared_ptr<Environment> environment, const PacketOptions& options);

  [[nodiscard]] const PacketInfo& info() const noexcept { return port_.info; }

  /// Throws `Error`.
  heddle_flow* add_rule(const heddle_rule_spec& spec);
  void remove_rule(heddle_flow* flow) const noexcept { port_.calls.remove_rule(handle(), flow); }

  std::size_t receive(std::span<heddle_packet> packets) noexcept;
  std::size_t allocate(std::span<heddle_packet> packets) noexcept;
  Sent send(std::span<heddle_packet> packets) noexcept;

  Status wait(Clock::time_point deadline) noexcept;
  Status flush(Clock::time_point deadline) noexcept;
  [[nodiscard]] int descriptor() const noexcept { return port_.calls.wait_descriptor(handle()); }
  bool arm() noexcept;

  const Status& status() noexcept;
  PacketCounters counters() noexcept;

 private:
  struct Slot {
    void* buffer;
    std::uint32_t length;
  };
  using Slots = boost::circular_buffer<Slot>;

  [[nodiscard]] heddle_port* handle() const noexcept { return port_.handle.get(); }
  [[nodiscard]] PacketPool& pool() const noexcept { return *port_.pool; }

  void refill() noexcept;
  bool harvest() noexcept;
  void reap() noexcept;
  void post(std::span<heddle_packet> burst) noexcept;
  [[nodiscard]] Status check_sendable(const heddle_packet& packet) const noexcept;
  void count_oversized() noexcept;

  bool catch_up() noexcept;
  [[nodiscard]] bool has_wanted_room() const noexcept;
  bool take_news() noexcept;
  void arm_for(std::uint32_t wake_for) noexcept;
  template <class Condition>
  Status await(Condition is_met, std::uint32_t wake_for, Clock::time_point deadline) noexcept;

  PacketPort port_;
  Slots posted_;               ///< In the provider's receive ring.
  Slots arrived_;              ///< Taken from there, and not yet given to the program.
  Slots leaving_;              ///< In its send ring.
  bool wants_slot_ = false;    ///< A send fell short, and no wait has found room since.
  bool wants_buffer_ = false;  ///< Likewise an allocation.
  bool arm_owes_notice_ = false;
  Yielder yielder_;
  Status failure_;
  PacketCounters counters_;
};

}  // namespace heddle::detail
