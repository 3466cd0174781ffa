#include "match/tag_table.hpp"

#include <deque>
#include <list>
#include <map>
#include <random>

#include "support/checks.hpp"

namespace heddle::test {
namespace {

struct Keyed : detail::TagLink {
  [[nodiscard]] detail::TagKey key() const noexcept {
    ++looks;
    return {tag, 0, source};
  }

  Tag tag = 0;
  EndpointId source = 0;
  static inline std::size_t looks = 0;
};

}  // namespace

TEST_CASE("the tag table gives each key's oldest item, whichever are removed, and whatever its size") {
  std::mt19937_64 random(4);
  std::deque<Keyed> items;
  std::map<std::pair<Tag, EndpointId>, std::list<Keyed*>> model;
  detail::TagTable<Keyed> table;
  for (int step = 0; step < 50'000; ++step) {
    const Tag tag = random() % 300 << 40;
    const EndpointId source = random() % 3;
    std::list<Keyed*>& queue = model[{tag, source}];
    if (queue.empty() || random() % 5 < 3) {
      table.add(*queue.emplace_back(&items.emplace_back(Keyed{{}, tag, source})));
    } else {
      const auto leaving = std::next(queue.begin(), static_cast<long>(random() % queue.size()));
      table.remove(**leaving);
      queue.erase(leaving);
    }
    if (step % 10'000 == 9000) {
      // Few enough are left for the first buckets, or for the smallest mapping.
      for (auto& [key, others] : model) {
        while (!others.empty() && key.first >> 40 >= (step < 20'000 ? 5U : 50U)) {
          table.remove(*others.back());
          others.pop_back();
        }
      }
      table.shrink();
    }
    REQUIRE(table.oldest({tag, 0, source}) == (queue.empty() ? nullptr : queue.front()));
  }
}

TEST_CASE("among 100,000 items a lookup compares a few keys, whether they share a tag, a source or both") {
  constexpr std::size_t count = 100'000;
  for (const auto& [tag_step, source_step] : {std::pair<Tag, EndpointId>{1, 0}, {Tag{1} << 32, 0}, {0, 1}, {0, 0}}) {
    std::vector<Keyed> items(count);
    detail::TagTable<Keyed> table;
    for (std::size_t i = 0; i < count; ++i) table.add(items[i] = {{}, i * tag_step, i * source_step});
    Keyed::looks = 0;
    for (std::size_t i = 0; i < count; ++i) {
      REQUIRE(table.oldest({items[i].tag, 0, items[i].source}) != nullptr);
      REQUIRE(table.oldest({~i, 0, i}) == nullptr);
    }
    CHECK(Keyed::looks < 4 * count);
  }
}

}  // namespace heddle::test
