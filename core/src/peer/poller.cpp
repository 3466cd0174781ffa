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
  entry.poll = rail.calls().poll;
  entry.handle = rail.handle();
  entries_.splice(entries_.end(), opened);
  return rail;
}

Poller::Entry& Poller::entry_of(const Channel& channel) noexcept {
  return *std::ranges::find_if(entries_,
                               [&](const Entry& entry) { return entry.rail && &*entry.rail == &channel.link.rail(); });
}

void Poller::add(const std::shared_ptr<Channel>& channel, const Address& local, bool is_dialler,
                 heddle_address& address) {
  Entry& entry = entry_of(*channel);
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

/// This may be in the middle of a walk over them, so one that leaves the list still leads to the rest.
void Poller::list_rails_in_use() noexcept {
  first_ = {};
  Entry* in_use = nullptr;
  for (Entry& entry : entries_) {
    entry.next = in_use;
    if (!entry.channels.empty()) first_ = *(in_use = &entry);
  }
}

void Poller::close() noexcept {
  next_ = end_;
  for (Entry& entry : entries_) {
    for (const auto& [address, channel] : entry.channels) channel->drop_in_flight();
    entry.rail.reset();
    entry.channels.clear();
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
    const auto last_owner = entry_of(*channel).channels.extract(channel);
    list_rails_in_use();
    channel->on_released();
  }
}

[[gnu::noinline]] void Poller::finish_batch() noexcept { handle_batch(matcher_, handlers_); }

std::size_t Poller::poll_others() noexcept {
  std::size_t count = 0;
  for (const Entry* entry = first_.next; entry; entry = entry->next) {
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
  for (const Entry& entry : entries_) count += entry.channels.empty() ? 0 : poll_aside(entry);
  return count;
}

void Poller::poll_until_empty() noexcept {
  // One empty poll proves little, since a provider may have spent it on part of a message. Other peers may never let
  // up.
  constexpr int empty_polls = 3;
  constexpr int most_polls = 1024;
  for (const Entry& entry : entries_) {
    if (entry.channels.empty()) continue;
    if (const auto look_everywhere = entry.rail->calls().look_everywhere) look_everywhere(entry.handle);
    for (int polls = 0, empty = 0; polls < most_polls && empty < empty_polls; ++polls) {
      empty = poll_aside(entry) != 0 ? 0 : empty + 1;
    }
  }
}

void Poller::poll_idle_rails() noexcept {
  for (Entry& entry : entries_) {
    if (entry.rail && entry.channels.empty()) poll_aside(entry);
  }
}

}  // namespace heddle::detail
