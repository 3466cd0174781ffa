#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "heddle/key.hpp"
#include "heddle/region.hpp"
#include "measure/arena.hpp"
#include "measure/benchmark.hpp"
#include "measure/calls.hpp"
#include "measure/peer.hpp"
#include "measure/receive_window.hpp"

namespace heddle::app {

/// One side's buffers for one connection.
struct Arenas {
  Arena source;
  Arena sink;
};

/// One side of one connection of a run: what a test works with.
class Session : public Peer {
 public:
  /// `arenas` must outlive the worker: after a failure, a transfer into them may run on until that is gone.
  Session(ThreadState& thread_state, Endpoint endpoint, Role role, const Plan& plan, Arenas& arenas);

  /// Allocates the buffers. A side that is a target exposes its sink and sends the key, or serves calls.
  void set_up(const Context& context, const Benchmark& benchmark, int gpu);
  /// Takes back the exposed buffers, if any, so that they may be freed.
  void revoke() {
    if (!region_.bytes().empty()) await(region_.revoke());
  }

  [[nodiscard]] const Plan& plan() const { return *plan_; }
  [[nodiscard]] Arena& source() { return arenas_->source; }
  [[nodiscard]] Arena& sink() { return arenas_->sink; }

  // Our flow, whose messages are active ones if that is the plan's operation.

  Operation<> send_in_flow(Kind kind, Bytes data = {}) {
    if (plan_->op != Op::am) return send(tag_of(kind), data);
    return post([&](Endpoint& peer) { return peer.send_active(static_cast<HandlerId>(kind), {}, data); });
  }
  /// These reach a slot of the peer's sink or, in a working set, the place there that the buffer has in ours.
  Operation<> put(Bytes data, std::uint64_t slot) {
    return post([&](Endpoint& peer) { return peer.put(data, key_, remote_offset(data, slot)); });
  }
  /// To the first slot. The peer gets an empty `data` message once it has landed.
  Operation<> put_and_notify(Bytes data) {
    return post([&](Endpoint& peer) { return peer.put(data, key_, {.notify = tag_of(Kind::data)}); });
  }
  Operation<> get(MutableBytes buffer, std::uint64_t slot) {
    return post([&](Endpoint& peer) { return peer.get(buffer, key_, remote_offset(buffer, slot)); });
  }
  /// It adds 1, in the plan's way.
  Operation<std::uint64_t> atomic(std::uint64_t slot);
  [[nodiscard]] Calls& calls() { return *calls_; }
  /// With --verify, a target checks its slots after puts and fills them before gets. This returns once it has dealt
  /// with the first `count`.
  void announce_batch(std::uint64_t count);

  /// For a pass of one-sided transfers, now and then.
  void send_keepalive();

  // The peer's flow.

  [[nodiscard]] ReceiveWindow& receive_window() { return receive_window_; }
  void expect_from_flow(MutableBytes buffer) {
    plan_->op == Op::am ? receive_window_.add_for_active(buffer) : receive_window_.add(receive_from_flow(buffer));
  }
  /// Whether `take_from_flow` would not wait.
  [[nodiscard]] bool can_take_from_flow() {
    const Operation<Received>* oldest = receive_window_.oldest();
    return oldest ? oldest->ready() : is_gone();
  }
  Received take_from_flow();

  /// These do nothing without --verify. The peer's nth `verify` checks the bytes of this side's nth `fill`.
  void fill(MutableBytes buffer) {
    if (plan_->verify) fill_as(buffer, filled_++);
  }
  void verify(Bytes buffer) {
    if (plan_->verify) verify_next(buffer);
  }
  /// Likewise for transfers that end in any order, and so carry their number. The check gives its failure.
  void fill_as(MutableBytes buffer, std::uint64_t number);
  [[nodiscard]] Status check_as(Bytes buffer, std::uint64_t number);
  /// For the result of the slot's last atomic.
  void verify_atomic(std::uint64_t slot, std::uint64_t result);
  /// How many transfers this side has checked.
  [[nodiscard]] std::uint64_t verified() const { return verified_; }

 private:
  [[nodiscard]] std::uint64_t remote_offset(Bytes buffer, std::uint64_t slot) const {
    return plan_->working_set != 0 ? buffer.data() - arenas_->source.bytes().data() : offset_of(slot, buffer.size());
  }
  void send_key();
  void receive_key(std::uint64_t slots);
  void verify_next(Bytes buffer);
  /// Where the CPU writes or reads the pattern of a buffer that is on a GPU.
  MutableBytes host_copy(std::size_t size);

  Role role_;
  const Plan* plan_;
  Arenas* arenas_;
  const Context* context_ = nullptr;
  std::vector<std::byte> host_copy_;
  Region region_;
  Key key_;
  ReceiveWindow receive_window_;
  std::vector<std::uint64_t> words_;  ///< What the peer's slots hold once our atomics are done.
  Operation<> keepalive_;
  Clock::time_point last_keepalive_;
  std::uint64_t filled_ = 0;
  std::uint64_t verified_ = 0;
  std::unique_ptr<Calls> calls_;
};

}  // namespace heddle::app
