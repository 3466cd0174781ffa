#pragma once

#include <string>

namespace heddle {

/// One fact about a connection or a device, such as "mtu" and "4096". Each provider's page lists its names.
struct Detail {
  std::string name;
  std::string value;

  bool operator==(const Detail&) const = default;
};

}  // namespace heddle
