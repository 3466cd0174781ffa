#include "config/file.hpp"

#include <fcntl.h>
#include <toml++/toml.h>

#include <cerrno>
#include <sstream>

#include "base/descriptor.hpp"
#include "base/failure.hpp"
#include "config/values.hpp"

namespace heddle::detail {
namespace {

constexpr std::size_t max_file_size = 1 << 20;

std::string read_file(const std::string& file) {
  const auto refuse = [&] {
    throw Error(Code::invalid_setting, system_failure(errno, "cannot read the settings file " + file).message());
  };
  const Descriptor fd(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!fd) refuse();
  std::string text;
  char block[4096];
  while (const ssize_t count = ::read(fd.get(), block, sizeof block)) {
    if (count < 0 && errno != EINTR) refuse();
    if (count > 0) text.append(block, static_cast<std::size_t>(count));
    if (text.size() > max_file_size) {
      raise(Code::invalid_setting, "{}: a settings file may have at most {}", file, size_text(max_file_size));
    }
  }
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    raise(Code::invalid_setting, "{}: the file is UTF-16. Save it as UTF-8", file);
  }
  return text;
}

std::string text_of(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* number = node.as_integer()) return std::to_string(number->get());
  std::ostringstream text;
  node.visit([&](const auto& value) { text << value; });
  return text.str();
}

void apply_table(Settings& settings, const toml::table& table, const std::string& prefix, const std::string& file) {
  for (const auto& [name, node] : table) {
    const std::string key = prefix + lower(name.str());
    const std::string origin = fmt::format("{}:{}", file, node.source().begin.line);
    if (const auto* inner = node.as_table()) {
      apply_table(settings, *inner, key + ".", file);
    } else if (const auto* list = node.as_array()) {
      if (key != "provider" && key != "plugin.path") raise(Code::invalid_setting, "{}: {} takes no list", origin, key);
      std::vector<std::string> items;
      for (const toml::node& item : *list) items.push_back(text_of(item));
      settings.set(key, join(items, key == "provider" ? "," : ":"), origin);
    } else {
      settings.set(key, text_of(node), origin);
    }
  }
}

}  // namespace

void apply_file(Settings& settings, const std::filesystem::path& file) {
  const std::string name = file.string();
  const std::string text = read_file(name);
  try {
    apply_table(settings, toml::parse(text), "", name);
  } catch (const toml::parse_error& error) {
    raise(Code::invalid_setting, "{}:{}: not valid TOML: {}. Words and values with a unit need quotes, as in \"64K\"",
          name, error.source().begin.line, error.description());
  }
}

}  // namespace heddle::detail
