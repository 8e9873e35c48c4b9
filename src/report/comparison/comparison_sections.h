#pragma once

#include <vector>

#include "report/comparison/comparison.h"
#include "report/html.h"

namespace medley::report {

/// The table and the figures of a comparison's page. Their size is bounded, however many runs and clients there are.
std::vector<Section> comparison_sections(const Comparison& comparison);

}  // namespace medley::report
