#include "heddle/settings.hpp"

#include <algorithm>
#include <fstream>
#include <set>

#include "config/table.hpp"
#include "heddle/context.hpp"
#include "scratch.hpp"
#include "support/checks.hpp"

namespace heddle::test {
namespace {

std::string plain(std::string_view key, std::string_view value) { return Settings().set(key, value).get(key); }

Status refusal(std::string_view key, std::string_view value) {
  return thrown_by([&] { plain(key, value); });
}

}  // namespace

TEST_CASE("values are read as people write them") {
  CHECK(plain("provider", " Verbs , OFI:tcp ") == "verbs,ofi:tcp");
  CHECK(plain("verbs.path", "MLX5") == "mlx5");
  CHECK(plain("verbs.device", "Mlx5_0") == "Mlx5_0");
  CHECK(plain("protocol.one_sided", "No") == "false");
  CHECK(plain("protocol.one_sided", "yes") == "true");
  CHECK(plain("protocol.rendezvous_threshold", "Auto") == "auto");
  for (const char* size : {"65536", "64k", "64K", "64 KiB", "64kB", "0.0625M"}) {
    CHECK(plain("memory.copy_limit", size) == "65536");
  }
  CHECK(plain("close.timeout", "1.5 s") == "1500000000ns");
  CHECK(plain("verbs.pkey", "0x8001") == "32769");
  CHECK(plain("wait.spin", "0") == "0ns");
  CHECK(plain("memory.odp", "Yes") == "on");
  CHECK(plain("memory.cache", "false") == "off");
  CHECK(plain("verbs.mtu", "4k") == "4096");
}

TEST_CASE("every default, in its plain and its readable form, is a value that can be set again") {
  const Settings defaults;
  for (const auto& entry : defaults.entries()) {
    CHECK(plain(entry.key, entry.value) == entry.value);
    CHECK(plain(entry.key, entry.readable) == entry.value);
  }
}

TEST_CASE("a bad value is refused with what was expected") {
  CHECK(refusal("verbs.path", "fast") == Mentions{"auto|mlx5|generic"});
  CHECK(refusal("verbs.port", "0") == Mentions{"from 1 to 255, or auto"});
  CHECK(refusal("memory.copy_limit", "2G") == Mentions{"to 1 GiB"});
  CHECK(refusal("close.timeout", "5") == Mentions{"with its unit"});
  CHECK(refusal("close.timeout", "0x10000000") == Mentions{"with its unit"});
  CHECK(refusal("protocol.one_sided", "maybe") == Mentions{"true or false"});
  for (const char* list : {"", "verbs,", "auto,verbs", "../evil", "ofi:", "ofi:tcp:x"}) {
    CHECK(refusal("provider", list) == Code::invalid_setting);
  }
  CHECK(refusal("memory.cache", "yes") == Mentions{"auto|manual|off"});
  CHECK(refusal("log.level", "0") == Mentions{"debug|info"});
  CHECK(refusal("verbs.device", std::string("mlx5_0\0x", 8)) == Mentions{"control character"});
  CHECK(refusal("memory.copy_limit", "64\u202fKiB") == Mentions{"It has a no-break space (U+202F)"});
}

TEST_CASE("an unknown key is refused with the nearest that there is") {
  CHECK(refusal("verbs.pth", "") == Mentions{"Did you mean verbs.path?"});
  CHECK(refusal("verbs.gid-index", "") == Mentions{"Did you mean verbs.gid_index?"});
  CHECK(refusal("mtu", "") == Mentions{"Did you mean verbs.mtu?"});
  CHECK(refusal("protocol.copy_limit", "") == Mentions{"Did you mean memory.copy_limit?"});
  CHECK(refusal("verbs.provider", "") == Mentions{"Did you mean provider? In a file it goes above"});
  CHECK(refusal("memory.how_much_there_is", "") == Mentions{"The nearest is memory."});
}

TEST_CASE("a size is exact, or it is refused") {
  CHECK(parse_size("65537") == 65537);
  CHECK(parse_size("1MiB") == 1 << 20);
  CHECK(parse_size("18446744073709551615") == ~std::uint64_t{0});
  for (const char* bad :
       {"", "K", "-1", "1X", "1.000", "1,000", "0.1K", "1..5K", "18446744073709551616", "16777216T"}) {
    CAPTURE(std::string(bad));
    CHECK(thrown_by([&] { parse_size(bad); }) == Code::invalid_argument);
  }
}

TEST_CASE("the file overrides the defaults, the environment the file, and code the environment") {
  Scratch scratch;
  scratch.write("heddle.toml", "\xef\xbb\xbfprovider = ['verbs', 'ofi']\r\n[verbs]\r\npath = 'mlx5'\r\nmtu = 1024\r\n");
  scratch.set("HEDDLE_VERBS_PATH", "generic");
  scratch.set("HEDDLE_VERBS_MTU", "");
  Settings settings = Settings::load();
  CHECK(settings.get("provider") == "verbs,ofi");
  CHECK(settings.get("verbs.mtu") == "1024");
  CHECK(settings.get("verbs.path") == "generic");
  CHECK(std::ranges::find(settings.entries(), "verbs.mtu", &Settings::Entry::key)->origin == "heddle.toml:4");
  CHECK(settings.set("verbs.path", "auto").get("verbs.path") == "auto");
  CHECK(Settings().get("verbs.path") == "auto");

  scratch.write("other.toml", "provider = 'ofi'");
  scratch.set("HEDDLE_CONFIG", "other.toml");
  CHECK(Settings::load().get("provider") == "ofi");
  CHECK(Settings::load("heddle.toml").get("provider") == "verbs,ofi");
}

TEST_CASE("only a file that was named may choose code to load") {
  for (const std::string line : {"plugin.path = '.'", "Plugin = {PATH = ['/a']}", "'plugin.path' = '/a'",
                                 "provider = [shm, Owl:tcp]", "plugin.owl.library = ./evil.so"}) {
    CAPTURE(line);
    Scratch scratch;
    scratch.write("heddle.toml", "\n" + line);
    const Status fault = thrown_by([] { Settings::load(); });
    CHECK(fault == Code::invalid_setting);
    CHECK(fault == Mentions{"heddle.toml:2: "});
    CHECK(fault == Mentions{"set HEDDLE_CONFIG=heddle.toml, or give the heddle command -c heddle.toml"});
    CHECK(thrown_by([] { Settings::load("heddle.toml"); }) == Code::ok);
    scratch.set("HEDDLE_CONFIG", "heddle.toml");
    CHECK(thrown_by([] { Settings::load(); }) == Code::ok);
  }
  for (const std::string providers : {"auto", "shm,verbs,ofi:tcp"}) {
    const Scratch scratch;
    scratch.write("heddle.toml", "plugin.path = ''\nprovider = " + providers);
    CHECK(Settings::load().get("provider") == providers);
  }
}

TEST_CASE("a file's relative plugin folders start from the file, not from the current folder") {
  const Scratch scratch;
  for (const char* folder : {"etc", "a:b"}) fs::create_directory(folder);
  for (const char* file : {"etc/h.toml", "a:b/h.toml"})
    scratch.write(file, "plugin.path = ['.', '/a', '', 'lib:../c']");
  const std::string etc = fs::current_path() / "etc/";
  CHECK(Settings::load("etc/h.toml").get("plugin.path") == etc + ":/a::" + etc + "lib:" + etc + "../c");
  CHECK(thrown_by([] { Settings::load("a:b/h.toml"); }) == Mentions{"whose name has a colon"});
}

TEST_CASE("a context does not follow its program into another folder to look for plugins") {
  const Scratch scratch;
  const std::string first = fs::current_path() / "lib";
  const Context context(Settings().set("plugin.path", ":lib:"));
  fs::create_directories("later/lib");
  for (const char* file : {"later/heddle-shm.so", "later/lib/heddle-shm.so"}) scratch.write(file, "no library");
  fs::current_path("later");
  CHECK(context.devices().at(0).problem == Mentions{"no heddle-shm.so in " + first + " or /"});
}

TEST_CASE("a device is auto, which is no choice, or a name without spaces") {
  for (const std::string key : {"verbs.device", "ofi.device"}) {
    CAPTURE(key);
    CHECK(from_file(key + " = auto", key) == Settings().get(key));
    CHECK(Settings().set(key, "mlx5_0").set(key, " AUTO ").get(key) == "");
    CHECK(plain(key, " auto0 ") == "auto0");
    CHECK(file_fault("\n" + key + " = mlx5_0 // my card") ==
          Mentions{"heddle.toml:2: " + key + " cannot be \"mlx5_0 // my card\": expected auto, or a device's name"});
    CHECK(refusal(key, "mlx5\u00a00") == Mentions{"no space"});
  }
}

TEST_CASE("an unknown variable is a warning, and a bad one an error") {
  Scratch scratch;
  scratch.set("HEDDLE_PROVDER", "ofi");
  const Settings settings = Settings::load();
  REQUIRE(settings.warnings().size() == 1);
  CHECK(settings.warnings()[0] == Mentions{"Did you mean HEDDLE_PROVIDER?"});
  scratch.set("HEDDLE_VERBS_PORT", "first");
  CHECK(thrown_by([] { Settings::load(); }) == Mentions{"HEDDLE_VERBS_PORT: verbs.port cannot be \"first\""});
}

TEST_CASE("a plugin's own settings come from a file, the environment and code, and follow the others in order") {
  Scratch scratch;
  scratch.write("heddle.toml", "[plugin]\npath = '/a'\n[plugin.Pigeon]\nwing_span = 1\nloft = North Tower");
  scratch.set("HEDDLE_PLUGIN_PIGEON_WING_SPAN", "2");
  Settings settings = Settings::load("heddle.toml").set("plugin.owl.hoots", "3 K");
  std::string listed;
  for (const auto& entry : std::span(settings.entries()).subspan(detail::all_settings().size())) {
    listed += entry.key + "=" + entry.value + " from " + entry.origin + "\n";
  }
  CHECK(listed ==
        "plugin.owl.hoots=3 K from code\nplugin.pigeon.loft=North Tower from heddle.toml:5\n"
        "plugin.pigeon.wing_span=2 from HEDDLE_PLUGIN_PIGEON_WING_SPAN\n");
  CHECK(settings.warnings().empty());
  CHECK(settings.get("Plugin.Owl.Hoots") == "3 K");
  CHECK(thrown_by([&] { (void)settings.get("plugin.owl.age"); }) == Mentions{"is not set"});
  const auto add_too_many = [&] {
    for (int i = 0; i < 254; ++i) settings.set("plugin.owl.k" + std::to_string(i), "");
  };
  CHECK(thrown_by(add_too_many) == Mentions{"at most 256"});
}

TEST_CASE("a slip in one of Heddle's keys is not taken for a plugin's own") {
  CHECK(refusal("plugin.pth", "") == Mentions{"Did you mean plugin.path?"});
  CHECK(refusal("plugin.verbs.mtu", "") == Mentions{"Did you mean verbs.mtu?"});
  for (const char* key : {"vrebs.mtu", "plugins.owl.age", "plugin.path.x", "plugin.owl.", "plugin..age",
                          "plugin.owl.a.b", "plugin.barn_owl.age", "plugin.owl.a-b"}) {
    CAPTURE(std::string(key));
    CHECK(refusal(key, "") == Mentions{"unknown setting"});
  }
  Scratch scratch;
  for (const char* name : {"HEDDLE_PLUGIN_PTH", "HEDDLE_PLUGIN_PATH_2", "HEDDLE_PLUGIN_SHM_RING_SIZE"}) {
    scratch.set(name, "1");
  }
  CHECK(Settings::load().warnings().size() == 3);
}

TEST_CASE("the manual lists every setting once with its default, and no other") {
  std::multiset<std::string> rows;
  std::ifstream page(HEDDLE_SETTINGS_PAGE);
  bool is_in_table = false;
  for (std::string line; std::getline(page, line);) {
    // A row up to its meaning.
    if (is_in_table && line.starts_with("| ")) rows.insert(line.substr(0, line.find('|', line.find('|', 1) + 1)));
    is_in_table = line.starts_with("| Key |") || (is_in_table && line.starts_with('|'));
  }
  for (const detail::Setting& setting : detail::all_settings()) {
    const std::string initial = setting.initial.empty() ? "none" : "`" + std::string(setting.initial) + "`";
    const std::string row = "| `" + std::string(setting.key) + "` | " + initial + " ";
    CHECK_MESSAGE(rows.erase(row) == 1, "docs/settings.md needs one row that starts with ", row);
  }
  for (const std::string& row : rows) FAIL_CHECK("docs/settings.md has a row that matches no setting: ", row);
}

}  // namespace heddle::test
