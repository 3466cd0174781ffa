#pragma once

#include <map>
#include <string>
#include <vector>

#include "heddle/provider.h"
#include "heddle/settings.hpp"

namespace heddle::detail {

/// The plugin.NAME.KEY settings, checked against what their plugins declare.
class OwnSettings {
 public:
  explicit OwnSettings(const Settings& settings) noexcept : settings_(settings) {}

  /// Throws `Error` for a key that the plugin lacks, a bad value, or a bad declaration.
  void adopt(const std::string& name, const heddle_provider& plugin);

  /// In plain form. Null unless an adopted plugin declares the key.
  [[nodiscard]] const char* find(std::string_view key) const noexcept;
  /// A warning for each setting of a plugin that is nowhere to be found, since its name may be a slip.
  [[nodiscard]] std::vector<std::string> strays(const std::vector<std::string>& folders) const;

 private:
  const Settings& settings_;
  std::map<std::string, std::string, std::less<>> values_;
};

}  // namespace heddle::detail
