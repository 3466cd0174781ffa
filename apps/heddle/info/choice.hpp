#pragma once

#include <string>
#include <vector>

#include "info/inventory.hpp"

namespace heddle::app::checkup {

struct PassedOver {
  std::string provider;
  std::string reason;
};

/// What a connection would take, if the peer had it too.
struct Choice {
  std::string provider;  ///< Empty if none would do.
  std::string device;    ///< Empty if that depends on the peer's address.
  std::string reason;
  std::vector<Detail> connection;  ///< What one over loopback used. Empty if none was tried.
  std::vector<PassedOver> passed_over;
};

struct Choices {
  Choice local;
  Choice remote;
};

/// Follows the order in which a dialler proposes, and opens each provider as it would.
Choices predict_choices(Probe& probe, const Inventory& inventory);

}  // namespace heddle::app::checkup
