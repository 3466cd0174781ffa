#include "heddle/settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <set>

#include "config/table.hpp"
#include "support/checks.hpp"

namespace heddle::test {
namespace {

namespace fs = std::filesystem;

/// Works in an empty folder of its own, and takes back the variables that it set.
class Scratch {
 public:
  Scratch() : home_(fs::current_path()), folder_((fs::temp_directory_path() / "heddle-XXXXXX").string()) {
    REQUIRE(::mkdtemp(folder_.data()) != nullptr);
    fs::current_path(folder_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    for (const char* name : variables_) ::unsetenv(name);
    fs::current_path(home_);
    fs::remove_all(folder_);
  }

  void write(const char* name, std::string_view text) const { std::ofstream(fs::path(folder_) / name) << text; }
  void set(const char* name, const char* value) { ::setenv(variables_.emplace_back(name), value, 1); }

 private:
  fs::path home_;
  std::string folder_;
  std::vector<const char*> variables_;
};

std::string plain(std::string_view key, std::string_view value) { return Settings().set(key, value).get(key); }

Status refusal(std::string_view key, std::string_view value) {
  return thrown_by([&] { plain(key, value); });
}

Status file_fault(std::string_view text) {
  const Scratch scratch;
  scratch.write("heddle.toml", text);
  return thrown_by([] { Settings::load(); });
}

std::string from_file(std::string_view text, std::string_view key) {
  const Scratch scratch;
  scratch.write("heddle.toml", text);
  return Settings::load().get(key);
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
  CHECK(plain("memory.copy_limit", "\u00a064\u202fKiB\u200b") == "65536");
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
}

TEST_CASE("an unknown key is refused with the nearest that there is") {
  CHECK(refusal("verbs.pth", "") == Mentions{"Did you mean verbs.path?"});
  CHECK(refusal("verbs.gid-index", "") == Mentions{"Did you mean verbs.gid_index?"});
  CHECK(refusal("mtu", "") == Mentions{"Did you mean verbs.mtu?"});
  CHECK(refusal("protocol.copy_limit", "") == Mentions{"Did you mean memory.copy_limit?"});
  CHECK(refusal("verbs.provider", "") == Mentions{"Did you mean provider? In a file it goes above"});
  CHECK(refusal("memory.how_much_there_is", "") == Mentions{"The nearest is memory."});
}

TEST_CASE("a file's values need no quotes, and may have curly ones") {
  for (const char* value : {"64k", "64 KiB # or \"more\"", "65_536", "0x1_0000", "065536", "\u201c64K\u201d",
                            "\u201864K\u2019", "\u201e64K\u201c", "\u201c64K\"", "\u00a064\u00a0KiB", "65536#"}) {
    CAPTURE(std::string(value));
    CHECK(from_file(std::string("memory.pool_spare = ") + value, "memory.pool_spare") == "65536");
  }
  CHECK(from_file("provider = [Verbs, ofi:tcp,]", "provider") == "verbs,ofi:tcp");
  CHECK(from_file("provider = [\n  \u201cshm\u201d, # first\n  'ofi',\n]", "provider") == "shm,ofi");
  CHECK(from_file("# gr\xf6\xdf"
                  "er\rverbs = {device = 'a'}\r",
                  "verbs.device") == "a");
  CHECK(from_file("ofi.device = 1.10", "ofi.device") == "1.10");
}

TEST_CASE("what a file has in straight quotes is taken as it is") {
  CHECK(from_file("plugin.path = \"/o\u2019b\u00a0\u201cc\u201d \\\" #1\"", "plugin.path") ==
        "/o\u2019b\u00a0\u201cc\u201d \" #1");
  CHECK(from_file("plugin.path = [\n'/a=b',\n'/c\\'\n]", "plugin.path") == "/a=b:/c\\");
}

TEST_CASE("a value without quotes whose meaning is in doubt is refused") {
  for (const char* line : {"plugin.path = /opt/c#/lib", "verbs.device = mlx5_0 ; the first",
                           "verbs.device =", "verbs.device = \u201cmlx5_0", "verbs.device = a verbs.port = 1"}) {
    CAPTURE(std::string(line));
    CHECK(file_fault(line) == Mentions{"heddle.toml:1: not valid TOML"});
  }
  CHECK(file_fault("verbs.send_queue = 1.024") == Mentions{"cannot be \"1.024\""});
  CHECK(file_fault("verbs.send_queue = 1,024") == Mentions{"cannot be \"1,024\""});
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

TEST_CASE("a fault in a file names the file and the line") {
  CHECK(file_fault("\n[verbs]\nmtu = 1500") == Mentions{"heddle.toml:3: verbs.mtu cannot be \"1500\""});
  CHECK(file_fault("\nprovder = 'ofi'") ==
        Mentions{"heddle.toml:2: unknown setting \"provder\". Did you mean provider?"});
  CHECK(file_fault("\r\n\r\nprovider verbs") == Mentions{"heddle.toml:3: not valid TOML"});
  CHECK(file_fault("wait.spin = 5\nclose.timeout = 5") == Mentions{"heddle.toml:1: wait.spin"});
  CHECK(file_fault("[verbs]\npath = mlx5\n[Verbs]\nPath = generic") ==
        Mentions{"heddle.toml:4: verbs.path is already set on line 2"});
  CHECK(file_fault("verbs.port = [1]") == Mentions{"takes no list"});
  CHECK(file_fault(std::string("p\0r\0", 4)) == Mentions{"Save it as UTF-8"});
  CHECK(file_fault("\xff\xfep") == Mentions{"Save it as UTF-8"});
  CHECK(thrown_by([] { Settings::load("/no/such.toml"); }) == Mentions{"/no/such.toml: No such file"});
  CHECK(thrown_by([] { Settings::load("/"); }) == Mentions{"Is a directory"});
  CHECK(thrown_by([] { Settings::load("/dev/zero"); }) == Mentions{"at most 1 MiB"});
}

TEST_CASE("a file that nests without end is refused with its line, before it can exhaust the stack or memory") {
  const auto repeated = [](std::string_view part, int times = 100'000) {
    std::string text;
    while (times-- > 0) text += part;
    return text;
  };
  const std::string key = repeated("a.") + "a";
  for (const std::string& line :
       {key + " = 1", "[" + key + "]", "[[" + key + "]]", "x = {" + key + " = 1}", "x = [{" + key + " = 1}]",
        repeated("'=' . ") + "a = 1", repeated(R"("\",#".)") + "a = 1", "x = {y = '''it's'''', " + key + " = 1}",
        R"(x = {y = """\""" " """, z = '\', w = "", )" + key + " = 1}"}) {
    CAPTURE(line.substr(0, 50));
    CHECK(file_fault("wait.spin = 0#it's\n" + line) == Mentions{"heddle.toml:2: a key is more than 8 levels deep"});
  }
  CHECK(file_fault("x = '''\n'\n'''\n" + key + " = 1") == Mentions{"heddle.toml:4: a key is"});
  CHECK(file_fault("x = 'a'#it's\n" + key + " = 1") == Mentions{"heddle.toml:2: a key is"});
  CHECK(file_fault("\nx = " + repeated("[")) == Mentions{"heddle.toml:2: lists or tables are more than 8"});
  CHECK(file_fault("\nx = " + repeated("{a.b = ")) == Mentions{"heddle.toml:2: lists or tables"});
  CHECK(file_fault("x = " + repeated("[{a = [\n")) == Mentions{"heddle.toml:3: lists or tables"});
  CHECK(file_fault("\n[" + repeated("a") + "]\nb = 1") == Mentions{"heddle.toml:2: a key has more than 256 bytes"});
  CHECK(file_fault("plugin.path = [['/a']]") == Mentions{"heddle.toml:1: plugin.path takes a flat list"});
  CHECK(file_fault("a.b.c.d.e.f.g.h = [[[[[[[[1]]]]]]]]") == Mentions{"unknown setting"});
  CHECK(from_file("# " + key + "\nplugin.path = " + key, "plugin.path") == key);
  CHECK(from_file("plugin.path = '" + repeated("[{") + "'", "plugin.path") == repeated("[{"));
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
  Settings settings = Settings::load().set("plugin.owl.hoots", " 3 K ");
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
