#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>

namespace heddle::detail {

/// Finds, in one peer's list of records, the one that stands for an offer. Few offers are ever recalled, so records are
/// indexed only when one is looked for.
///
/// A record joins its list at the back, with `is_indexed` clear. `IdOf` gives its sender's id for the offer, or nothing
/// if the record is no offer.
template <class Record, std::optional<std::uint64_t> (*IdOf)(Record&) noexcept>
class OfferIndex {
 public:
  /// Throws if memory runs out.
  template <class Records>
  Record* find(Records& records, std::uint64_t id) {
    for (auto next = records.rbegin(); next != records.rend() && !next->is_indexed; ++next) {
      if (const std::optional<std::uint64_t> its = IdOf(*next)) {
        if (!by_id_) by_id_ = std::make_unique<Table>();
        by_id_->emplace(*its, &*next);
      }
      next->is_indexed = true;
    }
    if (!by_id_) return nullptr;
    const auto found = by_id_->find(id);
    return found == by_id_->end() ? nullptr : found->second;
  }

  /// Before the record goes, or ceases to be an offer.
  void forget(Record& record) noexcept {
    if (record.is_indexed) [[unlikely]]
      replace(record, &record, nullptr);
  }
  void note_move(const void* from, Record& record) noexcept {
    if (record.is_indexed) replace(record, from, &record);
  }
  void clear() noexcept { by_id_.reset(); }

 private:
  using Table = std::unordered_map<std::uint64_t, Record*>;

  [[gnu::noinline]] void replace(Record& record, const void* before, Record* after) noexcept {
    const std::optional<std::uint64_t> id = IdOf(record);
    if (!id || !by_id_) return;
    const auto found = by_id_->find(*id);
    // A peer may have used one id twice.
    if (found == by_id_->end() || found->second != before) return;
    after ? void(found->second = after) : void(by_id_->erase(found));
    if (by_id_->empty()) clear();
  }

  std::unique_ptr<Table> by_id_;
};

}  // namespace heddle::detail
