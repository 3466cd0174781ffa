#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "compare/page/markup.hpp"

namespace heddle::app {

struct Curve {
  struct Point {
    std::uint64_t bytes;
    double low;
    double median;
    double high;
  };

  std::string name;
  std::size_t style;  ///< Chooses its colour and its mark.
  std::vector<Point> points;
};

/// SVG with two logarithmic axes, on which a figure of 0 has no place.
Markup chart(std::vector<Curve> curves, std::string_view title, std::string_view unit);

/// A curve's mark, to stand in a line of text.
Markup swatch(std::size_t style);

/// At least three significant digits, with groups of thousands: "0.0123", "12,345".
std::string rounded_text(double value);

}  // namespace heddle::app
