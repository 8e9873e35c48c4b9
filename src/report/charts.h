// Charts as markup. They stretch with the page while their text keeps its size. One without data is empty.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "report/html.h"

namespace medley::report {

/// A colour is one of the first kPalette numbers, which tell series apart, or one of those with a meaning.
inline constexpr int kPalette = 10;
inline constexpr int kInk = 10;
inline constexpr int kGrey = 11;
inline constexpr int kGain = 12;
inline constexpr int kLoss = 13;

struct Point {
  double x = 0;
  double y = 0;
  double below = 0;  ///< How far a band reaches on either side of y.
  double above = 0;
};

struct Series {
  std::string name;
  int colour = 0;
  std::vector<Point> points;
  bool dashed = false;
};

/// A dashed line across a chart.
struct Level {
  std::string name;
  int colour = kGrey;
  std::optional<double> y;
};

enum class Scale : uint8_t { kNumbers, kCounts, kShares, kDifferences, kBytes };

struct LineChart {
  std::string x_title;
  Scale x = Scale::kCounts;  ///< Bytes are drawn on a logarithmic axis.
  Scale y = Scale::kShares;
  std::vector<Series> series;
  std::vector<Level> levels;
};

Html draw(const LineChart& chart);

/// A bar from zero, in a row of its own.
struct Bar {
  std::string label;
  double value = 0;
  std::string text;  ///< The value in words.
  int colour = 0;
  double margin = 0;           ///< Half the length of a whisker.
  std::optional<double> mark;  ///< A value to hold the bar against.
  bool faint = false;
};

/// The scale covers the bars and `range`. If a range is given, whiskers are cut off at the scale's ends.
Html draw(const std::vector<Bar>& bars, std::pair<double, double> range = {0, 0});

/// A row that is divided among named parts.
struct Stack {
  struct Part {
    std::string name;
    int colour = 0;
    double size = 0;
  };
  std::string label;
  std::vector<Part> parts;
  std::string text;
};

Html draw(const std::vector<Stack>& stacks);

/// A grid of shares, shaded by their size.
struct HeatMap {
  std::vector<std::string> rows;
  std::vector<std::string> columns;
  std::vector<std::vector<std::optional<double>>> shares;  ///< By row. A short row ends in blanks.
  bool numbers = true;                                     ///< Whether cells show their share, in percent.
};

Html draw(const HeatMap& map);

Html legend_entry(std::string_view name, int colour, bool dashed = false);
Html legend(const Html& entries);

}  // namespace medley::report
