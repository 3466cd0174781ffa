#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace heddle::app {

/// Where a page or a report will go. What is there stays until the whole text has been written beside it.
class OutputFile {
 public:
  /// Throws the `Error` for bad usage if it could not be written. Leaves nothing behind.
  explicit OutputFile(std::string name);

  [[nodiscard]] bool would_replace() const;
  /// Throws `Error`.
  void write(std::string_view text) const;

 private:
  [[nodiscard]] bool is_stream() const;
  [[nodiscard]] std::string draft_name() const;

  std::string name_;
  std::filesystem::path target_;  ///< With links followed, so that they survive.
};

}  // namespace heddle::app
