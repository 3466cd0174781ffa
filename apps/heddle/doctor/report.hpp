#pragma once

#include <string>
#include <vector>

#include "common/json.hpp"
#include "common/output_file.hpp"
#include "info/rails.hpp"

namespace heddle::app::checkup {

/// The file that --full writes, to be attached to a bug.
class BugReport {
 public:
  /// Without a name it is a new file in the current folder. Throws the `Error` for bad usage if it cannot be written.
  explicit BugReport(const std::string& name);

  /// `findings` is the document that --json prints. Returns the file's whole path. Throws `Error`.
  [[nodiscard]] std::string write(Json findings, const Settings& settings, const Inventory& inventory,
                                  const std::vector<Rail>& rails) const;

 private:
  std::string started_;
  std::string name_;
  OutputFile file_;
};

}  // namespace heddle::app::checkup
