#pragma once

#include <array>

#include "link/link.hpp"
#include "memory/record_heap.hpp"

namespace heddle::detail {

/// The memory of the messages that a worker keeps, each charged to its sender's budget or, once that connection has
/// stopped, to the worker's leftovers. `allocate`, `keep` and `tidy` may move any record that is not pinned.
class MessageStore final : RecordHeap::Mover {
 public:
  /// Whose record it is: the matcher's, or the handlers'.
  enum Type : std::uint8_t { tagged, active };
  /// For each type, what moves a record down to an address that may overlap it.
  using Movers = std::array<void (*)(void* from, void* to) noexcept, 2>;

  MessageStore(const Movers& movers, Activity& activity, Meter& leftovers, Log& log) noexcept
      : movers_(movers), activity_(activity), leftovers_(leftovers), log_(log) {}

  /// Which of its sender's credits a message has spent.
  enum class Credit : std::uint8_t { bytes, offer, none };

  /// Room for a record of `record_size` bytes, with a copy of `body` after it. Null if the connection has failed
  /// instead.
  [[gnu::always_inline]] void* keep(Link& link, Type type, std::size_t record_size, Bytes body,
                                    Credit credit) noexcept {
    auto* record = static_cast<std::byte*>(heap_.allocate(record_size + body.size(), type));
    if (!record || !charge(link, body.size(), credit)) [[unlikely]]
      return fail_to_keep(link, record, body.size());
    copy(record + record_size, body);
    return record;
  }

  /// False if the peer had no credit for a message of this size.
  static bool charge(Link& link, std::size_t body_size, Credit credit) noexcept {
    Credits& credits = link.credits();
    if (!(credit == Credit::offer ? credits.keep_offer() : credits.keep(wire::cost_of(body_size)))) return false;
    link.meter.unexpected_bytes.add(wire::cost_of(body_size));
    return true;
  }
  /// For one whose connection has stopped.
  void charge_leftovers(std::size_t body_size) noexcept { leftovers_.unexpected_bytes.add(wire::cost_of(body_size)); }

  /// `link` is null if it has stopped.
  void release(Link* link, void* record, std::size_t body_size, Credit credit) noexcept {
    const std::size_t cost = wire::cost_of(body_size);
    (link ? link->meter : leftovers_).unexpected_bytes.subtract(cost);
    if (link && credit == Credit::bytes) link->credits().let_go(cost);
    if (link && credit == Credit::offer) link->credits().let_offer_go();
    deallocate(record);
  }

  /// A pinned record that is charged to nobody. Null if memory has run out.
  void* allocate_pinned(std::size_t size) noexcept;
  void shrink(void* record, std::size_t size) noexcept { heap_.shrink(record, size); }
  void deallocate(void* record) noexcept {
    if (!heap_.try_cache(record)) [[unlikely]]
      free(record);
  }
  /// For a record that the caller's code is about to see.
  static void pin(void* record) noexcept { RecordHeap::pin(record); }

  /// `link` has stopped.
  void inherit(Link& link) noexcept;

  /// Returns to the system the memory that has not been needed for a while. True if it has just returned the last.
  bool tidy() noexcept;
  /// When a worker that is about to sleep must wake to `tidy`. A turn is requested if that changes.
  Clock::time_point next_tidy() noexcept;
  /// Returns all that it can now.
  void trim() noexcept { heap_.compact(); }

 private:
  void move(RecordHeap::Type type, void* from, void* to) noexcept override { movers_[type](from, to); }
  [[gnu::cold]] void* fail_to_keep(Link& link, void* record, std::size_t size) noexcept;
  void free(void* record) noexcept;

  RecordHeap heap_{*this};
  Movers movers_;
  Activity& activity_;
  Meter& leftovers_;
  Log& log_;
  Clock::time_point next_trim_;
  bool may_oversleep_ = false;  ///< The worker was told that it need not wake.
};

}  // namespace heddle::detail
