#pragma once

#include <algorithm>
#include <list>
#include <memory>
#include <ranges>

#include "bond/bonded_lane.hpp"
#include "link/link.hpp"

namespace heddle::detail {

/// How a bond calls the control plane.
class BondWatcher {
 public:
  /// Sends a note over the control socket, if there is one. Throws if memory runs out.
  virtual void send_note(Bytes note) = 0;
  [[nodiscard]] virtual bool has_socket() const noexcept = 0;
  /// Has `Bond::look` called in a fifth of rails.silence.
  virtual void look_later() noexcept = 0;

 protected:
  ~BondWatcher() = default;
};

/// The lanes of one bond, and what all its parts need in order to use them.
class LaneSet {
 public:
  /// How much bulk data one lane has under way at most, which is what a short message may find before it.
  static constexpr std::size_t lane_window = std::size_t{2} << 20;

  /// `owner` is the channel, as its events name it.
  LaneSet(Link& its_link, Bonds& its_worker, void* owner, Pump& pump) noexcept
      : link(its_link), worker(its_worker), fails_over(link.has(feature::rails)), owner_(owner), pump_(pump) {}

  /// Null while it is being replaced.
  [[nodiscard]] BondedLane* open_main() const noexcept { return main && main->is_open() ? main : nullptr; }
  [[nodiscard]] auto open() noexcept { return all | std::views::filter(&BondedLane::is_open); }
  [[nodiscard]] bool has_open_lane_on(const Rail& rail) const noexcept;
  /// Null if there is none.
  [[nodiscard]] BondedLane* find(std::uint32_t serial) noexcept;

  /// A set of lanes, by their places in `all`.
  using Mask = std::uint64_t;
  /// The one of `usable` that would be done with so many more bytes soonest. Null if there is none.
  [[nodiscard]] BondedLane* least_loaded(Mask usable, std::size_t bytes, Clock::time_point now) noexcept;
  void add_load(BondedLane& lane, std::size_t bytes, Clock::time_point now) noexcept {
    lane.load.add(bytes, now);
    lane.last_pick = ++picks_;
  }

  /// The lane now has something that it must be seen to deliver.
  void note_post(BondedLane& lane) noexcept {
    lane.signs.has_posted = true;
    if (!is_watched) watch();
  }
  void watch() noexcept;
  void schedule() noexcept { worker.schedule(pump_); }
  void queue_note(BondedLane& lane, wire::NoteKind kind, Bytes body = {});

  /// There is a use for more lanes, if the control plane has asked to hear of one.
  void note_demand() noexcept {
    if (!std::exchange(wants_demand, false)) return;
    has_demand = true;
    report_change();
  }

  // Events for the channel. See `Bonds` for their room.

  void report(std::uint32_t kind, const void* data, std::uint32_t length = 0) noexcept {
    worker.report({kind, length, owner_, data});
  }
  /// For work that has had room set aside.
  void report_done(Work& work, std::uint32_t kind = HEDDLE_EVENT_COMPLETED, std::uint32_t length = 0) noexcept {
    worker.give_up_room(1);
    report(kind, &work, length);
  }
  void report_copy(heddle_event_kind kind, std::vector<std::byte> bytes) {
    worker.report_copy(kind, owner_, std::move(bytes));
    schedule();
  }
  /// Has the control plane look at the lanes.
  void report_change() noexcept;
  /// Ends the whole connection.
  void fail(heddle_cause cause, std::string_view why) noexcept;
  void reject(std::string_view why) noexcept { fail(HEDDLE_CAUSE_NONSENSE, why); }
  /// Memory cannot be registered on a lane that needs it. That may be because its card has just died, so this gives up
  /// only when the lane has had time to be dropped.
  void note_refusal(BondedLane& lane, Clock::time_point& since) noexcept;
  /// Something was under way on this lane, and on so many in a row that were lost. In the end that is no fault of
  /// theirs.
  void note_repeat(unsigned times, const BondedLane& lane) noexcept;
  [[nodiscard]] bool has_suspect() const noexcept {
    return std::ranges::any_of(all, [](const BondedLane& lane) { return lane.is_open() && lane.is_suspect(); });
  }
  [[nodiscard]] bool has_waited_long(Clock::time_point& since) noexcept;

  Link& link;
  Bonds& worker;
  const bool fails_over;      ///< Otherwise its lanes share one rail, nothing is kept, and the loss of any ends it.
  std::list<BondedLane> all;  ///< By serial.
  /// It carries all that is ordered, until it has stopped at both ends. Then the oldest open lane takes over.
  BondedLane* main = nullptr;
  std::vector<RailInfo> ports;
  BondWatcher* watcher = nullptr;  ///< Null during the handshake, and after the end.

  std::uint64_t received = 0;  ///< Messages, in order.
  bool has_ended = false;      ///< It has failed, or been disconnected.
  bool is_watched = false;
  bool wants_demand = true;
  bool has_demand = false;
  bool has_change = false;  ///< Until the control plane has looked.

 private:
  void* owner_;
  Pump& pump_;
  std::uint64_t picks_ = 0;
  std::unique_ptr<heddle_error> error_;
};

}  // namespace heddle::detail
