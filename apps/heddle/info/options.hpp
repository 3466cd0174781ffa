#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/settings_options.hpp"
#include "measure/setup.hpp"

namespace heddle::app::checkup {

/// The options that info and doctor share.
struct CheckOptions {
  std::string device;
  bool json = false;
  std::optional<double> timeout;
  SettingsOptions settings;

  /// They write to this object.
  std::vector<Option> describe();
  [[nodiscard]] Setup setup() const;
};

}  // namespace heddle::app::checkup
