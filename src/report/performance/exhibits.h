// The figures and tables of a model's performance and coefficients.
#pragma once

#include "medley/results.h"
#include "report/html.h"

namespace medley::report {

/// It is shown on a page, and saved as NAME.svg and NAME.csv.
struct Exhibit {
  std::string name;
  std::string title;
  std::string caption;
  Html figure;                 ///< Empty for a plain table.
  Table numbers{{}};           ///< In full, for the file.
  std::optional<Table> shown;  ///< Rounded, for the page.
  bool wide = false;           ///< It takes a row of the page for itself.
};

using Exhibits = std::vector<Exhibit>;

/// The measures with their intervals: overall, by subgroup and by site.
Exhibits measure_exhibits(const Performance& performance);
/// The task's curves, on all samples.
Exhibits curve_exhibits(const Performance& performance);
Exhibits coefficient_exhibits(const Coefficients& coefficients);

/// A number for a file, or an empty cell.
std::string full_cell(Figure value);

}  // namespace medley::report
