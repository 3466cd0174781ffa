#pragma once

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/host.hpp"

namespace softnic {

template <class T>
struct Choice {
  std::string_view name;
  T value;
};

/// One table of a host description. It remembers the keys asked for, so that any other can be refused.
/// Every call throws BadHost.
class Section {
 public:
  Section(const toml::table& table, std::string file, std::string prefix = "")
      : table_(table), file_(std::move(file)), prefix_(std::move(prefix)) {}

  /// Blames the key's line, or the table's if the key is missing.
  [[noreturn]] void refuse(std::string_view key, std::string_view why) const {
    const toml::node* node = table_.get(key);
    const auto line = (node ? node->source() : table_.source()).begin.line;
    throw BadHost(fmt::format("{}:{}: {}{} {}", file_, line, prefix_, key, why));
  }

  template <class T>
  std::optional<T> get(std::string_view key, std::string_view wanted) {
    const toml::node* node = find(key);
    if (node && !node->is<T>()) refuse(key, fmt::format("takes {}", wanted));
    return node ? node->value_exact<T>() : std::nullopt;
  }

  bool flag(std::string_view key, bool otherwise) { return get<bool>(key, "true or false").value_or(otherwise); }
  std::optional<std::string> text(std::string_view key) { return get<std::string>(key, "text in quotes"); }

  /// Leaves `field` as it is if the key is missing.
  template <class T>
  void read_number(std::string_view key, T& field, int64_t least, int64_t most) {
    const auto wanted = fmt::format("a whole number from {} to {}", least, most);
    const auto value = get<int64_t>(key, wanted);
    if (value && (*value < least || *value > most)) refuse(key, fmt::format("takes {}, not {}", wanted, *value));
    if (value) field = static_cast<T>(*value);
  }

  /// The key is required, unless there is an `otherwise`.
  template <class T>
  T choose(std::string_view key, std::initializer_list<Choice<T>> choices, std::optional<T> otherwise = {}) {
    const auto value = text(key);
    if (!value && otherwise) return *otherwise;
    std::vector<std::string_view> names;
    for (const auto& choice : choices) {
      if (value == choice.name) return choice.value;
      names.push_back(choice.name);
    }
    if (!value) refuse(key, fmt::format("is missing; it takes one of {}", fmt::join(names, ", ")));
    refuse(key, fmt::format("takes one of {}, not '{}'", fmt::join(names, ", "), *value));
  }

  std::vector<Section> sections(std::string_view key, size_t most) {
    std::vector<Section> found;
    const toml::node* node = find(key);
    if (!node) return found;
    if (!node->is_array_of_tables()) refuse(key, fmt::format("must be written as [[{}{}]]", prefix_, key));
    for (const toml::node& item : *node->as_array()) {
      if (found.size() == most) {
        throw BadHost(fmt::format("{}:{}: {}{} is one too many; the limit is {}", file_, item.source().begin.line,
                                  prefix_, key, most));
      }
      found.emplace_back(*item.as_table(), file_, fmt::format("{}{}.", prefix_, key));
    }
    return found;
  }

  void refuse_other_keys() const {
    for (const auto& [key, node] : table_) {
      if (std::ranges::find(known_, key.str()) != known_.end()) continue;
      refuse(key.str(), fmt::format("is not a key here; the keys are {}", fmt::join(known_, ", ")));
    }
  }

 private:
  const toml::node* find(std::string_view key) {
    known_.push_back(key);
    return table_.get(key);
  }

  const toml::table& table_;
  std::string file_;
  std::string prefix_;
  std::vector<std::string_view> known_;
};

}  // namespace softnic
