#include "match/unexpected_queue.hpp"

#include <algorithm>
#include <span>

#include "memory/record_heap.hpp"

namespace heddle::detail {
namespace {

constexpr std::size_t entries_in_chunk = 1024;

/// Nothing if that is not known after `limit` messages.
template <class Messages>
std::optional<Unexpected*> scan(Messages& messages, Match match, std::size_t limit) noexcept {
  for (Unexpected& message : messages) {
    if (message.is_selected_by(match)) return &message;
    if (--limit == 0) return std::nullopt;
  }
  return nullptr;
}

}  // namespace

void Unexpected::move(void* from, void* to) noexcept {
  auto& moved = move_record<Unexpected, ByAge, BySource>(from, to, static_cast<Unexpected*>(from)->size);
  for (IndexEntry* entry = moved.entries; entry; entry = entry->next) entry->message = &moved;
}

Unexpected* UnexpectedQueue::search(Match match, PeersMessages* peers) noexcept {
  const auto scan_up_to = [&](std::size_t limit) {
    return peers ? scan(*peers, match, limit) : scan(all_, match, limit);
  };
  const std::span indexes(indexes_.data(), index_count_);
  const auto found = std::ranges::find_if(
      indexes, [&](const Index& each) { return each.mask == match.mask && each.by_sender == (peers != nullptr); });
  if (found == indexes.end()) {
    if (const std::optional<Unexpected*> near = scan_up_to(longest_scan + 1)) return *near;
  }
  Index& index = found != indexes.end() ? *found : add_index(match.mask, peers != nullptr);
  if (index.last_serial != last_serial_ && !catch_up(index)) return *scan_up_to(SIZE_MAX);
  const IndexEntry* entry = table_.oldest({match.tag & match.mask, match.mask, peers ? peers->front().sender : 0});
  return entry ? entry->message : nullptr;
}

UnexpectedQueue::Index& UnexpectedQueue::add_index(Tag mask, bool by_sender) noexcept {
  if (index_count_ == most_indexes) drop_indexes();
  return indexes_[index_count_++] = {mask, by_sender, 0};
}

/// Adds the messages that have come since the index was last used. False if memory runs out.
bool UnexpectedQueue::catch_up(Index& index) noexcept {
  auto next = all_.end();
  while (next != all_.begin() && std::prev(next)->serial > index.last_serial) --next;
  for (; next != all_.end(); ++next) {
    if (!spare_ && !add_spare_entries()) return false;
    IndexEntry& entry = *std::exchange(spare_, spare_->next);
    ++entries_in_use_;
    entry.message = &*next;
    entry.index = &index;
    entry.next = std::exchange(next->entries, &entry);
    table_.add(entry);
    index.last_serial = next->serial;
  }
  index.last_serial = last_serial_;
  return true;
}

bool UnexpectedQueue::add_spare_entries() noexcept try {
  std::byte* const chunk = chunks_.emplace_back(map_pages(entries_in_chunk * sizeof(IndexEntry))).get();
  for (std::size_t i = 0; i < entries_in_chunk; ++i) {
    spare_ = ::new (chunk + i * sizeof(IndexEntry)) IndexEntry{.next = spare_};
  }
  return true;
} catch (const std::exception&) {
  return false;
}

void UnexpectedQueue::unindex(Unexpected& message) noexcept {
  while (IndexEntry* entry = message.entries) {
    table_.remove(*entry);
    message.entries = std::exchange(entry->next, std::exchange(spare_, entry));
    --entries_in_use_;
  }
}

void UnexpectedQueue::drop_indexes() noexcept {
  for (Unexpected& message : all_) unindex(message);
  index_count_ = 0;
}

void UnexpectedQueue::shrink() noexcept {
  if (chunks_.size() <= 1 || entries_in_use_ > chunks_.size() * entries_in_chunk / 4) return;
  drop_indexes();
  spare_ = nullptr;
  chunks_.clear();
  table_.shrink();
}

}  // namespace heddle::detail
