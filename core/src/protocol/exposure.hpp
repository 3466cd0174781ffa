#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "base/counted.hpp"
#include "heddle/key.hpp"
#include "memory/context_memory.hpp"
#include "protocol/grants.hpp"
#include "request/completions.hpp"

namespace heddle::detail {

/// A worker's regions.
using Regions = List<Exposure, Exposure>;

/// What a `Region` is: a range, its rights, the peers that have keys for it, and its registration with their rails.
class Exposure final : public Hook<Exposure>, private Driver {
 public:
  Exposure(Completions& completions, Environment& context, MutableBytes memory, Access access, bool device_atomics);
  Exposure(const Exposure&) = delete;
  Exposure& operator=(const Exposure&) = delete;
  ~Exposure();

  [[nodiscard]] MutableBytes memory() const noexcept { return memory_; }
  [[nodiscard]] Counted& worker() const noexcept { return *worker_; }
  /// Throws `Error`.
  [[nodiscard]] Key key_for(Grants& holder);
  /// Asks the holders, and ends access once they have answered, or have had their time.
  Ticket revoke(std::chrono::nanoseconds timeout) noexcept;
  /// The holder has answered, or its connection has stopped.
  void forget_holder(Grants& holder) noexcept;
  /// Whoever still uses a key then loses its connection.
  void end_access() noexcept;

  /// Where a put or get that came as a message may go. Null unless the region grants all of it.
  [[nodiscard]] std::byte* resolve(std::uint64_t offset, std::uint64_t length, Access wanted) const noexcept;
  /// Likewise for an atomic, at an address as the key for `link` counts.
  [[nodiscard]] std::uint64_t* resolve_word(const Link& link, std::uint64_t address) const noexcept;

 private:
  void withdraw(Request& revoke, const Status& why) noexcept override { time_out(revoke, why); }
  void time_out(Request& revoke, const Status& why) noexcept override;
  [[nodiscard]] std::uint64_t signs_of_life() const noexcept;

  std::uint64_t grant(Grants& holder);
  const heddle_registration& registration_with(Rail& rail);
  void check_memory(Rail& rail);
  void offer_segment(Link& link, const heddle_registration& registration) noexcept;
  void settle_atomics(Link& link);

  Ref<Counted> worker_;
  Completions& completions_;
  Environment& context_;
  MutableBytes memory_;
  std::uint32_t access_;
  std::map<Grants*, Grant> grants_;
  RequestQueue revokes_;
  std::shared_ptr<const Segment> segment_;  ///< Once a provider has been told of it.
  std::map<const Rail*, Registration> registrations_;
  const Rail* atomics_device_ = nullptr;  ///< Null if the worker runs them.
  bool wants_device_atomics_;             ///< Until the first key decides.
  bool is_checked_ = false;
  bool is_revoked_ = false;
};

}  // namespace heddle::detail
