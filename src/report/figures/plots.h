// Figures that stand alone as files, dark on white and of a fixed size, as a journal wants them.
#pragma once

#include "medley/results.h"
#include "report/figures/drawing.h"

namespace medley::report {

struct Trace {
  enum class Style : uint8_t {
    kLine,
    kBand,      ///< A line with a band from each point's `low` to its `high`.
    kSteps,     ///< With such a band too.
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
  bool logarithmic = false;  ///< Whether x is.
};

Drawing drawn(const Plot& plot);
inline Html as_svg(const Plot& plot) { return as_svg(drawn(plot)); }

struct ForestPlot {
  std::string x_title;
  Named<Interval> rows;
  Figure reference;  ///< Where a line is drawn.
  bool logarithmic = false;
};

Html as_svg(const ForestPlot& plot);

}  // namespace medley::report
