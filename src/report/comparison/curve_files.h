#pragma once

#include "report/comparison/comparison.h"

namespace medley::report {

inline constexpr const char* kCurvesFolder = "figures";

/// Writes each group's curves against rounds, seconds and bytes, as SVG and as PDF.
void write_curves(const Comparison& comparison);

}  // namespace medley::report
