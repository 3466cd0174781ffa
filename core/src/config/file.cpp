#include "config/file.hpp"

#include <fcntl.h>
#include <iconv.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cerrno>
#include <sstream>

#include "base/descriptor.hpp"
#include "base/failure.hpp"
#include "config/nesting.hpp"
#include "config/spelling.hpp"
#include "config/table.hpp"
#include "config/values.hpp"

namespace heddle::detail {
namespace {

constexpr std::size_t max_file_size = 1 << 20;
// Each key holds a copy of its section's name, so without this a small file could fill any memory.
constexpr std::size_t max_key_size = 256;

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
  return text;
}

/// PowerShell and Notepad write UTF-16, with a mark at its start.
std::string as_utf8(std::string text, const std::string& file) {
  bool is_read = true;
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    std::string result(2 * text.size(), '\0');
    char* from = text.data();
    char* to = result.data();
    std::size_t unread = text.size();
    std::size_t room = result.size();
    if (iconv_t converter = ::iconv_open("UTF-8", "UTF-16"); reinterpret_cast<std::intptr_t>(converter) != -1) {
      ::iconv(converter, &from, &unread, &to, &room);
      ::iconv_close(converter);
    }
    is_read = unread == 0;
    text = result.substr(0, result.size() - room);
  }
  if (!is_read || text.find('\0') != std::string::npos) {
    raise(Code::invalid_setting, "{}: cannot tell the file's encoding. Save it as UTF-8 text", file);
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

struct Assignment {
  std::string key;
  const toml::node* value;

  [[nodiscard]] std::uint32_t line() const { return value->source().begin.line; }
};

void gather(const toml::table& table, const std::string& prefix, const std::string& file,
            std::vector<Assignment>& assignments) {
  for (const auto& [name, node] : table) {
    const std::string key = prefix + lower(trim(name.str()));
    if (key.size() > max_key_size) {
      raise(Code::invalid_setting, "{}:{}: a key has more than {} bytes, which no setting has", file,
            name.source().begin.line, max_key_size);
    }
    if (const auto* inner = node.as_table()) {
      gather(*inner, key + ".", file, assignments);
    } else {
      assignments.push_back({key, &node});
    }
  }
}

std::string value_of(const Assignment& assignment, const std::string& origin) {
  const auto* list = assignment.value->as_array();
  if (!list) return text_of(*assignment.value);
  if (assignment.key != "provider" && assignment.key != "plugin.path") {
    raise(Code::invalid_setting, "{}: {} takes no list", origin, assignment.key);
  }
  std::vector<std::string> items;
  for (const toml::node& item : *list) {
    if (!item.is_value()) raise(Code::invalid_setting, "{}: {} takes a flat list", origin, assignment.key);
    items.push_back(text_of(item));
  }
  return join(items, assignment.key == "provider" ? "," : ":");
}

void apply_table(Settings& settings, const toml::table& table, const std::string& file) {
  std::vector<Assignment> assignments;
  gather(table, "", file, assignments);
  std::ranges::sort(assignments, {}, &Assignment::line);
  for (const Assignment& each : assignments) {
    const std::string origin = fmt::format("{}:{}", file, each.line());
    check_key(each.key, origin);
    // To the parser, keys that differ in case are two.
    if (const Assignment& first = *std::ranges::find(assignments, each.key, &Assignment::key); &first != &each) {
      raise(Code::invalid_setting, "{}: {} is already set on line {}", origin, each.key, first.line());
    }
    settings.set(each.key, value_of(each, origin), origin);
  }
}

}  // namespace

void apply_file(Settings& settings, const std::filesystem::path& file) {
  const std::string name = file.string();
  const std::string text = strict_toml(as_utf8(read_file(name), name));
  check_nesting(text, name);
  try {
    apply_table(settings, toml::parse(text), name);
  } catch (const toml::parse_error& error) {
    raise(Code::invalid_setting, "{}:{}: not valid TOML: {}. Each line is [section], key = \"value\" or # a comment",
          name, error.source().begin.line, error.description());
  }
}

}  // namespace heddle::detail
