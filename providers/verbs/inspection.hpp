// What the plugin tells people about its connections and devices.
#pragma once

#include <span>

#include "heddle/provider.h"
#include "survey.hpp"

namespace heddle::verbs {

/// What `list_devices` visits.
struct ListedDevice : heddle_device {
  const Survey& survey;
  std::span<const Route> routes;  ///< Of all devices, best first.
};

const heddle_inspection& inspection() noexcept;

}  // namespace heddle::verbs
