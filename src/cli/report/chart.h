// Draws line charts as inline SVG.
#pragma once

#include <string>
#include <vector>

namespace onmt {

struct ChartPoint {
  double step;
  double value;
};

struct ChartSeries {
  std::string colour;
  std::vector<ChartPoint> points;
  std::vector<double> restarts;
  bool dotted = false;  // marks each point, for the few of validation
};

// An inline SVG line chart of values by step. At least one series has a point.
std::string line_chart(const std::vector<ChartSeries>& all_series);

// Up to four significant digits, with k, M or G for large numbers.
std::string short_number(double number);

}  // namespace onmt
