#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "base/counted.hpp"
#include "bond/exports.hpp"
#include "heddle/region.hpp"
#include "memory/context_memory.hpp"
#include "pipeline/pipelines.hpp"
#include "protocol/grants.hpp"
#include "request/completions.hpp"

namespace heddle::detail {

/// A worker's regions.
using Regions = List<Exposure, Exposure>;

/// What a `Region` is: a range, its rights, the peers that have keys for parts of it, and what lets their devices in.
/// That is a window for one grant, or a registration of exactly one part, which its holders on a rail share.
class Exposure final : public Hook<Exposure>, private Driver, private Exportable {
 public:
  Exposure(Completions& completions, Pipelines& pipelines, Environment& context, MutableBytes memory, Access access,
           const ExposeOptions& options);
  Exposure(const Exposure&) = delete;
  Exposure& operator=(const Exposure&) = delete;
  /// No window may be `closing`, or left to close.
  ~Exposure();

  [[nodiscard]] MutableBytes memory() const noexcept { return memory_; }
  [[nodiscard]] Counted& worker() const noexcept { return *worker_; }
  /// Null unless it is device memory.
  [[nodiscard]] Pipeline* pipeline() const noexcept { return pipeline_; }

  /// Throws `Error`.
  [[nodiscard]] Key key_for(Grants& holder, std::size_t offset, std::size_t length);
  // If memory runs out, these two leave their caller to wait for `closing`.

  /// Asks the holders, and ends access once they have answered, or have had their time.
  Ticket revoke(std::chrono::nanoseconds timeout) noexcept;
  /// Ends access, for holders that are known to have stopped.
  Ticket close() noexcept;

  /// The holder has answered, or its connection has stopped.
  void forget(Grant& grant) noexcept;
  /// Whoever still uses a key then loses its connection. Windows take until `closing` has ended.
  void end_access(bool keys_may_be_used = true) noexcept;
  /// Null if no window is closing.
  [[nodiscard]] const Request* closing() const noexcept { return closing_; }

  /// Where a put or get that came as a message may go. Null unless the grant covers all of it.
  [[nodiscard]] std::byte* resolve(const Grant& grant, std::uint64_t offset, std::uint64_t length,
                                   Access wanted) const noexcept;
  /// Likewise for an atomic, at an address as its key counts.
  [[nodiscard]] std::uint64_t* resolve_word(const Grant& grant, std::uint64_t address) const noexcept;

 private:
  template <class Whose>
  using Part = std::tuple<Whose*, std::byte*, std::size_t>;

  void withdraw(Request& revoke, const Status& why) noexcept override { time_out(revoke, why); }
  void time_out(Request& revoke, const Status& why) noexcept override;
  void cancel(Request& /*wait*/, const Status& /*why*/) noexcept override { hurry(); }
  void abandon(Request& /*wait*/, const Status& /*why*/) noexcept override { hurry(); }
  void on_child_ended(Request& /*closing*/) noexcept override { end_if_closed(); }
  [[nodiscard]] std::uint64_t signs_of_life() const noexcept;
  Request* begin_wait() noexcept;
  void drop(Grant& grant, bool may_be_used) noexcept;
  void close_window(Grants& holder, Lease& window) noexcept;
  void hurry() noexcept;
  void end_if_closed() noexcept;

  Grant& grant(Grants& holder, MutableBytes part);
  [[nodiscard]] std::uint32_t remote_rights() const noexcept;
  bool open_window(Grant& grant);
  const heddle_registration& registration_on(Rail& rail, MutableBytes part);
  void open_to_card(Grant& grant);
  void open_device_memory(Grant& grant);
  void leave_device() noexcept;
  void use_registration(Grant& grant);
  void open_on_bond(Grant& grant, Bond& bond);
  RemoteName register_for(const BondedLane& lane, const LaneSet& lanes, MutableBytes part) override;
  void check_memory(Rail& rail);
  void offer_segment(Link& link) noexcept;
  void settle_atomics(Link& link);

  Ref<Counted> worker_;
  Completions& completions_;
  Environment& context_;
  MutableBytes memory_;
  std::uint32_t access_;
  Pipeline* pipeline_ = nullptr;
  std::map<Part<Grants>, Grant> grants_;
  RequestQueue revokes_;
  Request* closing_ = nullptr;              ///< The parent of those that close its windows.
  std::vector<std::uint64_t> closers_;      ///< Their ids, until they are hurried.
  std::shared_ptr<const Segment> segment_;  ///< Once a provider has been told of it.
  std::map<Part<const Rail>, Registration> registrations_;
  const Rail* atomics_device_ = nullptr;  ///< Null if the worker runs them.
  bool wants_device_atomics_;             ///< Until the first key decides.
  bool keys_in_band_;
  bool is_open_to_cards_ = false;  ///< It counts as such in its pipeline.
  bool is_checked_ = false;
  bool is_revoked_ = false;
  bool is_hurried_ = false;
};

}  // namespace heddle::detail
