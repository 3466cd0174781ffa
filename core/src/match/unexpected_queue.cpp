#include "match/unexpected_queue.hpp"

#include <algorithm>

#include "match/source.hpp"
#include "memory/record_heap.hpp"

namespace heddle::detail {
namespace {

constexpr std::size_t entries_in_chunk = 1024;

// Replacing an entry of an index costs about as much as comparing so many messages.
constexpr std::size_t comparisons_for_entry = 64;

/// Nothing if that is not known when `left`, which counts down, has reached 0.
template <class Messages>
std::optional<Unexpected*> scan(Messages& messages, Match match, std::size_t& left) noexcept {
  for (Unexpected& message : messages) {
    if (message.is_selected_by(match)) return &message;
    if (--left == 0) return std::nullopt;
  }
  return nullptr;
}

}  // namespace

void Unexpected::move(void* from, void* to) noexcept {
  auto& moved = move_record<Unexpected, ByAge, BySource>(from, to, static_cast<Unexpected*>(from)->size);
  for (IndexEntry* entry = moved.entries; entry; entry = entry->next) entry->message = &moved;
  if (moved.source) moved.source->unexpected_offers.note_move(from, moved);
}

Unexpected* UnexpectedQueue::search(Match match, PeersMessages* peers) noexcept {
  const auto scan_up_to = [&](std::size_t& left) {
    return peers ? scan(*peers, match, left) : scan(all_, match, left);
  };
  Index* const end = indexes_.data() + index_count_;
  Index* index = std::find_if(indexes_.data(), end, [&](const Index& each) {
    return each.mask == match.mask && each.by_sender == (peers != nullptr);
  });
  if (index == end) {
    const bool is_full = index_count_ == most_indexes;
    const std::size_t worth = comparisons_for_entry * entries_in_use_;
    // An exact tag always gets its index.
    const std::size_t limit =
        longest_scan + 1 + (is_full && match.mask != ~Tag{0} ? worth - std::min(worth, compared_) : 0);
    std::size_t left = limit;
    const std::optional<Unexpected*> found = scan_up_to(left);
    if (is_full) compared_ += limit - left;
    if (found) return *found;
    if (is_full) drop_indexes();
    index = &(indexes_[index_count_++] = {match.mask, peers != nullptr, 0});
  }
  if (std::size_t all = SIZE_MAX; index->last_serial != last_serial_ && !catch_up(*index)) return *scan_up_to(all);
  const IndexEntry* entry = table_.oldest({match.tag & match.mask, match.mask, peers ? peers->front().sender : 0});
  return entry ? entry->message : nullptr;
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
  index_count_ = compared_ = 0;
}

void UnexpectedQueue::shrink() noexcept {
  if (chunks_.size() <= 1 || entries_in_use_ > chunks_.size() * entries_in_chunk / 4) return;
  drop_indexes();
  spare_ = nullptr;
  chunks_.clear();
  table_.shrink();
}

}  // namespace heddle::detail
