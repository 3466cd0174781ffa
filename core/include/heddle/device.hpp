#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "heddle/detail.hpp"

namespace heddle {

/// Something that a provider could run on, or the reason why a provider has nothing. Its fields are fixed: later
/// versions add details.
struct Device {
  std::string provider;  ///< A value for the `provider` setting, such as "verbs" or "ofi:tcp".
  std::string name;      ///< Empty if the provider has no device at all.
  std::string problem;   ///< Why it cannot be used. Empty if it can.
  bool rdma = false;
  bool emulated = false;   ///< Software stands in for a card, so timings mean nothing.
  bool automatic = false;  ///< `auto` may choose it. Otherwise its provider must be named.
  /// Those of its parts have dotted names, such as "ports.1.state". See docs/troubleshooting.md.
  std::vector<Detail> details;
};

enum class Verdict : std::uint32_t {
  ok = 0,
  note = 1,     ///< The step does not apply, which is no fault.
  warning = 2,  ///< Something is slow or out of use, perhaps on purpose.
  failed = 3,
};

/// What trying one step showed. The library may add fields at the end.
struct Finding {
  Verdict verdict = Verdict::ok;
  std::string step;    ///< Such as "completion_queue".
  std::string cause;   ///< What was seen.
  std::string remedy;  ///< What to try. Empty if all is well.
};

using FindingHandler = std::function<void(const Finding&)>;

}  // namespace heddle
