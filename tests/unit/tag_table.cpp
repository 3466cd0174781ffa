#include "protocol/tag_table.hpp"

#include <deque>

#include "support/checks.hpp"

namespace heddle::test {

TEST_CASE("items with one tag come out oldest first, however often the table has grown") {
  struct Item : detail::Hook<Item> {
    Match match{0};
    int age = 0;
  };
  constexpr int count = 20'000;
  constexpr int tags = 997;
  const auto tag_for = [](int age) { return Tag(age % tags) << 40; };
  const auto any = [](const Item&) { return true; };
  std::deque<Item> items(count);
  detail::TagTable<Item, Item> table;
  for (int age = 0; age < count; ++age) {
    items[age].match = tag_for(age);
    items[age].age = age;
    table.add(items[age]);
  }
  CHECK(table.find(1, any) == nullptr);
  CHECK(table.find(0, [](const Item& item) { return item.age > 0; })->age == tags);
  for (int age = 0; age < count; ++age) {
    Item* oldest = table.find(tag_for(age), any);
    REQUIRE(oldest == &items[age]);
    table.remove(*oldest);
  }
  CHECK(table.find(0, any) == nullptr);
}

}  // namespace heddle::test
