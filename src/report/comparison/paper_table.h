// The table of a paper: a row for each method, and a column for each setting or data set.
#pragma once

#include "report/comparison/comparison.h"
#include "report/table.h"

namespace medley::report {

/// The best of each column is in bold, and stars mark a difference from the basis's baseline.
Table paper_table(const Comparison& comparison);
std::string paper_caption(const Comparison& comparison);
/// For programs: a row for each of its cells, with the paired test.
Table paper_data(const Comparison& comparison);

}  // namespace medley::report
