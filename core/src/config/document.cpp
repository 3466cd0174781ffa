#include "config/document.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "base/failure.hpp"
#include "config/lookalikes.hpp"
#include "config/secret.hpp"
#include "config/table.hpp"
#include "config/toml.hpp"
#include "config/unquoted.hpp"
#include "config/values.hpp"

namespace heddle::detail {
namespace {

// Each key holds a copy of its section's name, so without this a small file could fill any memory.
constexpr std::size_t max_key_size = 256;

/// Finds the parser's positions in its text, in one pass, so they must be asked for in order.
class SourceCursor {
 public:
  explicit SourceCursor(std::string_view toml) noexcept : rest_(toml.substr(toml.starts_with("\ufeff") ? 3 : 0)) {}

  /// The text from there to its end.
  std::string_view from(toml::source_position wanted) noexcept {
    while (position_ < wanted && !rest_.empty()) {
      position_ = rest_[0] == '\n' ? toml::source_position{position_.line + 1, 1}
                                   : toml::source_position{position_.line, position_.column + 1};
      // A column is a code point, whose first byte tells its length.
      const int length = std::countl_one(static_cast<unsigned char>(rest_[0]));
      rest_.remove_prefix(std::clamp<std::size_t>(length, 1, rest_.size()));
    }
    return rest_;
  }

 private:
  std::string_view rest_;
  toml::source_position position_{1, 1};
};

[[noreturn]] void refuse_syntax(const toml::parse_error& error, std::string_view toml, const std::string& file) {
  const toml::source_position position = error.source().begin;
  if (error.description().find("utf-8") != std::string_view::npos) {
    // The position is that of the last good character.
    const bool starts_next_line = SourceCursor(toml).from(position).starts_with('\n');
    raise(Code::invalid_setting, "{}:{}: not valid TOML: the line is not UTF-8. Save the file as UTF-8", file,
          position.line + (starts_next_line ? 1 : 0));
  }
  const std::string_view rest = SourceCursor(toml).from({position.line, 1});
  const std::string_view line = rest.substr(0, std::min(rest.find('\n'), rest.size()) + 1);
  const std::string_view lookalike = first_lookalike(line);
  // The parser may quote what it has seen.
  const bool has_secret = lower(line).find("secret") != std::string::npos;
  raise(Code::invalid_setting, "{}:{}: not valid TOML: {}. {}", file, position.line,
        has_secret ? "a secret, or its file, is set once and in quotes" : error.description(),
        lookalike.empty()
            ? "Each line is [section], key = \"value\" or # a comment"
            : fmt::format("The line has {}: Heddle's changelog has a command that converts such a file", lookalike));
}

toml::table parse_table(std::string_view toml, const std::string& file) try {
  return toml::parse(toml);
} catch (const toml::parse_error& error) {
  refuse_syntax(error, toml, file);
}

struct Leaf {
  std::string key;
  const toml::node* node;
};

void gather(const toml::table& table, const std::string& prefix, const std::string& file, std::vector<Leaf>& leaves) {
  for (const auto& [name, node] : table) {
    const std::string key = prefix + lower(trim(name.str()));
    if (key.size() > max_key_size) {
      raise(Code::invalid_setting, "{}:{}: a key has more than {} bytes, which no setting has", file,
            name.source().begin.line, max_key_size);
    }
    if (const auto* inner = node.as_table()) {
      gather(*inner, key + ".", file, leaves);
    } else {
      leaves.push_back({key, &node});
    }
  }
}

/// Floats, dates and times keep their spelling, since to print what was parsed would round them, or make 1.1 of 1.10.
std::string text_of(const toml::node& node, SourceCursor& source) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* number = node.as_integer()) return std::to_string(number->get());
  const std::string_view rest = source.from(node.source().begin);
  std::string text(trim(rest.substr(0, rest.find_first_of(",]}#\n"))));
  std::erase(text, '_');
  return text;
}

std::string value_of(const Leaf& leaf, SourceCursor& source, const std::string& origin) {
  // As a number it would lose its spelling, and so differ from the same secret elsewhere.
  if (leaf.key == secret_key && !leaf.node->is_string())
    raise(Code::invalid_setting, "{}: put {} in quotes", origin, secret_key);
  const auto* list = leaf.node->as_array();
  if (!list) return text_of(*leaf.node, source);
  if (leaf.key != "provider" && leaf.key != "plugin.path" && leaf.key != "tcp.interfaces") {
    raise(Code::invalid_setting, "{}: {} takes no list", origin, leaf.key);
  }
  std::vector<std::string> items;
  for (const toml::node& item : *list) {
    if (!item.is_value()) raise(Code::invalid_setting, "{}: {} takes a flat list", origin, leaf.key);
    items.push_back(text_of(item, source));
  }
  return join(items, leaf.key == "plugin.path" ? ":" : ",");
}

}  // namespace

std::vector<Assignment> parse_assignments(std::string_view text, const std::string& file) {
  const std::string toml = quote_unquoted_values(text, file);
  const toml::table table = parse_table(toml, file);
  std::vector<Leaf> leaves;
  gather(table, "", file, leaves);
  std::ranges::sort(leaves, {}, [](const Leaf& leaf) {
    return std::pair(leaf.node->source().begin.line, leaf.node->source().begin.column);
  });

  SourceCursor source(toml);
  std::vector<Assignment> assignments;
  std::map<std::string_view, std::uint32_t> lines;
  for (const Leaf& leaf : leaves) {
    const std::uint32_t line = leaf.node->source().begin.line;
    const std::string origin = fmt::format("{}:{}", file, line);
    check_key(leaf.key, origin);
    // To the parser, keys that differ in case are two.
    if (const auto [first, is_new] = lines.emplace(leaf.key, line); !is_new) {
      raise(Code::invalid_setting, "{}: {} is already set on line {}", origin, leaf.key, first->second);
    }
    assignments.push_back({leaf.key, line, value_of(leaf, source, origin)});
  }
  return assignments;
}

}  // namespace heddle::detail
