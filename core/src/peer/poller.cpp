#include "peer/poller.hpp"

#include "memory/context_memory.hpp"

namespace heddle::detail {

Rail* Poller::find(const Candidate& candidate, const Address& local) noexcept {
  const auto found = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return entry.rail && entry.rail->serves(candidate.name, local); });
  return found == entries_.end() ? nullptr : &*found->rail;
}

Rail& Poller::add_rail(Transport transport, const std::function<void(Rail&)>& on_open) {
  std::list<Entry> opened(1);
  Entry& entry = opened.front();
  Rail& rail = entry.rail.emplace(environment_, std::move(transport));
  on_open(rail);
  entry.poller = this;
  entry.poll = rail.calls().poll;
  entry.handle = rail.handle();
  entries_.splice(entries_.end(), opened);
  return rail;
}

Poller::Entry& Poller::entry_of(const Rail& rail) noexcept {
  return *std::ranges::find_if(entries_, [&](const Entry& entry) { return entry.rail && &*entry.rail == &rail; });
}

void Poller::add(const std::shared_ptr<Channel>& channel, const Address& local, bool is_dialler,
                 heddle_address& address) {
  Entry& entry = entry_of(channel->link.rail());
  entry.channels.emplace(channel.get(), channel);
  try {
    environment_.memory().with_room(&entry.rail->memory().cache(), ContextMemory::queues,
                                    [&] { channel->link.lane.create(channel.get(), local, is_dialler, address); });
  } catch (...) {
    entry.channels.erase(channel.get());
    throw;
  }
  list_rails_in_use();
}

void Poller::expect_bonds_on(const Rail& rail) noexcept {
  Entry& entry = entry_of(rail);
  entry.handle = reinterpret_cast<heddle_transport*>(&entry);
  entry.poll = [](heddle_transport* handle, heddle_event* events, std::size_t capacity) {
    auto& own = *reinterpret_cast<Entry*>(handle);
    return own.poller->poll_through_bonds(own, events, capacity);
  };
  list_rails_in_use();
}

void Poller::add_lane(Rail& rail, const std::function<void()>& create) {
  environment_.memory().with_room(&rail.memory().cache(), ContextMemory::queues, create);
  ++entry_of(rail).further_lanes;
  expect_bonds_on(rail);
}

void Poller::add_pipelines(Pipelines& pipelines) {
  Entry& entry = entries_.emplace_front();
  entry.handle = reinterpret_cast<heddle_transport*>(&pipelines);
  entry.poll = [](heddle_transport* handle, heddle_event* events, std::size_t /*capacity*/) -> std::size_t {
    if (reinterpret_cast<Pipelines*>(handle)->poll() == 0) return 0;
    *events = {.kind = HEDDLE_EVENT_MOVED};
    return 1;
  };
  list_rails_in_use();
}

std::size_t Poller::poll_through_bonds(Entry& entry, heddle_event* events, std::size_t capacity) noexcept {
  if (bonds_.has_events()) return bonds_.take_events(events, capacity);
  bonds_.begin_poll();
  const std::size_t count = entry.rail->calls().poll(entry.rail->handle(), events, capacity);
  for (const heddle_event& event : std::span(events, count)) {
    if (BondedLane* const lane = BondedLane::of(event.owner)) {
      if (event.kind == HEDDLE_EVENT_RELEASED && --entry.further_lanes == 0) list_rails_in_use();
      lane->bond.on_event(*lane, event);
    } else if (Bond* const bond =
                   event.kind == HEDDLE_EVENT_MOVED ? nullptr : static_cast<Channel*>(event.owner)->link.bond) {
      bond->on_event(bond->first_lane(), event);
    } else {
      bonds_.report(event);
    }
  }
  bonds_.run_pumps();
  if (count != 0 && !bonds_.has_events()) bonds_.report({.kind = HEDDLE_EVENT_MOVED});
  return bonds_.has_events() ? bonds_.take_events(events, capacity) : 0;
}

/// This may be in the middle of a walk over them, so one that leaves the list still leads to the rest.
void Poller::list_rails_in_use() noexcept {
  first_ = {};
  Entry* in_use = nullptr;
  for (Entry& entry : entries_) {
    entry.next = in_use;
    if (entry.is_in_use()) first_ = *(in_use = &entry);
  }
}

void Poller::close() noexcept {
  next_ = end_;
  // A bond has leases on every rail that it uses.
  for (const Entry& entry : entries_) {
    for (const auto& [address, channel] : entry.channels) channel->drop_in_flight();
  }
  bonds_.close();
  for (Entry& entry : entries_) entry.rail.reset();
  for (Entry& entry : entries_) {
    entry.channels.clear();
    entry.further_lanes = 0;
    entry.is_open = false;
  }
  list_rails_in_use();
}

void Poller::on_other_event(const heddle_event& event) noexcept {
  auto* const channel = static_cast<Channel*>(event.owner);
  if (event.kind == HEDDLE_EVENT_RETURNED) {
    channel->on_work_returned(*static_cast<Work*>(const_cast<void*>(event.data)));
  } else if (event.kind == HEDDLE_EVENT_CONNECTED) {
    channel->on_connected();
  } else if (event.kind == HEDDLE_EVENT_CONTROL) {
    channel->on_control({static_cast<const char*>(event.data), event.length});
  } else if (event.kind == HEDDLE_EVENT_FAILED) {
    channel->on_failed(*static_cast<const heddle_error*>(event.data));
  } else if (event.kind == HEDDLE_EVENT_RELEASED) {
    const auto has_it = [&](const Entry& entry) { return entry.channels.contains(channel); };
    const auto last_owner = std::ranges::find_if(entries_, has_it)->channels.extract(channel);
    list_rails_in_use();
    channel->on_released();
  } else if (event.kind == event_atomic_lost) {
    channel->on_atomic_lost(*static_cast<Work*>(const_cast<void*>(event.data)), static_cast<LostAtomic>(event.length));
  }
}

[[gnu::noinline]] void Poller::finish_batch() noexcept { handle_batch(matcher_, handlers_); }

std::size_t Poller::poll_others() noexcept {
  std::size_t count = 0;
  for (const Entry* entry = first_.next; entry && entry->is_open; entry = entry->next) {
    count += fetch_batch(*entry);
    finish_batch();
  }
  return count;
}

/// Active messages are queued meanwhile. If a handler has interrupted a batch, the rest of that comes first.
std::size_t Poller::poll_aside(const Entry& entry) noexcept {
  const std::size_t allowance = handlers_.suspend();
  std::size_t count = end_ - next_;
  finish_batch();
  count += fetch_batch(entry);
  finish_batch();
  handlers_.allow(allowance);
  return count;
}

std::size_t Poller::poll() noexcept {
  std::size_t count = 0;
  for (const Entry& entry : entries_) count += entry.is_in_use() ? poll_aside(entry) : 0;
  return count;
}

void Poller::poll_until_empty() noexcept {
  // One empty poll proves little, since a provider may have spent it on part of a message. Other peers may never let
  // up.
  constexpr int empty_polls = 3;
  constexpr int most_polls = 1024;
  for (const Entry& entry : entries_) {
    if (!entry.is_in_use()) continue;
    if (const auto look_everywhere = entry.rail ? entry.rail->calls().look_everywhere : nullptr)
      look_everywhere(entry.rail->handle());
    for (int polls = 0, empty = 0; polls < most_polls && empty < empty_polls; ++polls) {
      empty = poll_aside(entry) != 0 ? 0 : empty + 1;
    }
  }
}

void Poller::poll_idle_rails() noexcept {
  for (Entry& entry : entries_) {
    if (entry.rail && !entry.is_in_use()) poll_aside(entry);
  }
}

}  // namespace heddle::detail
