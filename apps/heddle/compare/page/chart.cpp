#include "compare/page/chart.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

namespace heddle::app {

namespace {

constexpr double chart_width = 480;
constexpr double chart_height = 320;
constexpr double plot_left = 62;
constexpr double plot_right = 466;
constexpr double plot_top = 12;
constexpr double plot_bottom = 290;
constexpr std::size_t curve_colours = 6;

/// Shapes tell the curves apart without colour. With five, none meets the same colour twice in thirty.
Markup curve_mark(std::size_t style, double x, double y, const Markup& content = {}) {
  constexpr std::array shapes{"m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0", "m-3.6-3.6h7.2v7.2h-7.2z", "m0-5l5 8.5h-10z",
                              "m0-5l5 5l-5 5l-5-5z", "m0 5l5-8.5h-10z"};
  return Markup(R"(<path class="mark" d="M{:.1f} {:.1f}{}">{}</path>)", x, y, shapes.at(style % shapes.size()),
                content);
}

/// Where sizes and figures go.
class ChartAxes {
 public:
  /// There must be a point.
  explicit ChartAxes(const std::vector<Curve>& curves) {
    double least = HUGE_VAL;
    double most = 0;
    for (const Curve& curve : curves) {
      for (const Curve::Point& point : curve.points) {
        sizes_.insert(point.bytes);
        least = std::min(least, point.low);
        most = std::max(most, point.high);
      }
    }
    // Whole decades, or steps of 1, 2 and 5 where those would be too few.
    const std::vector<double> steps = most / least > 200 ? std::vector{1.0} : std::vector{1.0, 2.0, 5.0};
    for (int decade = static_cast<int>(std::floor(std::log10(least))) - 1;; ++decade) {
      for (const double step : steps) {
        const double tick = step * std::pow(10, decade);
        if (tick <= least) ticks_.clear();
        ticks_.push_back(tick);
        if (tick > most) return;
      }
    }
  }

  [[nodiscard]] double x(std::uint64_t bytes) const {
    constexpr double inset = 18;
    const double span = octave(*sizes_.rbegin()) - octave(*sizes_.begin());
    const double share = span > 0 ? (octave(bytes) - octave(*sizes_.begin())) / span : 0.5;
    return std::lerp(plot_left + inset, plot_right - inset, share);
  }

  [[nodiscard]] double y(double figure) const {
    return std::lerp(plot_bottom, plot_top,
                     std::log(figure / ticks_.front()) / std::log(ticks_.back() / ticks_.front()));
  }

  [[nodiscard]] Markup grid() const {
    constexpr double label_width = 64;
    Markup lines;
    for (const double tick : ticks_) {
      lines += Markup(
          R"(<path class="grid" d="M{0} {1:.1f}H{2}"/><text x="{3}" y="{1:.1f}" dy="4" text-anchor="end">{4}</text>)",
          plot_left, y(tick), plot_right, plot_left - 6,
          tick < 1000 && tick >= 1e-4 ? fmt::format("{:g}", tick) : rounded_text(tick));
    }
    double free_from = 0;
    for (const std::uint64_t size : sizes_) {
      if (x(size) < free_from) continue;
      free_from = x(size) + label_width;
      lines += Markup(
          R"(<path class="grid" d="M{0:.1f} {1}V{2}"/><text x="{0:.1f}" y="{3}" text-anchor="middle">{4}</text>)",
          x(size), plot_top, plot_bottom, plot_bottom + 20, size_text(size));
    }
    return lines;
  }

 private:
  /// An empty message stands just before one byte.
  static double octave(std::uint64_t bytes) { return bytes == 0 ? -1 : std::log2(static_cast<double>(bytes)); }

  std::set<std::uint64_t> sizes_;
  std::vector<double> ticks_;
};

Markup draw_curve(const Curve& curve, const ChartAxes& axes, std::string_view unit) {
  std::string line;
  std::string band;
  Markup marks;
  for (const auto& [bytes, low, median, high] : curve.points) {
    const double x = axes.x(bytes);
    line += fmt::format("{:.1f},{:.1f} ", x, axes.y(median));
    band = fmt::format("{0:.1f},{1:.1f} {2}{0:.1f},{3:.1f} ", x, axes.y(low), band, axes.y(high));
    marks += Markup(R"(<path class="range" d="M{:.1f} {:.1f}V{:.1f}"/>)", x, axes.y(low), axes.y(high));
    marks +=
        curve_mark(curve.style, x, axes.y(median),
                   Markup("<title>{}, {}: {} {}</title>", curve.name, size_text(bytes), rounded_text(median), unit));
  }
  return Markup(R"(<g class="c{}"><polygon class="band" points="{}"/><polyline class="curve" points="{}"/>{}</g>)",
                curve.style % curve_colours, band, line, marks);
}

}  // namespace

Markup chart(std::vector<Curve> curves, std::string_view title, std::string_view unit) {
  for (Curve& curve : curves) {
    std::erase_if(curve.points,
                  [](const Curve::Point& point) { return !(point.low > 0) || !std::isfinite(point.high); });
    std::ranges::sort(curve.points, {}, &Curve::Point::bytes);
  }
  std::erase_if(curves, [](const Curve& curve) { return curve.points.empty(); });
  if (curves.empty()) return Markup(R"(<p class="soft">There is nothing to draw.</p>)");
  const ChartAxes axes(curves);
  Markup drawing = axes.grid();
  Markup legend;
  for (const Curve& curve : curves) {
    drawing += draw_curve(curve, axes, unit);
    legend += Markup("<li>{}<bdi>{}</bdi></li>", swatch(curve.style), curve.name);
  }
  return Markup(
      R"(<svg class="chart" viewBox="0 0 {} {}" role="img" aria-label="{} in {}, by size">{}</svg><ul class="legend">{}</ul>)",
      chart_width, chart_height, title, unit, drawing, legend);
}

Markup swatch(std::size_t style) {
  return Markup(R"(<svg class="swatch c{}" viewBox="0 0 12 12" aria-hidden="true">{}</svg>)", style % curve_colours,
                curve_mark(style, 6, 6));
}

std::string rounded_text(double value) {
  const int decimals = value > 0 ? static_cast<int>(std::clamp(2 - std::floor(std::log10(value)), 0.0, 9.0)) : 0;
  std::string text = fmt::format("{:.{}f}", value, decimals);
  for (std::size_t end = std::min(text.find('.'), text.size()); end > 3; end -= 3) text.insert(end - 3, 1, ',');
  return text;
}

}  // namespace heddle::app
