#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cli/command.hpp"
#include "heddle/settings.hpp"

namespace heddle::app {

/// perftest's options for the device. Each stands for a setting of verbs, and -d for one of ofi too.
class DeviceOptions {
 public:
  /// They write to this object.
  std::vector<Option> describe();

  /// Throws `Error` if no provider that the settings allow takes them all. With `narrows`, the others are ruled out.
  void apply(Settings& settings, bool narrows) const;

 private:
  std::vector<std::pair<std::size_t, std::string>> given_;
};

}  // namespace heddle::app
