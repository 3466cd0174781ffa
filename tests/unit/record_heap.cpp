#include "memory/record_heap.hpp"

#include <sys/mman.h>

#include <cstring>
#include <map>
#include <random>
#include <set>

#include "memory/range.hpp"
#include "support/checks.hpp"

namespace heddle::test {
namespace {

/// Keeps records within a budget as the message store does, checks their bytes, and asks the kernel what is resident.
class HeapUser final : detail::RecordHeap::Mover {
 public:
  static constexpr std::size_t budget = 4 << 20;
  struct Record {
    std::size_t size;
    std::uint8_t filling;
    bool is_pinned;
  };

  /// False if the budget has no room for it.
  bool add(std::size_t size, bool is_pinned) {
    if (spent_ + cost_of(size, is_pinned) > budget) return false;
    spent_ += cost_of(size, is_pinned);
    const auto filling = static_cast<std::uint8_t>(++added_ % 251);
    auto* start = static_cast<std::byte*>(heap.allocate(size, filling));
    if (!start || reinterpret_cast<std::uintptr_t>(start) % 8 != 0) FAIL("a bad address");
    if (is_pinned) detail::RecordHeap::pin(start);
    std::memset(start, filling, size);
    note(start, {size, filling, is_pinned});
    return true;
  }

  auto remove(std::map<std::byte*, Record>::iterator place) {
    const auto& [start, record] = *place;
    if (*start != std::byte{record.filling} || std::memcmp(start, start + 1, record.size - 1) != 0)
      FAIL("a record has changed");
    spent_ -= cost_of(record.size, record.is_pinned);
    if (!heap.try_cache(start)) heap.deallocate(start);
    return records.erase(place);
  }

  /// Halves each record that is pinned.
  void shrink_pinned() {
    for (auto& [start, record] : records) {
      if (!record.is_pinned || record.size < 128) continue;
      spent_ -= record.size / 2;
      heap.shrink(start, record.size -= record.size / 2);
    }
  }

  void remove_all() {
    while (!records.empty()) remove(records.begin());
  }

  /// Removes all that it can without opening a gap that would fit `size`.
  void leave_gaps_under(std::size_t size) {
    const std::byte* last_end = nullptr;
    for (auto place = records.begin(); place != records.end();) {
      const auto next = std::next(place);
      if (last_end && next != records.end() && static_cast<std::size_t>(next->first - last_end) < size) {
        remove(place);
      } else {
        last_end = place->first + place->second.size;
      }
      place = next;
    }
  }

  /// Two periods without a need.
  void rest() {
    for (int period = 0; period < 2; ++period) {
      for (int trims = 0; !heap.trim(); ++trims) REQUIRE(trims < 100);
    }
  }

  /// Of the pages that have ever held a record.
  std::size_t resident() {
    std::erase_if(pages_, [](std::uintptr_t page) {
      unsigned char state = 0;
      return ::mincore(reinterpret_cast<void*>(page), 1, &state) != 0 || (state & 1) == 0;
    });
    return pages_.size() * detail::page_size();
  }

  detail::RecordHeap heap{*this};
  std::map<std::byte*, Record> records;
  std::size_t moves = 0;

 private:
  // An active message's record is smaller than a tagged one's, and is charged the same.
  static std::size_t cost_of(std::size_t size, bool is_pinned) { return size + (is_pinned ? 56 : 8); }

  void note(std::byte* start, Record record) {
    if (!records.emplace(start, record).second) FAIL("two records share an address");
    const detail::Range range = detail::Range::of({start, record.size}).pages();
    for (std::uintptr_t page = range.start; page < range.end; page += detail::page_size()) pages_.insert(page);
  }

  void move(detail::RecordHeap::Type type, void* from, void* to) noexcept override {
    const Record record = records.extract(static_cast<std::byte*>(from)).mapped();
    if (record.is_pinned || type != record.filling) FAIL_CHECK("a pinned record has moved, or lost its type");
    std::memmove(to, from, record.size);
    note(static_cast<std::byte*>(to), record);
    ++moves;
  }

  std::size_t spent_ = 0;
  std::size_t added_ = 0;
  std::set<std::uintptr_t> pages_;
};

/// Robson's sequence, which defeats any allocator that moves nothing: each size finds every gap just too small.
std::size_t most_resident_when_fragmented(HeapUser& user, bool is_pinned) {
  std::size_t most = 0;
  for (std::size_t size = is_pinned ? 72 : 120; size < (512 << 10); size *= 2) {
    user.leave_gaps_under(size);
    while (user.add(size, is_pinned)) {
    }
    most = std::max(most, user.resident());
  }
  return most;
}

}  // namespace

TEST_CASE("records keep their bytes, and pinned ones their place, whatever comes, goes, shrinks and is compacted") {
  std::mt19937_64 random(7);
  HeapUser user;
  for (int round = 0; round < 40; ++round) {
    const std::size_t spread = std::size_t{1} << (6 + random() % 16);
    for (int count = 0; count < 3000 && user.add(64 + random() % spread, random() % 16 == 0); ++count) {
    }
    CHECK(user.resident() < 2 * HeapUser::budget + (1 << 20));
    user.shrink_pinned();
    const auto one_in = 2 + random() % 30;
    for (auto place = user.records.begin(); place != user.records.end();) {
      place = random() % one_in == 0 ? std::next(place) : user.remove(place);
    }
    if (random() % 4 == 0) user.rest();
  }
  CHECK(user.moves > 100);
  user.remove_all();
  user.heap.compact();
  CHECK(user.resident() == 0);
}

TEST_CASE("no order of sizes makes records that can move take twice their budget") {
  HeapUser user;
  CHECK(most_resident_when_fragmented(user, false) < 2 * HeapUser::budget);
  user.remove_all();
}

TEST_CASE("records that are pinned where they waste the most hold only their own pages, and only until they go") {
  HeapUser user;
  // The sequence gains about half a budget for each doubling of size up to a page, so larger pages waste more.
  CHECK(most_resident_when_fragmented(user, true) < HeapUser::budget * 7 / 2 * (detail::page_size() / 4096));
  std::size_t count = 0;
  for (auto place = user.records.begin(); place != user.records.end(); ++count) {
    place = count % 200 == 0 && place->second.size < 1000 ? std::next(place) : user.remove(place);
  }
  user.rest();
  CHECK(user.resident() <= 3 * user.records.size() * detail::page_size() + (128 << 10));
  CHECK(!user.heap.has_spare());
  user.remove_all();
  user.rest();
  CHECK(user.resident() <= (256 << 10));
}

TEST_CASE("a heap that is filled and emptied in every period keeps its pages") {
  for (const std::size_t size : {1000, 30'000, 300'000, 1'500'000}) {
    HeapUser user;
    for (int period = 0; period < 3; ++period) {
      while (user.add(size, false)) {
      }
      const std::size_t full = user.resident();
      user.remove_all();
      CHECK(user.heap.trim());
      CHECK(user.resident() == full);
    }
    CHECK(user.moves == 0);
  }
}

}  // namespace heddle::test
