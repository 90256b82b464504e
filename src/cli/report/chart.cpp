// Draws line charts as inline SVG.
#include "cli/report/chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace onmt {
namespace {

constexpr int kChartWidth = 520;
constexpr int kChartHeight = 260;
constexpr double kPlotLeft = 58;
constexpr double kPlotRight = kChartWidth - 18;
constexpr double kPlotTop = 10;
constexpr double kPlotBottom = kChartHeight - 26;
constexpr std::size_t kMostChartPoints = 500;
constexpr std::size_t kMostChartDots = 60;

// Covers [low, high] with about five round ticks, drawn between two pixel positions.
class ChartAxis {
 public:
  ChartAxis(double low, double high, double from_pixel, double to_pixel)
      : from_pixel_(from_pixel), to_pixel_(to_pixel) {
    const double rough = std::clamp(high - low, 1e-12, 1e300) / 5;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    for (const double factor : {10, 5, 2, 1}) {
      if (factor * power >= rough) spacing_ = factor * power;
    }
    first_ = std::floor(low / spacing_) * spacing_;
    intervals_ = static_cast<int>(std::clamp(std::ceil((high - first_) / spacing_), 1.0, 10.0));
  }

  double pixel(double value) const {
    return from_pixel_ + (value - first_) / (spacing_ * intervals_) * (to_pixel_ - from_pixel_);
  }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int i = 0; i <= intervals_; ++i) values.push_back(first_ + i * spacing_);
    return values;
  }

 private:
  double from_pixel_;
  double to_pixel_;
  double spacing_ = 1;
  double first_ = 0;
  int intervals_ = 1;
};

// Means of neighbouring points, so that a week's run makes a small page.
std::vector<ChartPoint> thinned(const std::vector<ChartPoint>& points) {
  const std::size_t stride = (points.size() + kMostChartPoints - 1) / kMostChartPoints;
  std::vector<ChartPoint> means;
  for (std::size_t first = 0; first < points.size(); first += stride) {
    const std::size_t count = std::min(stride, points.size() - first);
    ChartPoint& mean = means.emplace_back(ChartPoint{0, 0});
    for (std::size_t i = first; i < first + count; ++i) {
      mean.step += points[i].step / count;
      mean.value += points[i].value / count;
    }
  }
  return means;
}

std::string chart_grid(const ChartAxis& x, const ChartAxis& y) {
  std::string svg;
  for (const double value : y.ticks()) {
    svg += fmt::format(
        "<path class='grid' d='M{0} {2:.1f}H{1}'/><text x='{3}' y='{2:.1f}' dy='4' "
        "text-anchor='end'>{4}</text>\n",
        kPlotLeft, kPlotRight, y.pixel(value), kPlotLeft - 6, short_number(value));
  }
  for (const double step : x.ticks()) {
    svg += fmt::format("<text x='{:.1f}' y='{}' text-anchor='middle'>{}</text>\n", x.pixel(step),
                       kPlotBottom + 18, short_number(step));
  }
  return svg;
}

std::string drawn_series(const ChartSeries& series, const ChartAxis& x, const ChartAxis& y) {
  std::string marks;
  for (const double step : series.restarts) {
    marks += fmt::format(
        "<path class='restart' d='M{:.1f} {}V{}'><title>restart after step {}</title></path>\n",
        x.pixel(step), kPlotTop, kPlotBottom, step);
  }
  const std::size_t count = series.points.size();
  std::string line;
  for (const ChartPoint& point : thinned(series.points)) {
    line += fmt::format("{:.1f},{:.1f} ", x.pixel(point.step), y.pixel(point.value));
    if (count > (series.dotted ? kMostChartDots : 1)) continue;
    marks += fmt::format(
        "<circle cx='{:.1f}' cy='{:.1f}' r='2.5'><title>{} at step {}</title></circle>\n",
        x.pixel(point.step), y.pixel(point.value), short_number(point.value), point.step);
  }
  return fmt::format("<g stroke='{0}' fill='{0}'><polyline points='{1}'/>\n{2}</g>\n",
                     series.colour, line, marks);
}

}  // namespace

std::string short_number(double number) {
  for (const auto& [unit, suffix] : {std::pair{1e9, "G"}, {1e6, "M"}, {1e3, "k"}}) {
    if (std::abs(number) >= unit) return fmt::format("{:.4g}{}", number / unit, suffix);
  }
  return fmt::format("{:.4g}", number);
}

std::string line_chart(const std::vector<ChartSeries>& all_series) {
  double last_step = 1;
  double lowest = 0;
  double highest = 0;
  for (const ChartSeries& series : all_series) {
    for (const ChartPoint& point : thinned(series.points)) {
      last_step = std::max(last_step, series.points.back().step);
      lowest = std::min(lowest, point.value);
      highest = std::max(highest, point.value);
    }
  }
  const ChartAxis x(0, last_step, kPlotLeft, kPlotRight);
  const ChartAxis y(lowest, highest > lowest ? highest : 1, kPlotBottom, kPlotTop);
  std::string svg =
      fmt::format("<svg viewBox='0 0 {} {}'>\n{}", kChartWidth, kChartHeight, chart_grid(x, y));
  for (const ChartSeries& series : all_series) svg += drawn_series(series, x, y);
  return svg + "</svg>\n";
}

}  // namespace onmt
