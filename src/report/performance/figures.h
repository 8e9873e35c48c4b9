// Figures that stand alone as SVG files, dark on white and of a fixed size, as a journal wants them.
#pragma once

#include "medley/results.h"
#include "report/html.h"

namespace medley::report {

struct Trace {
  enum class Style : uint8_t {
    kLine,
    kSteps,     ///< With a band from each point's `low` to its `high`.
    kWhiskers,  ///< Dots, with a whisker from `low` to `high`.
    kBars,
    kGuide,  ///< A dashed grey line to hold the others against.
  };

  std::string name;  ///< For the legend, if it is to be in it.
  Curve points;
  Style style = Style::kLine;
};

using Range = std::optional<std::pair<double, double>>;

struct Plot {
  std::string x_title;
  std::string y_title;
  std::vector<Trace> traces;
  Range x;  ///< By default what the points need. What lies outside a range is cut off.
  Range y;
};

Html as_svg(const Plot& plot);

struct ForestPlot {
  std::string x_title;
  Named<Interval> rows;
  Figure reference;  ///< Where a line is drawn.
  bool logarithmic = false;
};

Html as_svg(const ForestPlot& plot);

}  // namespace medley::report
