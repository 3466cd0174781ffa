#pragma once

#include <optional>
#include <vector>

#include "base/list.hpp"
#include "match/receive_queue.hpp"
#include "wire/messages.hpp"

namespace heddle::detail {

struct Source;
struct ByAge;     ///< The list of all unexpected messages.
struct BySource;  ///< The list of one peer's.
struct IndexEntry;

/// A message that came before its receive. Its body follows it in memory.
struct Unexpected : Hook<ByAge>, Hook<BySource> {
  [[nodiscard]] bool is_selected_by(Match match) const noexcept { return ((tag ^ match.tag) & match.mask) == 0; }
  [[nodiscard]] Bytes body() const noexcept { return {reinterpret_cast<const std::byte*>(this + 1), size}; }
  [[nodiscard]] wire::Offer offer() const noexcept { return wire::read_whole<wire::Offer>(body().data()); }
  [[nodiscard]] Received summary() const noexcept { return {tag, is_offer ? offer().length : size, sender, immediate}; }

  /// For the store, when it compacts. `to` may overlap the message.
  static void move(void* from, void* to) noexcept;

  Tag tag;
  EndpointId sender;
  Source* source;  ///< Null once its connection has stopped.
  std::uint64_t serial;
  IndexEntry* entries;
  std::uint32_t immediate;
  std::uint32_t size : 24;  ///< No message has more than 2 MiB.
  bool is_offer : 1;
  bool is_indexed : 1;  ///< See `OfferIndex`.
};

/// A message's place in one index.
struct IndexEntry : TagLink {
  struct Index {
    Tag mask;
    bool by_sender;
    std::uint64_t last_serial;  ///< Later messages are not in it yet.
  };

  [[nodiscard]] TagKey key() const noexcept {
    return {message->tag & index->mask, index->mask, index->by_sender ? message->sender : 0};
  }

  Unexpected* message;
  const Index* index;
  IndexEntry* next;  ///< Of the same message, or among the spare ones.
};

/// A worker's messages that wait for a receive.
///
/// They wait in a FIFO. Once a receive has to pass more than a few, they are indexed for its mask, so that such
/// receives take constant time.
class UnexpectedQueue {
 public:
  using PeersMessages = List<Unexpected, BySource>;

  /// So that a message with all its entries takes less than three times what it is charged. Other masks are compared in
  /// turn, until that has cost more than building the indexes anew.
  static constexpr std::size_t most_indexes = 4;

  [[nodiscard]] bool empty() const noexcept { return all_.empty(); }
  [[nodiscard]] Unexpected& oldest() noexcept { return all_.front(); }

  void push(Unexpected& message, PeersMessages& senders) noexcept {
    message.serial = ++last_serial_;
    message.entries = nullptr;
    all_.push_back(message);
    senders.push_back(message);
  }

  /// The oldest message that `match` selects, among one peer's or, if `peers` is null, among all.
  Unexpected* find(Match match, PeersMessages* peers) noexcept {
    if (peers ? peers->empty() : all_.empty()) return nullptr;
    Unexpected& first = peers ? peers->front() : all_.front();
    return first.is_selected_by(match) ? &first : search(match, peers);
  }

  void remove(Unexpected& message) noexcept {
    unlink<ByAge>(message);
    leave<BySource>(message);
    if (message.entries) [[unlikely]]
      unindex(message);
  }

  /// Returns the indexes' memory to the system if most of it is spare.
  void shrink() noexcept;

 private:
  using Index = IndexEntry::Index;

  Unexpected* search(Match match, PeersMessages* peers) noexcept;
  bool catch_up(Index& index) noexcept;
  bool add_spare_entries() noexcept;
  void unindex(Unexpected& message) noexcept;
  void drop_indexes() noexcept;

  List<Unexpected, ByAge> all_;
  std::uint64_t last_serial_ = 0;
  std::size_t index_count_ = 0;
  std::size_t compared_ = 0;  ///< Messages, for masks that found no room for an index.
  std::array<Index, most_indexes> indexes_{};
  TagTable<IndexEntry> table_;
  IndexEntry* spare_ = nullptr;
  std::size_t entries_in_use_ = 0;
  std::vector<Mapping> chunks_;  ///< Pages of its own, since the C library may never return what is freed to it.
};

}  // namespace heddle::detail
