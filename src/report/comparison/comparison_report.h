#pragma once

#include "report/comparison/comparison.h"

namespace medley::report {

/// Replaces report.html and the tables in a comparison's folder, from its runs as they stand, and returns what it read.
/// Processes that share the folder take turns, so the last of them leaves the fullest.
Comparison write_comparison_report(const fs::path& folder, const Basis& basis);

}  // namespace medley::report
