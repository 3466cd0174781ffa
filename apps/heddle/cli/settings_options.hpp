#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/command.hpp"
#include "heddle/settings.hpp"

namespace heddle::app {

/// The options that choose settings, for every command that has a context.
struct SettingsOptions {
  std::string file;
  std::vector<std::pair<std::string, std::string>> assignments;
  std::optional<std::string> provider;

  /// They write to this object.
  std::vector<Option> describe();
  /// The defaults, then the file, the environment, --set and -P. Prints what was passed over.
  [[nodiscard]] Settings load() const;
};

}  // namespace heddle::app
