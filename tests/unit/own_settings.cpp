// The settings that a plugin declares.
#include "plugin/own_settings.hpp"

#include "support/checks.hpp"

namespace heddle::test {
namespace {

using Declarations = std::vector<heddle_own_setting>;

const Declarations of_owl = {{"plugin.owl.name", HEDDLE_VALUE_TEXT},
                             {"plugin.owl.diet", HEDDLE_VALUE_CHOICE, "Mice", "mice|voles"},
                             {"plugin.owl.awake", HEDDLE_VALUE_BOOLEAN, "no"},
                             {"plugin.owl.eggs", HEDDLE_VALUE_COUNT, "auto", "auto", 1, 12},
                             {"plugin.owl.load", HEDDLE_VALUE_SIZE, "1K", nullptr, 0, 4096},
                             {"plugin.owl.nap", HEDDLE_VALUE_TIME, "1ms", nullptr, 0, 1'000'000'000}};

/// The values that the plugin would read, each followed by a comma.
std::string values_for(const Settings& settings, const Declarations& declarations = of_owl) {
  static heddle_own_settings table;
  table = {sizeof table, declarations.data(), declarations.size()};
  detail::OwnSettings own(settings);
  own.adopt("owl", {.extension = [](const char*) -> const void* { return &table; }});
  CHECK(own.find("plugin.owl.other") == nullptr);
  std::string values;
  for (const heddle_own_setting& each : declarations) values.append(own.find(each.key)).append(",");
  return values;
}

Status objection_to(const char* key, const char* value, const Declarations& declarations = of_owl) {
  return thrown_by([&] { values_for(Settings().set(key, value, "here"), declarations); });
}

}  // namespace

TEST_CASE("a plugin reads its own settings, or their defaults, in plain form") {
  Settings settings;
  CHECK(values_for(settings) == ",mice,false,auto,1024,1000000ns,");
  settings.set("plugin.owl.name", "Ann").set("plugin.owl.diet", "VOLES").set("plugin.owl.awake", "on");
  settings.set("plugin.owl.eggs", "0xa").set("plugin.owl.load", "1.5 KiB").set("plugin.owl.nap", "2us");
  CHECK(values_for(settings) == "Ann,voles,true,10,1536,2000ns,");
}

TEST_CASE("a plugin reads its text as it was given") {
  CHECK(values_for(Settings().set("plugin.owl.name", " Ann\n\tOwl "), {of_owl[0]}) == " Ann\n\tOwl ,");
}

TEST_CASE("a key that a plugin lacks, or a bad value, is refused with its origin") {
  CHECK(objection_to("plugin.owl.eggs", "13") == Mentions{"here: plugin.owl.eggs cannot be \"13\": expected a whole"});
  CHECK(objection_to("plugin.owl.egs", "1") == Mentions{"here: unknown setting \"plugin.owl.egs\""});
  CHECK(objection_to("plugin.owl.egs", "1") == Mentions{"plugin.owl.eggs"});
  CHECK(objection_to("plugin.owl.eggs", "1", {}) == Mentions{"The plugin owl has none"});
  CHECK(objection_to("plugin.pigeon.eggs", "13") == Code::ok);
}

TEST_CASE("a plugin cannot declare one of Heddle's keys, an unknown kind or a bad default") {
  CHECK(objection_to("wait.spin", "0", {{"verbs.mtu"}}) == Mentions{"declares \"verbs.mtu\""});
  CHECK(objection_to("wait.spin", "0", {{nullptr}}) == Code::provider_unavailable);
  CHECK(objection_to("wait.spin", "0", {{"plugin.owl.x", 6}}) == Code::provider_unavailable);
  CHECK(objection_to("wait.spin", "0", {{"plugin.owl.x", HEDDLE_VALUE_COUNT, "1"}}) ==
        Mentions{"the default of the plugin owl: plugin.owl.x cannot be \"1\""});
}

}  // namespace heddle::test
