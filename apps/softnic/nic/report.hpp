#pragma once

#include <sys/types.h>

#include <cstddef>
#include <string_view>

namespace softnic {

/// Tells the user, on stderr, what the NIC has seen.
class Report {
 public:
  /// The program broke the device's rules. The run fails.
  void violation(pid_t process, std::string_view what);
  /// Explains an outcome that hardware would give too, but without a reason.
  void note(pid_t process, std::string_view what);

  size_t violations() const { return violations_; }

 private:
  size_t violations_ = 0;
  size_t notes_ = 0;
};

}  // namespace softnic
