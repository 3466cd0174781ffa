#pragma once

#include <cstdint>

#include "heddle/key.hpp"
#include "heddle/region.hpp"
#include "heddle/worker.hpp"
#include "measure/arena.hpp"
#include "measure/benchmark.hpp"
#include "measure/peer.hpp"
#include "measure/plan.hpp"
#include "measure/report.hpp"

namespace heddle::app {

/// One side of a connected run: what a test works with.
class Session : public Peer {
 public:
  /// `arena` must outlive `worker`: after a failure, a transfer into it may run on until the worker is gone.
  Session(Worker& worker, Endpoint endpoint, Role role, Plan plan, Arena& arena, Watchdog& watchdog);

  /// Allocates the buffers. A side that is a target of puts or gets exposes them, and sends its key.
  void set_up(const Context& context, const Benchmark& benchmark);
  /// Takes back the exposed buffers, if any, so that they may be freed.
  void revoke() {
    if (!region_.bytes().empty()) await(region_.revoke());
  }

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] Arena& arena() { return *arena_; }
  [[nodiscard]] MutableBytes slot(std::uint64_t index, std::uint64_t size) const { return arena_->slot(index, size); }

  /// Writes to, and reads from, a slot of the peer.
  Operation<> put(Bytes data, std::uint64_t slot) { return Peer::put(data, key_, offset_of(slot, data.size())); }
  Operation<> get(MutableBytes buffer, std::uint64_t slot) {
    return Peer::get(buffer, key_, offset_of(slot, buffer.size()));
  }

  /// These two do nothing without --verify. The peer's nth `verify` checks the bytes of this side's nth `fill`.
  void fill(MutableBytes buffer) {
    if (plan_.verify) fill_next(buffer);
  }
  void verify(Bytes buffer) {
    if (plan_.verify) verify_next(buffer);
  }
  /// How many transfers this side has checked.
  [[nodiscard]] std::uint64_t verified() const { return verified_; }

  /// A report without results.
  [[nodiscard]] Report describe();

 private:
  void send_key();
  void receive_key();
  void fill_next(MutableBytes buffer);
  void verify_next(Bytes buffer);

  Worker* worker_;
  Role role_;
  Plan plan_;
  Arena* arena_;
  Region region_;
  Key key_;
  std::uint64_t filled_ = 0;
  std::uint64_t verified_ = 0;
};

/// The server's part in a pass of one-sided transfers, which without --verify is only to make progress. With it, the
/// client announces each batch, whose slots the server checks after puts and fills before gets.
void serve_as_target(Session& session, std::uint64_t size);

/// The client's end of that: returns once the server has dealt with the first `count` slots.
void announce_batch(Session& session, std::uint64_t count);

}  // namespace heddle::app
