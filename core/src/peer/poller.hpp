#pragma once

#include <algorithm>
#include <array>
#include <list>
#include <optional>
#include <unordered_map>

#include "peer/channel.hpp"
#include "pipeline/pipelines.hpp"

namespace heddle::detail {

/// Keeps a worker's rails, polls those that have a lane, and hands each event to its channel.
class Poller {
 public:
  /// `device` is the worker's own choice, if it has one.
  Poller(Environment& environment, std::string device, Matcher& matcher, Handlers& handlers, Activity& activity)
      : matcher_(matcher),
        handlers_(handlers),
        environment_(environment),
        device_(std::move(device)),
        bonds_(activity) {}

  [[nodiscard]] const std::string& device() const noexcept { return device_; }
  /// The open rail that serves the candidate from this address, or null.
  Rail* find(const Candidate& candidate, const Address& local) noexcept;
  /// `on_open` may throw to have it closed again. Throws `Error`.
  Rail& add_rail(Transport transport, const std::function<void(Rail&)>& on_open);
  /// Creates the channel's connection and gives its address. The channel lives until the provider has released that.
  /// Throws `Error`.
  void add(const std::shared_ptr<Channel>& channel, const Address& local, bool is_dialler, heddle_address& address);
  /// From now on the rail's events pass through the bonds, so that those of other rails pay nothing for that.
  void expect_bonds_on(const Rail& rail) noexcept;
  /// Has `create` make a further lane of a bond, and polls its rail until that is released. Throws `Error`.
  void add_lane(Rail& rail, const std::function<void()>& create);
  /// From now on they are polled like a rail, so that a worker with none pays nothing. Throws if memory runs out.
  void add_pipelines(Pipelines& pipelines);
  [[nodiscard]] Bonds& bonds() noexcept { return bonds_; }
  /// Ends what the providers still hold, and closes them. Every channel must have been stopped.
  void close() noexcept;

  /// Handles one batch of events from each rail that has a lane, and returns how many in all. Only this poll runs
  /// handlers, so it must not be called from one. The caller names the worker's parts again, which spares each event
  /// two loads.
  [[gnu::always_inline]] std::size_t poll_for_turn(Matcher& matcher, Handlers& handlers) noexcept {
    const std::size_t count = fetch_batch(first_);
    if (count != 0) handle_batch(matcher, handlers);
    return first_.next ? count + poll_others() : count;
  }
  /// A batch has up to `most` events from now on, but at least 8 fit.
  void limit_batches(std::size_t most) noexcept { capacity_ = std::clamp<std::size_t>(most, 8, events_.size()); }
  /// Like `poll_for_turn`, from anywhere but an event.
  std::size_t poll() noexcept;
  /// Handles all that has arrived so far.
  void poll_until_empty() noexcept;
  /// A rail with no lane has nothing to report, but may have chores of its own.
  void poll_idle_rails() noexcept;

  template <class Visit>
  void for_each_rail(Visit visit) {
    for (Entry& entry : entries_) {
      if (entry.rail) visit(*entry.rail);
    }
  }

 private:
  static constexpr std::size_t most_events = Bonds::most_polled;

  struct Entry;

  /// How to poll a rail, and the next one that has a lane.
  struct Polled {
    decltype(heddle_provider::poll) poll = [](heddle_transport*, heddle_event*, std::size_t) { return std::size_t{0}; };
    heddle_transport* handle = nullptr;
    Entry* next = nullptr;
  };

  /// It outlives its rail, since a handler may destroy the worker in the middle of a poll.
  struct Entry : Polled {
    [[nodiscard]] bool is_in_use() const noexcept {
      return !channels.empty() || further_lanes != 0 || (is_open && !rail);
    }

    Poller* poller = nullptr;
    /// Those whose first lane is on it, or was.
    std::unordered_map<const Channel*, std::shared_ptr<Channel>> channels;
    std::size_t further_lanes = 0;
    std::optional<Rail> rail;  ///< Empty for the pipelines.
    bool is_open = true;
  };

  [[gnu::always_inline]] std::size_t fetch_batch(const Polled& rail) noexcept {
    const std::size_t count = rail.poll(rail.handle, events_.data(), capacity_);
    if (count == 0) return 0;
    next_ = events_.data();
    end_ = next_ + count;
    return count;
  }

  /// The place in the batch is a member, so that a poll from inside a handler can finish the batch first.
  [[gnu::always_inline]] void handle_batch(Matcher& matcher, Handlers& handlers) noexcept {
    while (next_ != end_) {
      const heddle_event* const event = next_++;
      auto* const channel = static_cast<Channel*>(event->owner);
      if (event->kind == HEDDLE_EVENT_MESSAGE) [[likely]] {
        channel->on_message(static_cast<const std::byte*>(event->data), event->length, matcher, handlers);
      } else if (event->kind == HEDDLE_EVENT_COMPLETED) {
        channel->on_work_done(*static_cast<Work*>(const_cast<void*>(event->data)));
      } else {
        on_other_event(*event);
      }
    }
  }

  void finish_batch() noexcept;
  std::size_t poll_others() noexcept;
  std::size_t poll_aside(const Entry& entry) noexcept;
  void on_other_event(const heddle_event& event) noexcept;
  std::size_t poll_through_bonds(Entry& entry, heddle_event* events, std::size_t capacity) noexcept;
  Entry& entry_of(const Rail& rail) noexcept;
  void list_rails_in_use() noexcept;

  Polled first_;  ///< A copy, to save the hot path a step.
  std::size_t capacity_ = most_events;
  const heddle_event* next_ = nullptr;
  const heddle_event* end_ = nullptr;
  Matcher& matcher_;
  Handlers& handlers_;
  std::array<heddle_event, most_events> events_{};
  Environment& environment_;
  std::string device_;
  Bonds bonds_;
  std::list<Entry> entries_;
};

}  // namespace heddle::detail
