// What the plugin tells people about its connections and devices.
#pragma once

#include "heddle/provider.h"

namespace heddle::verbs {

const heddle_inspection& inspection() noexcept;

}  // namespace heddle::verbs
