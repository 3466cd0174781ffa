#pragma once

#include <array>
#include <cstddef>
#include <string>

#include "common/json.hpp"
#include "heddle/device.hpp"

namespace heddle::app::checkup {

/// Collects the findings. As text, it prints each at once, since the next may be a long time coming.
class FindingLog {
 public:
  explicit FindingLog(bool json) : json_(json) {}

  /// The findings that follow are about this. With no provider they are about the host, or the server.
  void begin_section(const std::string& heading, const Device& subject = {});
  /// Likewise, under the same heading.
  void change_subject(const Device& subject) { subject_ = subject; }
  void add(const Finding& finding);
  /// For the document, after the findings.
  void add_fields(const Json& fields) { fields_.update(fields); }
  [[nodiscard]] FindingHandler adder() {
    return [this](const Finding& finding) { add(finding); };
  }

  [[nodiscard]] std::size_t count(Verdict verdict) const { return counts_.at(static_cast<std::size_t>(verdict)); }

  [[nodiscard]] Json to_json() const;
  /// Prints the summary, or the document with `more` added, and returns the exit status.
  [[nodiscard]] int finish(const Json& more = Json::object()) const;

 private:
  bool json_;
  std::string heading_;  ///< Until it is printed.
  Device subject_;
  Json findings_ = Json::array();
  Json fields_ = Json::object();
  std::array<std::size_t, 4> counts_{};
};

}  // namespace heddle::app::checkup
