// The plugin ABI grows, and old and new plugins and cores still meet.
#include <array>

#include "plugin/extension.hpp"
#include "plugin/loader.hpp"
#include "support/checks.hpp"

namespace heddle::test {
namespace {

/// An extension that provider.h does not have, in its first form and a later one.
struct Steering {
  std::size_t size;
  int (*add_rule)();
};
struct LaterSteering {
  std::size_t size;
  int (*add_rule)();
  int (*remove_rule)();
};

template <class Result, class... Arguments>
void make_present(Result (*&call)(Arguments...)) {
  call = [](Arguments...) { return Result(); };
}

heddle_provider table_offering(const void* steering) {
  static const void* offered = nullptr;
  offered = steering;
  heddle_provider table{.size = sizeof table, .abi = HEDDLE_PROVIDER_ABI};
  [](auto&... calls) { (make_present(calls), ...); }(table.list_devices, table.open, table.close,
                                                     table.create_connection, table.connect, table.disconnect,
                                                     table.send, table.poll);
  table.extension = [](const char* name) { return std::string_view(name) == "steering" ? offered : nullptr; };
  return table;
}

}  // namespace

TEST_CASE("a plugin's table may be older or newer than the core's, but not of another ABI") {
  const Steering steering{sizeof steering, [] { return 1; }};
  std::array<heddle_provider, 2> room{table_offering(&steering)};
  heddle_provider& table = room[0];
  table.size = sizeof room;
  CHECK(detail::extension_of<Steering>(detail::checked_table(&table, "it"), "steering").add_rule() == 1);
  table.size = offsetof(heddle_provider, extension);
  CHECK(!detail::extension_of<Steering>(detail::checked_table(&table, "it"), "steering").add_rule);
  table.size = offsetof(heddle_provider, poll);
  CHECK(thrown_by([&] { detail::checked_table(&table, "it"); }) == Mentions{"lacks the required call poll"});
  ++table.abi;
  CHECK(thrown_by([&] { detail::checked_table(&table, "it"); }) == Mentions{"built for plugin ABI 2"});
}

TEST_CASE("an extension may be absent, or older or newer than the core's") {
  LaterSteering steering{sizeof steering, [] { return 1; }, [] { return 2; }};
  const heddle_provider table = table_offering(&steering);
  CHECK(!detail::extension_of<Steering>(table, "other").add_rule);
  CHECK(detail::extension_of<Steering>(table, "steering").add_rule() == 1);
  CHECK(detail::extension_of<LaterSteering>(table, "steering").remove_rule() == 2);
  steering.size = sizeof(Steering);
  CHECK(detail::extension_of<LaterSteering>(table, "steering").add_rule() == 1);
  CHECK(!detail::extension_of<LaterSteering>(table, "steering").remove_rule);
}

}  // namespace heddle::test
