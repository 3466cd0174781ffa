#pragma once

#include "bond/bonded_work.hpp"
#include "bond/exports.hpp"
#include "bond/shared_notes.hpp"

namespace heddle::detail {

/// Several provider connections to one peer, which look like one to the link and the protocols. A connection that has
/// one rail and one lane has no bond, and pays nothing for them.
///
/// This class has the life of the lanes, and hands each event to the part that it is for. When a lane is dropped:
///
///     1. Each side disconnects its end, and says `stopped` once its provider has released that.
///     2. With both ends stopped, nothing on that lane can land late, and the peer's note has said what arrived.
///     3. If it was the main lane, the oldest open one takes over, and gives every export an alias.
///     4. What may not have arrived is posted again, in its first order, but for atomics. New posts wait until then.
class Bond final : private Pump {
 public:
  /// The most lanes that it has at once, with those that are being opened or dropped.
  static constexpr std::size_t max_lanes = 64;

  /// Takes over the link's connection, whose events name `owner`. Throws if memory runs out.
  Bond(Link& link, Bonds& worker, void* owner, const std::string& port, bool takes_bulk);
  ~Bond();

  // For the control plane. What throws does so if memory runs out.

  /// The watcher must live until the bond is disconnected.
  void start(BondWatcher& watcher) noexcept;
  /// Creates a further connection, and gives its address. Throws `Error`.
  BondedLane& add_lane(Rail& rail, const std::string& port, std::uint32_t serial, const Address& local, bool is_dialler,
                       heddle_address& address);
  /// The dialler has proved it.
  void open(BondedLane& lane);
  /// Does nothing to one that has been dropped already.
  void drop(BondedLane& lane, const Status& why) noexcept;
  /// Ends the whole connection, for the loss of its last lane.
  void give_up(std::string_view more = "") noexcept;
  /// `follows_messages` keeps it behind those that have been sent.
  void send_frame(std::string_view frame, bool follows_messages);
  /// It has come over the control socket.
  void on_socket_note(Bytes note) noexcept;
  /// Has every lane show that it works.
  void probe() noexcept;
  void look() noexcept;

  [[nodiscard]] LaneSet& lanes() noexcept { return lanes_; }
  [[nodiscard]] Exports& exports() noexcept { return exports_; }
  [[nodiscard]] std::size_t rails_in_use() const noexcept;
  /// How many lanes that were open have been dropped, and stopped at both ends.
  [[nodiscard]] std::uint64_t losses() const noexcept { return losses_; }
  /// How many of the latest in a row had passed their proof, and then carried none of their bulk data.
  [[nodiscard]] unsigned barren_losses() const noexcept { return barren_losses_; }

  // For the poller.

  /// Only until its RELEASED.
  [[nodiscard]] BondedLane& first_lane() noexcept { return lanes_.all.front(); }
  /// The lane may be gone when this returns.
  void on_event(BondedLane& lane, const heddle_event& event) noexcept;
  /// The rails are closing, and will give nothing back.
  void drop_in_flight() noexcept;

 private:
  friend struct BondCalls;

  template <class Step>
  void guarded(Step step) noexcept try {
    step();
  } catch (const std::bad_alloc&) {
    lanes_.fail(HEDDLE_CAUSE_LIMIT, "out of memory");
  }

  bool pump() noexcept override;
  bool post_signals(BondedLane& lane);
  bool recover();
  void disconnect() noexcept;
  void on_work(BondedLane& lane, Work& work, bool has_succeeded) noexcept;
  void on_note(BondedLane* lane, Bytes note);
  void on_lane_note(BondedLane& lane, wire::NoteKind kind, Bytes body);
  void on_shared(const wire::Shared& note);
  void on_failed(BondedLane& lane, const heddle_error& error) noexcept;
  void on_released(BondedLane& lane);
  void start_using(BondedLane& lane);
  void drop_dead_lanes() noexcept;
  void settle(BondedLane& lane);
  void choose_main();
  void deliver_last_words() noexcept;
  std::size_t port_named(const std::string& name);

  LaneSet lanes_;
  BondedMessages messages_{lanes_};
  BondedWork work_{lanes_, messages_};
  Exports exports_{lanes_};
  SharedNotes shared_{lanes_};
  bool is_ready_ = true;  ///< For new posts.
  bool is_disconnected_ = false;
  std::uint64_t losses_ = 0;
  unsigned barren_losses_ = 0;
  Status last_loss_;
  Clock::time_point last_answer_;  ///< When the peer last helped with a failover.
};

/// What a link calls in place of its provider, with the bond as the connection.
const heddle_provider& bond_calls() noexcept;

}  // namespace heddle::detail
