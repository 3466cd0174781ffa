// Where a secret comes from, and where it never goes.
#include "config/secret.hpp"

#include "unit/scratch.hpp"

namespace heddle::test {
namespace {

const std::string hex_secret = "f00dfeedc0ffee5ca1ab1e0ddba11ad5";

std::string secret_in(const Settings& settings) {
  std::vector<std::string> warnings;
  return detail::secret_of(settings, warnings);
}

std::string secret_saved_as(std::string_view text) {
  const Scratch scratch;
  scratch.write("key", text);
  return secret_in(Settings().set("security.secret_file", "key"));
}

Status secret_file_fault(std::string_view text) {
  return thrown_by([&] { secret_saved_as(text); });
}

}  // namespace

TEST_CASE("a secret file gives the same secret however an editor has saved it") {
  for (const char* before : {"", "\ufeff", "\n ", "\ufeff\t"}) {
    for (const char* after : {"", "\n", "\r\n", " \r\n\r\n"})
      CHECK(secret_saved_as(before + hex_secret + after) == hex_secret);
  }
  const std::string binary("\xff\xfe\0random\nbytes\0\x80\x81", 17);
  CHECK(secret_saved_as(binary) == binary);
}

TEST_CASE("a secret file that is empty, short, long, missing or UTF-16 is an error, and never no secret") {
  for (const char* blank : {"", "\r\n", "\ufeff"}) CHECK(secret_file_fault(blank) == Mentions{"key has 0 bytes"});
  CHECK(secret_file_fault("fifteen letters\n") == Mentions{"has 15 bytes, and a secret needs 16 to 4096"});
  CHECK(secret_file_fault(std::string(4097, 'x')) == Mentions{"has 4097 bytes"});
  CHECK(secret_file_fault(std::string(10'000, 'x')) == Mentions{"may have at most"});
  for (const char* end : {"", "\r\n"}) {
    std::string little = "\xff\xfe";
    std::string big = "\xfe\xff";
    for (const char letter : hex_secret + end) little += {letter, '\0'}, big += {'\0', letter};
    for (const std::string& text : {little, big}) CHECK(secret_file_fault(text) == Mentions{"is UTF-16"});
  }
  const Scratch scratch;
  for (const std::string name : {"absent", "."}) {
    const Status fault = thrown_by([&] { secret_in(Settings().set("security.secret_file", name)); });
    CHECK(fault == Code::invalid_setting);
    CHECK(fault == Mentions{"cannot read the secret file " + name});
  }
}

TEST_CASE("a secret of nothing but spaces is an error, and an empty one is none") {
  CHECK(thrown_by([] { Settings().set("security.secret", std::string(20, ' ')); }) == Mentions{"has 0 bytes"});
  CHECK(secret_in(Settings().set("security.secret", hex_secret).set("security.secret", "")) == "");
}

TEST_CASE("a relative secret file starts from the folder of the settings file that names it") {
  const Scratch scratch;
  fs::create_directory("etc");
  scratch.write("key", "the one in the current folder");
  scratch.write("etc/key", hex_secret);
  scratch.write("etc/heddle.toml", "[security]\nsecret_file = 'key'\n");
  Settings settings = Settings::load("etc/heddle.toml");
  CHECK(secret_in(settings) == hex_secret);
  settings.set("security.secret", hex_secret);
  CHECK(thrown_by([&] { secret_in(settings); }) == Mentions{"both security.secret and security.secret_file"});
}

TEST_CASE("a secret file that every user can read gives a warning") {
  const Scratch scratch;
  scratch.write("key", hex_secret);
  for (const bool is_public : {false, true}) {
    fs::permissions("key", static_cast<fs::perms>(is_public ? 0644 : 0640));
    std::vector<std::string> warnings;
    detail::secret_of(Settings().set("security.secret_file", "key"), warnings);
    CHECK(warnings.size() == (is_public ? 1 : 0));
  }
}

TEST_CASE("no entry or warning of the settings shows the secret") {
  Scratch scratch;
  scratch.set("HEDDLE_SECURITY_SECRET", hex_secret.c_str());
  scratch.set("HEDDLE_SECRET", hex_secret.c_str());
  const Settings settings = Settings::load();
  CHECK(settings.get("security.secret") == hex_secret);
  std::string shown = settings.warnings().at(0);
  for (const Settings::Entry& entry : settings.entries()) shown += entry.value + entry.readable + entry.origin;
  CHECK(shown == Mentions{"(hidden)"});
  CHECK_FALSE(shown == Mentions{"f00d"});
}

TEST_CASE("no error in a settings file quotes a secret") {
  for (std::string text : {"secret = '@",
                           "secret = \"@\\q\"",
                           "secret = '@' '@'",
                           "secret '@'",
                           "secret: @",
                           "secret = @=",
                           "secret = ['@']",
                           "secret = \u201c@\u201d",
                           "secret = 'f00d'",
                           "secret = 0xf00d",
                           "secret = '@'\nsecret = '@'",
                           "secrte = '@'",
                           "secret = '@'\nSecret = '@'",
                           "secret = '''\n@",
                           "secret = \"\"\"\n@\\f00d\\uf00x\"\"\"",
                           "secret =\n@",
                           "secret = '@\xff'",
                           "secret = '@\n@'",
                           "secret = 'abcdefgh\nf00d='",
                           "[verbs]\nsecret = @"}) {
    while (text.find('@') != std::string::npos) text.replace(text.find('@'), 1, hex_secret);
    CAPTURE(text);
    const Status fault = file_fault("[security]\n" + text + "\n");
    CHECK(fault == Mentions{"heddle.toml:"});
    CHECK_FALSE(fault == Mentions{"f00"});
  }
}

}  // namespace heddle::test
