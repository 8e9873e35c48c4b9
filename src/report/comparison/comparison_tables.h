#pragma once

#include <string>
#include <vector>

#include "report/comparison/comparison.h"
#include "report/table.h"

namespace medley::report {

/// For people: a row for each arm, and one for each group's majority guess.
Table results_table(const Comparison& comparison);
/// How to read that table.
std::string results_caption(const Comparison& comparison);

/// For programs: the same rows with a plain number in each cell, and shares from 0 to 1.
Table results_data(const Comparison& comparison);
/// Likewise, a row for each client of each arm, with its difference from training alone.
Table clients_data(const Comparison& comparison);

/// The results as "table" for a terminal, "csv", "markdown" or "latex", or as "paper" the paper's table in LaTeX.
std::string results_as(const Comparison& comparison, const std::string& format);
std::vector<std::string> format_names();

}  // namespace medley::report
