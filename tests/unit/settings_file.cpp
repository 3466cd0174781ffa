// How the text of a settings file is read.
#include <string>
#include <utility>

#include "scratch.hpp"

namespace heddle::test {
namespace {

using namespace std::string_literals;
using Examples = std::initializer_list<std::pair<std::string, std::string>>;

std::string repeated(std::string_view part, int times = 100'000) {
  std::string text;
  while (times-- > 0) text += part;
  return text;
}

}  // namespace

TEST_CASE("valid TOML is never altered") {
  for (const auto& [written, meant] : Examples{
           {"\" a \"", " a "},
           {"'\ta\u00a0'", "\ta\u00a0"},
           {"\"o\u2019b \u201cc\u201d \\\" #1\"", "o\u2019b \u201cc\u201d \" #1"},
           {R"("a\nb\u001b")", "a\nb\x1b"},
           {"'''\n/opt/arch=x86/lib\n'''", "/opt/arch=x86/lib\n"},
           {"'''\r\na = b # c\r\n\u201cd\u201d\u00a0= [e]'''", "a = b # c\n\u201cd\u201d\u00a0= [e]"},
           {"\"\"\"\na = \\\"\"\"\\\n  b = c\n\"\"\"\"", "a = \"\"\"b = c\n\""},
           {"-1_000", "-1000"},
           {"0x10", "16"},
           {"-9223372036854775808", "-9223372036854775808"},
           {"1_000.5", "1000.5"},
           {"1.10", "1.10"},
           {"0.1#", "0.1"},
           {"3.14159265358979323846e-10", "3.14159265358979323846e-10"},
           {"-inf", "-inf"},
           {"true", "true"},
           {"1979-05-27 07:32:00.1234567891-07:00", "1979-05-27 07:32:00.1234567891-07:00"},
           {"07:32:00", "07:32:00"},
       }) {
    // Alone, and among lines that are not TOML.
    for (const std::string other : {"", "wait.spin = 1 ms\r\n"}) {
      const std::string text = "\ufeff"s.append(other).append("plugin.owl.k = ").append(written).append("\r\n");
      CAPTURE(text);
      CHECK(from_file(text, "plugin.owl.k") == meant);
    }
  }
  CHECK(from_file("\ufeffplugin.owl = {z = 1.5, y = '\u20ac', k = 0.1, a = 2.5}", "plugin.owl.k") == "0.1");
  CHECK(from_file("plugin.path = '''\n/opt/arch=x86/lib\n'''", "plugin.path") == "/opt/arch=x86/lib\n");
  CHECK(from_file("plugin.path = [\n'/a=b ', # c = d\n'''\n/e=f''',\n'/g\\'\n]", "plugin.path") == "/a=b :/e=f:/g\\");
}

TEST_CASE("valid TOML that a setting cannot hold is refused") {
  CHECK(file_fault("plugin.owl.k = [1, 2]") == Mentions{"heddle.toml:1: plugin.owl.k takes no list"});
  CHECK(file_fault(R"(plugin.owl.k = "a\u0000b")") == Mentions{"expected text with no zero byte"});
}

TEST_CASE("a file's values need no quotes") {
  for (const std::string value :
       {"64k", "64 KiB # or \"more\"", "64\tKiB\t#", "65_536", "0x1_0000", "065536", "65536#"}) {
    CAPTURE(value);
    CHECK(from_file("memory.pool_spare = " + value + "\r\n", "memory.pool_spare") == "65536");
  }
  CHECK(from_file("provider = [Verbs, ofi:tcp,]") == "verbs,ofi:tcp");
  CHECK(from_file("plugin.owl.k = 1979-05-27T+07:32:00", "plugin.owl.k") == "1979-05-27T+07:32:00");
  CHECK(from_file("wait.spin=5 \u00b5s", "wait.spin") == "5000ns");
  CHECK(from_file("plugin.owl.k = \u00e9t\u00e9 1979-05", "plugin.owl.k") == "\u00e9t\u00e9 1979-05");
  CHECK(from_file("plugin.owl.j = '''\n[\n''' # it's\n'plugin'.owl.k = a, b", "plugin.owl.k") == "a, b");
}

TEST_CASE("a value without quotes whose meaning is in doubt is refused") {
  for (const char* line : {"plugin.path = /opt/c#/lib", "verbs.device = mlx5_0 ; the first",
                           "verbs.device =", "verbs.device = \u201cmlx5_0", "verbs.device = a verbs.port = 1",
                           "verbs = {device = a}", "provider = [shm,,ofi]"}) {
    CAPTURE(std::string(line));
    CHECK(file_fault(line) == Mentions{"heddle.toml:1: not valid TOML"});
  }
  CHECK(file_fault("verbs.send_queue = 1.024") == Mentions{"cannot be \"1.024\""});
  CHECK(file_fault("verbs.send_queue = 1,024") == Mentions{"cannot be \"1,024\""});
}

TEST_CASE("another encoding, curly quotes, odd spaces and odd line ends are refused with their line and cause") {
  for (const auto& [line, cause] : Examples{
           {"verbs.device = \u201cmlx5_0\u201d", "a curly quote (U+201C)"},
           {"verbs.device = \"mlx5_0\u201d", "a curly quote (U+201D)"},
           {"plugin.owl.k = \u2018a\u2019", "a curly quote (U+2018)"},
           {"provider = [shm, \u201eofi\u201c]", "a curly quote (U+201E)"},
           {"[\u201averbs\u2018]", "a curly quote (U+201A)"},
           {"plugin.owl.k = " + repeated("\u201c", 300'000), "a curly quote (U+201C)"},
           {"plugin.owl.k =\u00a0a", "a no-break space (U+00A0)"},
           {"plugin.owl.k = a\u200b", "a zero-width space (U+200B)"},
           {"memory.copy_limit = 64\u202fKiB", "a no-break space (U+202F)"},
           {"memory.copy_limit = '64\u2009KiB'", "a thin space (U+2009)"},
           {"verbs.device = 'mlx5_0\u200b'", "a zero-width space (U+200B)"},
           {"\u3000verbs.port = 1", "a wide space (U+3000)"},
           {"\ufeffverbs.port = 1", "a stray byte order mark"},
           {"verbs.device = a\rverbs.port = 1", "a carriage return with no line feed"},
           {"plugin.owl.k = a\r\r", "a carriage return with no line feed"},
           {"provider = [shm,\rofi]", "a carriage return with no line feed"},
           {"# a\rverbs.port = 1", "a carriage return with no line feed"},
           {"p\0r\0"s, "a zero byte, as text in UTF-16 has"},
           {"\xff\xfep\0"s, "Save the file as UTF-8"},
           {"# gr\xf6\xdf", "Save the file as UTF-8"},
           {"# 5\xb0", "Save the file as UTF-8"},
           {"\xa0verbs.port = 1", "Save the file as UTF-8"},
           {"plugin.owl.k = caf\xe9", "Save the file as UTF-8"},
       }) {
    CAPTURE(line.substr(0, 50));
    // The parser decodes 32 bytes at a time, and where they begin affects what it reports.
    for (int indent = 0; indent < (line.size() < 50 ? 32 : 1); ++indent) {
      const Status fault = file_fault(repeated(" ", indent) + "wait.spin = 1 ms\n" + line + "\nverbs.mtu = 1024\n");
      CHECK(fault == Mentions{"heddle.toml:2: "});
      CHECK(fault == Mentions{cause});
    }
  }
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
  CHECK(thrown_by([] { Settings::load("/no/such.toml"); }) == Mentions{"/no/such.toml: No such file"});
  CHECK(thrown_by([] { Settings::load("/"); }) == Mentions{"Is a directory"});
  CHECK(thrown_by([] { Settings::load("/dev/zero"); }) == Mentions{"at most 1 MiB"});
}

TEST_CASE("a file that nests without end is refused with its line, before it can exhaust the stack or memory") {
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
  CHECK(from_file("# " + key + "\nplugin.owl.k = " + key, "plugin.owl.k") == key);
  CHECK(from_file("plugin.owl.k = '" + repeated("[{") + "'", "plugin.owl.k") == repeated("[{"));
}

TEST_CASE("a file with keys or items without end is refused before the work for each can add up") {
  const std::string too_many = "the file has more than 4096 keys";
  CHECK(file_fault(repeated("a = b c\n")) == Mentions{"heddle.toml:4097: " + too_many});
  CHECK(file_fault(repeated("a.b.c=1\n")) == Mentions{"heddle.toml:1366: " + too_many});
  CHECK(file_fault(repeated("[[a]]\n")) == Mentions{too_many});
  CHECK(file_fault("provider = [" + repeated("a,") + "]") == Mentions{"heddle.toml:1: " + too_many});
  CHECK(file_fault(repeated("'", 1 << 20)) == Mentions{"heddle.toml:1: not valid TOML"});
  CHECK(file_fault("provider = " + repeated("shm,", 256) + "shm") == Mentions{"a list of at most 256 items"});
  CHECK(file_fault("plugin.path = " + repeated("a:", 256) + "a") == Mentions{"a list of at most 256 items"});

  std::string fullest = "provider = [" + repeated("shm,", 256) + "]\nplugin.path = [" + repeated("/a,", 256) + "]\n";
  for (int i = 0; i < 256; ++i) fullest += "plugin.owl.k" + std::to_string(i) + " = a b\n";
  CHECK(from_file(fullest + repeated("# a = b\n"), "plugin.owl.k255") == "a b");
}

}  // namespace heddle::test
