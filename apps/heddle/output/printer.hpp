#pragma once

#include <cstddef>

#include "measure/report.hpp"

namespace heddle::app {

enum class Format { table, json, csv };

struct Style {
  Format format = Format::table;
  bool gbits = false;  ///< A table gives Gbit/s, and not MB/s.
};

/// Writes one run to standard output: a table or CSV row by row, and JSON at the end.
class Printer {
 public:
  explicit Printer(Style style) : style_(style) {}

  /// Prints what is new in it.
  void follow(const Report& report);
  void finish(const Report& report);
  /// For each of a server's many runs. JSON takes one line, and CSV has its heading once.
  void add(const Report& report);

 private:
  Style style_;
  bool has_heading_ = false;
  std::size_t rows_ = 0;
};

}  // namespace heddle::app
